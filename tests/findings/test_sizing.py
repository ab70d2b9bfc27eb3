import pytest

from gputui.availability.room import room_for_more
from gputui.base.units import GIB, MIB
from gputui.model.mig import smaller_gpu
from tests.findings.stories import HOT, alone, began, findings, kinds, only, samples, spinning
from tests.timelines import START, gpu, process, watched

SMALL = {"memory_used_bytes": 2683 * MIB}


def test_any_job_under_half_is_underused_however_much_memory_it_holds():
    found = only(lambda t: [gpu(index, util=42) for index in range(8)])
    assert (found.kind, found.severity, found.cause) == ("underused", "note", None)
    assert found.message == "GPUs 0 to 7 average 42% utilization (peak 42%), and memory peaked at 60.0G of 80.0G."


@pytest.mark.parametrize("at", [20, 300])
def test_the_memory_peak_is_the_whole_runs(at):
    found = only(lambda t: [gpu(util=42, memory_used_bytes=(70 if t == at else 60) * GIB)])
    assert found.message.endswith("memory peaked at 70.0G of 80.0G.")


def test_a_small_steady_job_is_told_what_would_hold_it():
    assert "it would fit a 1g.10gb MIG slice" in only(lambda t: [gpu(util=10, **SMALL)]).advice


def test_it_is_dated_from_the_slowdown():
    assert began(only(lambda t: [gpu(util=90 if t < 900 else 20)], 1800)) == pytest.approx(900, abs=30)


def test_jobs_that_share_a_gpu_get_one_note():
    processes = [alone(f"python fit.py --seed {n}", pid=n + 1, utilization_percent=10) for n in range(3)]
    assert only(lambda t: ([gpu(util=30)], processes)).pids == (1, 2, 3)


def loader(cpu=20, cores=16, **workers):
    values = {"worker_count": 5, "workers_active": 4, "workers_blocked": 0, **workers}
    return process(cpu_percent=cpu, cores=cores, job_cores=cores, **values)


