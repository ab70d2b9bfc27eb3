import pytest

from gputui.base.units import GIB, MIB
from tests.timelines import START, gpu, process, snapshot, watched

HOT = {"clock_reasons": ("hardware_thermal", "hardware_slowdown"), "clock_mhz": 990}


def findings(at, seconds=400, patience=120):
    """Every finding ever raised on a timeline; `at` gives the GPUs, or the GPUs and processes, of each second."""
    parts = ((t, at(t)) for t in range(seconds))
    samples = (snapshot(t, *(part if isinstance(part, tuple) else (part,))) for t, part in parts if part is not None)
    return watched(samples, patience).ledger.all()


def team(**odd):
    return lambda t: [gpu(i, **(odd if i == 2 else {})) for i in range(4)]


def growing(mib_at, util=90):
    return lambda t: (
        [gpu(util=util, memory_used_bytes=int(mib_at(t) * MIB))],
        [process(gpu_memory_bytes=int(mib_at(t) * MIB))],
    )


FIRING = {
    "stalled": (lambda t: [gpu(util=65 if t < 60 else 0)], "stalled", "fell from 65% to 0%"),
    "idle": (lambda t: [gpu(util=0)], "idle", "PID 100 holds 60.0G"),
    "given and unused": (lambda t: ([gpu(util=0, allocated_to="7")], []), "idle", "given to job 7"),
    "low": (lambda t: [gpu(util=10)], "underused", "averages 10%"),
    "small": (lambda t: [gpu(util=35, memory_used_bytes=2683 * MIB)], "underused", "1g.5gb"),
    "headroom": (lambda t: [gpu(util=35, memory_used_bytes=9 * GIB)], "underused", "16 GB card"),
    "one core": (lambda t: ([gpu(util=10)], [process(cpu_percent=100)]), "underused", "one full core"),
    "low SM": (lambda t: [gpu(sm_activity_percent=12)], "shallow", "allows a second process"),
    "low power": (lambda t: [gpu(util=77, power_watts=300, compute_mode="exclusive")], "shallow", "needs MPS"),
    "heat": (team(**HOT), "throttled", "GPU 2 is held back by heat at 60°C: it runs at 990 of 1980 MHz"),
    "brake": (team(clock_reasons=("power_brake",), clock_mhz=500), "throttled", "a power brake"),
    "lanes": (team(pcie_width=4), "straggler", "4 lanes against 16"),
    "generation": (team(pcie_generation=1), "straggler", "generation 1 against 5"),
    "clock": (team(clock_mhz=1200), "straggler", "1200 MHz against 1980"),
    "limit": (team(power_limit_watts=400, power_watts=400), "straggler", "400W against 700W"),
    "display": (team(display_active=True), "straggler", "display"),
    "neighbour": (team(compute_user_count=2), "straggler", "another user"),
    "no job": (lambda t: (team(pcie_width=4)(t), [process(i + 1, i, job=None) for i in range(4)]), "straggler", "lanes"),
    "leak": (growing(lambda t: 1000 + 100 * t), "memory", "5.9G of memory a minute on GPU 0; at that rate it will be full in 6m"),
    "xid": (lambda t: [gpu(xids=(48,) * (t == 5))], "hardware", "Xid 48: a double-bit"),
    "ecc": (lambda t: [gpu(ecc_uncorrected=1 + 2 * (t > 5))], "hardware", "2 new uncorrected"),
    "remap": (lambda t: [gpu(remap_pending=True)], "hardware", "pending"),
    "lost": (lambda t: [gpu().unread("lost", None)], "hardware", "lost"),
}  # fmt: skip


@pytest.mark.parametrize("case", FIRING)
def test_fires_once_with_its_evidence(case):
    timeline, kind, evidence = FIRING[case]
    (finding,) = findings(timeline)
    assert finding.kind == kind and finding.until is None
    assert evidence in f"{finding.message} {finding.advice}"


