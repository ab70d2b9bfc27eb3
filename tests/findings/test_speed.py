import pytest

from gputui.base.units import MIB
from tests.findings.stories import HOT, alone, empty, findings, only, spinning
from tests.timelines import gpu, process, snapshot, story


def team(**odd):
    return lambda t: [gpu(0), gpu(1), gpu(2, **odd), gpu(3)]


def growing(mib_at, util=90, count=1):
    def at(t):
        size = int(mib_at(t) * MIB)
        gpus = [gpu(index, util=util, memory_used_bytes=size) for index in range(count)]
        return gpus, [process(100 + index, index, gpu_memory_bytes=size) for index in range(count)]

    return at


FIRING = {
    "heat": (team(**HOT), "throttled", "GPU 2 is held back by heat at 60°C: it runs at 990 of 1980 MHz"),
    "a brake": (team(clock_reasons=("power_brake",), clock_mhz=500), "throttled", "a power brake"),
    "a stuck clock": (team(clock_mhz=600, power_watts=150.0), "throttled", "held back under load: it runs at 600"),
    "all hot": (lambda t: [gpu(i, **HOT) for i in range(8)], "throttled", "GPUs 0 to 7 are held back"),
    "a hot game": (lambda t: ([gpu(**HOT)], [alone("game", type="G")]), "throttled", "Check the cooling."),
    "lanes": (team(pcie_width=4), "straggler", "GPU 2 differs from the other 3 GPUs of job 7: its PCIe link has 4 lanes"),
    "generation": (team(pcie_generation=1), "straggler", "generation 1 against 5"),
    "clock": (team(clock_mhz=1200), "straggler", "1200 MHz against 1980"),
    "a deep cap": (team(clock_reasons=("power_cap",), clock_mhz=1100), "straggler", "a power cap holds it to 1100"),
    "limit": (team(power_limit_watts=400, power_watts=400), "straggler", "400W against 700W"),
    "display": (team(display_active=True), "straggler", "display"),
    "neighbour": (team(compute_user_count=2), "straggler", "another user"),
    "a leak": (growing(lambda t: 1000 + 100 * t), "memory", "5.9G of memory a minute on GPU 0; at that rate it will be full in 6m"),
    "a leak in every rank": (growing(lambda t: 1000 + 100 * t, count=4), "memory", "Memory grows on 4 of the job's GPUs"),
}  # fmt: skip


@pytest.mark.parametrize("case", FIRING)
def test_fires_once_with_its_evidence(case):
    at, kind, evidence = FIRING[case]
    found = only(at)
    assert (found.kind, found.until) == (kind, None)
    assert evidence in f"{found.message} {found.advice}"


def test_of_two_leaks_the_one_that_fills_its_gpu_first_is_named():
    def at(t):
        sizes = [(1000 + 50 * t) * MIB, (1000 + 100 * t) * MIB]
        gpus = [gpu(index, memory_used_bytes=size) for index, size in enumerate(sizes)]
        return gpus, [process(100 + index, index, gpu_memory_bytes=size) for index, size in enumerate(sizes)]

    assert only(at).message.startswith("PID 101 gains 5.9G of memory a minute on GPU 1")


SEEDS = [alone(f"python train.py --seed {n}", pid=n + 1, gpu=n) for n in range(4)]
CAPPED = {"clock_reasons": ("power_cap",), "power_watts": 700.0}
QUIET = {
    "a power cap": team(clock_mhz=1350, **CAPPED),
    "all capped at half their clock": lambda t: [gpu(i, clock_mhz=960, **CAPPED) for i in range(4)],
    "capped, while the others wait a moment": lambda t: (
        [gpu(0, clock_mhz=1100, **CAPPED), *map(spinning, (1, 2, 3))] if 100 < t < 140 else team()(t)
    ),
    "a low clock under a light load": lambda t: ([gpu(util=30, clock_mhz=300)], [alone("Xorg", type="G")]),
    "a link that drops at idle": lambda t: ([gpu(0), empty(1, pcie_generation=1, clock_mhz=210)], [process()]),
    "hot but unloaded": lambda t: ([empty(**HOT)], []),
    "a slowdown that flickers": lambda t: [gpu(**(HOT if t % 10 == 0 else {}))],
    "one with a higher limit": team(power_limit_watts=1000),
    "another maker's limit": team(power_limit_watts=660),
    "wired with 8 lanes": team(pcie_width=8, pcie_width_max=8),
    "all on 8 lanes": lambda t: [gpu(i, pcie_width=8) for i in range(4)],
    "each odd in its own way": lambda t: [gpu(0, display_active=True), gpu(1, pcie_width=8)],
    "unlike cards": team(name="T4", clock_mhz=900, clock_max_mhz=900),
    "other jobs": lambda t: (team(pcie_width=4)(t), [process(i + 1, i, job=str(i)) for i in range(4)]),
    "other seeds": lambda t: (team(pcie_width=4)(t), SEEDS),
    "start-up allocation": growing(lambda t: 1000 + 600 * min(t, 80)),
    "loading a model": growing(lambda t: 1000 + 100 * t, util=0),
    "loading with a little work": growing(lambda t: 1000 + 100 * t, util=2),
    "loading under MIG": growing(lambda t: 1000 + 100 * t, util=None),
    "one jump": growing(lambda t: 1000 + 30_000 * (t > 200)),
    "a sawtooth": growing(lambda t: 1000 + 300 * (t % 20)),
    "high and flat": growing(lambda t: 80_000),
}


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert findings(QUIET[case]) == []


@pytest.mark.parametrize(("job", "writes"), [("7", True), (None, False), ("run-1a", False)])
def test_only_a_cluster_has_administrators(job, writes):
    assert ("administrators" in only(lambda t: ([gpu(**HOT)], [process(job=job)])).advice) == writes


def test_heat_that_comes_and_goes_is_one_finding():
    assert len(only(lambda t: [gpu(**(HOT if t % 200 < 50 else {}))], 1000).periods) == 5


@pytest.mark.parametrize(("mib_a_minute", "kinds"), [(0.5, []), (20, ["memory"])])
def test_on_a_gpu_of_unknown_size_a_leak_must_be_fast_enough_to_double(mib_a_minute, kinds):
    def at(t):
        size = int((25_000 + mib_a_minute * t / 60) * MIB)
        return [gpu(memory_used_bytes=size, memory_total_bytes=None)], [process(gpu_memory_bytes=size)]

    assert [found.kind for found in findings(at, 7200, 30)] == kinds


def test_a_leak_once_an_epoch_is_found():
    assert only(growing(lambda t: 1000 + 500 * (t // 100)), 1000).kind == "memory"


def test_a_straggler_is_found_across_the_nodes_of_a_job():
    samples = (snapshot(t, [gpu(pcie_width=4 if host == "b" else 16)], host=host) for t in range(10) for host in "abc")
    assert [(found.kind, found.host) for found in story(samples)] == [("straggler", "b")]