CAUSES = {
    "workers": (loader(worker_cpu_percent=392), "Its 4 workers are all busy, and it uses 4.1 of its 16 cores"),
    "cores": (loader(5, 1, worker_cpu_percent=94), "The job uses all of its one core, with 4 workers"),
    "io": (loader(worker_cpu_percent=30, workers_blocked=3), "3.0 of its 4 workers wait for the disk"),
    "main_process": (loader(99, worker_count=0, workers_active=0), "pinned at one full core, with no workers"),
    None: (loader(worker_cpu_percent=150), "of 80.0G."),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_and_its_evidence(cause):
    starved, evidence = CAUSES[cause]
    found = only(lambda t: ([gpu(util=25, **SMALL)], [starved]))
    assert found.cause == cause
    assert evidence in found.message
    assert "would fit" not in found.advice


def test_a_process_that_reads_its_own_data_can_wait_for_io():
    def at(t):
        return [gpu(util=25)], [process(cpu_percent=20, state="disk-sleep" if t % 10 else "running")]

    assert only(at).cause == "io"


def test_workers_that_share_their_core_with_other_programs_are_out_of_cores():
    found = only(lambda t: ([gpu(util=25)], [loader(3, 1, worker_cpu_percent=40)]))
    assert "The job has 4 busy workers on its one core" in found.message


def test_ranks_bound_to_few_cores_are_out_of_cores():
    bound = process(cpu_percent=40, cores=2, job_cores=32, worker_count=6, workers_active=6, worker_cpu_percent=155)
    assert "PID 100 uses all of its 2 cores" in only(lambda t: ([gpu(util=25)], [bound])).message


@pytest.mark.parametrize(
    ("name", "total", "peak", "utilization", "expected"),
    [
        ("NVIDIA H100 80GB HBM3", 80, 3, 10, "a 1g.10gb MIG slice"),
        ("NVIDIA H100 80GB HBM3", 80, 3, 35, "a 3g.40gb MIG slice"),
        ("NVIDIA H100 80GB HBM3", 80, 3, 44, "a GPU with at least 4 GB"),
        ("NVIDIA H100 80GB HBM3", 80, 12, 5, "a 1g.20gb MIG slice"),
        ("NVIDIA A100-PCIE-40GB", 40, 3, 10, "a 1g.5gb MIG slice"),
        ("NVIDIA A40", 45, 9, 10, "a GPU with at least 12 GB"),
        ("NVIDIA H100 80GB HBM3", 80, 51, 10, None),
    ],
)
def test_a_slice_is_one_of_this_cards_and_has_the_compute(name, total, peak, utilization, expected):
    card = gpu(name=name, memory_total_bytes=total * GIB)
    assert smaller_gpu(card, peak * GIB, total * GIB, utilization) == expected


@pytest.mark.parametrize(
    "at",
    [
        lambda t: [gpu(util=100 * (t % 8 == 0), **SMALL)],
        lambda t: [gpu(index, util=30, **SMALL) for index in range(8)],
        lambda t: ([gpu(util=30, name="NVIDIA GeForce RTX 4090", **SMALL)], [alone()]),
    ],
    ids=["starved", "eight GPUs", "a workstation"],
)
def test_no_smaller_gpu_is_offered(at):
    assert "would fit" not in only(at).advice


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"sm_activity_percent": 12, **SMALL}, "77.4G of memory is free, so more work may fit. The compute mode allows"),
        ({"power_watts": 300.0, "compute_mode": "exclusive", **SMALL}, "needs MPS"),
        ({"sm_activity_percent": 12}, "20.0G of memory is free, so try a larger batch"),
        ({"sm_activity_percent": 12, "memory_used_bytes": 78 * GIB}, "Only 2.0G of memory is free"),
    ],
)  # fmt: skip
def test_shallow_offers_only_what_memory_allows(values, words):
    found = only(lambda t: [gpu(index, **values) for index in range(2)])
    assert (found.kind, found.gpus) == ("shallow", (0, 1))
    assert words in found.advice


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ({"util": 20, **SMALL}, "would fit."),
        (
            {"util": 77, "compute_mode": "exclusive", **SMALL},
            "slow each other; the compute mode is exclusive, so that needs MPS.",
        ),
        ({"util": 20}, "would not fit in memory."),
    ],
)
def test_room_for_more_ends_with_a_verdict(values, verdict):
    card = gpu(process_count=1, **values)
    (history,) = watched(samples(lambda t: [card], 20)).history.hosts["gpu01"].gpus
    assert room_for_more(history, card, START + 10).endswith(verdict)


def test_a_gpu_that_is_held_back_is_not_shallow():
    assert kinds(lambda t: [gpu(power_watts=200.0, **HOT)]) == [("throttled", "warning")]


QUIET = {
    "just over half": lambda t: [gpu(util=52)],
    "a long set-up": lambda t: [gpu(util=(9 if t == 20 else 0) if t < 220 else 70)],
    "a slow phase of a long job": lambda t: [gpu(util=10 if t < 160 else 95)],
    "video": lambda t: [gpu(util=10, decoder_percent=70)],
    "low power but busy SMs": lambda t: [gpu(power_watts=200.0, sm_activity_percent=80)],
    "bound by memory": lambda t: [gpu(power_watts=300.0, memory_bandwidth_percent=85)],
}


@pytest.mark.parametrize("case", QUIET)
def test_near_misses(case):
    assert findings(QUIET[case], 3600, 10) == []


@pytest.mark.parametrize(
    ("card", "sentence"),
    [
        (gpu(sm_activity_percent=64), "20.0G of memory is free, and about 36% of the compute is unused, going by SM activity."),
        (gpu(util=70), "20.0G of memory is free, and no kernel runs for 30% of the time, at 86% of the power limit."),
        (spinning(), "20.0G of memory is free, and its compute is taken up by a kernel that only waits."),
        (gpu(util=None, memory_used_bytes=None), "Free memory is unknown, and how much compute is in use cannot be read."),
    ],
)  # fmt: skip
def test_room_for_more(card, sentence):
    (history,) = watched(samples(lambda t: [card], 20)).history.hosts["gpu01"].gpus
    assert room_for_more(history, card, START + 10) == sentence