HEALTHY = {
    "busy": team(),
    "free": lambda t: ([gpu(util=0)], []),
    "power cap": team(clock_reasons=("power_cap",), clock_mhz=1350, power_watts=700),
    "link drops at idle": lambda t: ([gpu(0), gpu(1, util=0, pcie_generation=1, clock_mhz=210)], [process()]),
    "hot but unloaded": lambda t: ([gpu(util=0, **HOT)], []),
    "slowdown flickers": lambda t: [gpu(**(HOT if t % 5 == 0 else {}))],
    "wired with 8 lanes": team(pcie_width=8, pcie_width_max=8),
    "all on 8 lanes": lambda t: [gpu(i, pcie_width=8) for i in range(4)],
    "unlike cards": team(name="T4", clock_mhz=900, clock_max_mhz=900),
    "other jobs": lambda t: (team(pcie_width=4)(t), [process(i + 1, i, job=str(i)) for i in range(4)]),
    "checkpoints": lambda t: [gpu(util=0 if 200 < t < 300 else 90)],
    "start-up allocation": growing(lambda t: 1000 + 600 * min(t, 80)),
    "loading a model": growing(lambda t: 1000 + 100 * t, util=0),
    "loading with a little work": growing(lambda t: 1000 + 100 * t, util=2),
    "loading under MIG": growing(lambda t: 1000 + 100 * t, util=None),
    "one jump": growing(lambda t: 1000 + 30_000 * (t > 200)),
    "sawtooth": growing(lambda t: 1000 + 300 * (t % 20)),
    "high and flat": growing(lambda t: 80_000),
    "display server": lambda t: ([gpu(util=0)], [process(type="G"), process(2, type="C+G")]),
    "video": lambda t: [gpu(util=0, encoder_percent=40)],
    "MIG": lambda t: [gpu(util=None, mig_mode=True)],
    "MPS": lambda t: ([gpu(util=0)], [process(type="M"), process(2)]),
    "a gap": lambda t: None if 50 < t < 350 else [gpu(util=90 if t < 40 else 0)],
    "stale": lambda t: [gpu(util=0, stale_seconds=1 if t > 5 else None)],
    "just arrived": lambda t: ([gpu(util=0)], [process()] * (t > 300)),
    "job ended": lambda t: ([gpu(util=90 * (t < 60))], [process()] * (t < 60)),
    "old ECC errors": lambda t: [gpu(ecc_uncorrected=3)],
    "not ours to read": lambda t: [gpu().unread("no permission", None)],
    "low power but busy SMs": lambda t: [gpu(power_watts=200, sm_activity_percent=80)],
    "half busy and full": lambda t: [gpu(util=40)],
}


@pytest.mark.parametrize("case", HEALTHY)
def test_near_misses_stay_silent(case):
    assert findings(HEALTHY[case]) == []


@pytest.mark.parametrize(
    ("state", "cpu", "words"),
    [("running", 100, "spinning"), ("disk-sleep", 0, "blocked on I/O"), ("stopped", 0, "stopped"), ("sleeping", 0, "asleep")],
)  # fmt: skip
def test_ranks_that_stall_together_are_one_finding(state, cpu, words):
    ranks = [process(10 + rank, rank // 2, state=state, cpu_percent=cpu) for rank in range(4)]
    (finding,) = findings(lambda t: ([gpu(i, util=65 * (t < 60 + 9 * i)) for i in range(2)], ranks))
    assert (finding.gpus, finding.pids, finding.since) == ((0, 1), (10, 11, 12, 13), START + 60)
    assert f"4 processes are {words}" in finding.message and "2 sharing each GPU" in finding.message


def test_a_neighbours_work_does_not_make_a_notebook_stalled():
    notebook = process(1, utilization_percent=0)
    assert [f.kind for f in findings(lambda t: ([gpu(util=90 * (t < 60))], [notebook, *[process()] * (t < 60)]))] == [
        "idle"
    ]


def test_a_stall_keeps_its_figure_when_history_is_thinned():
    (stall,) = (f for f in findings(lambda t: [gpu(util=(50 + 50 * (t % 2)) * (t < 600))], 9000) if f.is_trouble)
    assert stall.kind == "stalled" and "from 75%" in stall.message


def test_an_xid_is_not_blamed_on_the_next_process():
    (xid,) = findings(lambda t: ([gpu(xids=(31,) * (t == 5))], [process(1 if t < 5 else 2)]), 60)
    assert xid.pids == (1,)


def test_a_stall_ends_when_work_resumes():
    (stall,) = (f for f in findings(lambda t: [gpu(util=0 if 60 <= t < 300 else 90)]) if f.is_trouble)
    assert stall.until == pytest.approx(START + 300, abs=5)


def test_a_condition_that_comes_and_goes_does_not_flicker():
    assert len(findings(lambda t: [gpu(**(HOT if t % 20 < 12 else {}))])) == 1


def test_a_leak_once_an_epoch_is_found():
    assert {f.kind for f in findings(growing(lambda t: 1000 + 500 * (t // 100)), seconds=1000)} == {"memory"}


@pytest.mark.parametrize(("xid", "severity"), [(31, "warning"), (79, "critical"), (12345, "critical")])
def test_an_xid_needs_one_sample(xid, severity):
    assert [f.severity for f in findings(lambda t: [gpu(xids=(xid,))], seconds=1)] == [severity]


def test_a_straggler_is_found_across_the_nodes_of_a_job():
    samples = (snapshot(t, [gpu(pcie_width=4 if host == "b" else 16)], host=host) for t in range(10) for host in "abc")
    assert [(f.kind, f.host) for f in watched(samples).ledger.all()] == [("straggler", "b")]
