import pytest

from gputui.base.units import GIB
from gputui.model.ending import Ending
from gputui.model.gpu import Gpu, Instance
from gputui.model.progress import Progress
from gputui.output.report import report_lines, summary_lines
from gputui.render.line import text_of
from tests.findings.stories import alone, checkpointing, empty, ranks, resting, samples, spinning, training
from tests.timelines import built, gpu, process, snapshot

SMALL = {"memory_used_bytes": 3 * GIB}


def reported(at, seconds=400, ending=None):
    builder = built(samples(at, seconds))
    return builder.build("7", ending), builder


def advice(at, ending=None):
    return " ".join(reported(at, ending=ending)[0].advice)


def text(lines):
    return "\n".join(map(text_of, lines))


def test_a_jobs_time_is_split_four_ways():
    def at(t):
        if t <= 60 or 500 < t <= 540:
            return [resting(index) for index in range(4)]
        return checkpointing(300 < t <= 400)

    report, builder = reported(at, 602)
    (use,) = report.per_job
    assert use.times == {"working": 400, "waiting": 100, "idle": 40, "starting": 60}
    assert [each.spinning_seconds for each in report.gpus] == [0, 100, 100, 100]
    printed = text(report_lines(report, builder.gpu_histories(), "Job 7", 100))
    assert "Job 7 (train.py): working 6m40s (67%), waiting 1m40s (17%), idle 40s (7%), starting 1m (10%)" in printed
    graphs = [line for line in printed.splitlines() if line.startswith("   util")]
    assert [graph.count("▓") for graph in graphs] == [0, 11, 11, 11]


def test_light_work_is_not_called_working_and_no_more():
    report, _ = reported(lambda t: [gpu(util=18)])
    assert "working 6m38s (100%), at a mean utilization of 18%" in text(summary_lines(report, "Job 7", 100))


SPLIT = gpu(util=None, memory_used_bytes=None, instances=(Instance(0, memory_total_bytes=40 * GIB),))
SHARED = [process(1, gpu_memory_bytes=2 * GIB)]
SAYS = {
    "small": (lambda t: [gpu(util=10, **SMALL)], "3.0G of 80.0G, at 10% mean utilization: ask for a 1g.10gb MIG slice"),
    "no MIG": (lambda t: [gpu(util=10, name="NVIDIA A40", **SMALL)], "ask for a GPU with at least 4 GB"),
    "small but busy": (lambda t: [gpu(**SMALL)], "at 90% mean utilization a smaller GPU may be slower"),
    "unknown utilization": (
        lambda t: ([SPLIT], [process(instance=0, gpu_memory_bytes=3 * GIB)]),
        "3.0G of 40.0G, which fits a 1g.10gb MIG slice; but utilization is unknown",
    ),
    "shared": (lambda t: ([gpu(util=10, process_count=2)], SHARED), "Its share of GPU memory peaked at 2.0G"),
    "nearly full": (
        lambda t: [gpu(memory_used_bytes=(78 if t > 90 else 70) * GIB)],
        "78.0G of 80.0G, which is nearly full",
    ),
    "spare GPUs": (
        lambda t: ([training(0, allocated_to="7"), empty(1, allocated_to="7")], [process()]),
        "Only 1 of its 2 GPUs did any work: ask for 1 fewer",
    ),
    "ends in a spin": (lambda t: [(training if t < 300 else spinning)()], "not working when last seen"),
    "nothing": (lambda t: [resting()], "No GPU did any work"),
    "video": (lambda t: [gpu(util=0, encoder_percent=80)], "GPU memory peaked at 60.0G"),
    "two jobs": (lambda t: ([gpu(0), gpu(1)], [process(), process(2, 1, job="8")]), "several jobs"),
}


@pytest.mark.parametrize("case", SAYS)
def test_advice(case):
    at, words = SAYS[case]
    assert words in advice(at)


NO_SMALLER = {
    "starved": lambda t: [gpu(util=100 * (t % 8 == 0), **SMALL)],
    "hung": lambda t: [(training if t < 80 else spinning)(index, **SMALL) for index in (0, 1)],
    "hung when first seen": lambda t: [spinning(0), resting(1), resting(2)],
    "idle": lambda t: [gpu(util=9 * (t == 10), **SMALL)],
    "with workers": lambda t: ([gpu(util=20, **SMALL)], [process(worker_count=1, workers_active=1)]),
    "eight GPUs": lambda t: [gpu(index, util=20, **SMALL) for index in range(8)],
    "a workstation": lambda t: ([gpu(util=20, name="NVIDIA GeForce RTX 4090", **SMALL), empty(1)], [alone()]),
}


@pytest.mark.parametrize("case", NO_SMALLER)
def test_asks_for_no_other_gpu(case):
    assert "ask for" not in advice(NO_SMALLER[case])


@pytest.mark.parametrize(("wait", "stall", "kind"), [(600, 200, "waiting"), (200, 600, "stalled")])
def test_the_trouble_that_cost_most_is_to_be_dealt_with_first(wait, stall, kind):
    def at(t):
        if 1200 <= t < 1200 + stall:
            return [resting(index) for index in range(4)]
        return checkpointing(300 <= t < 300 + wait)

    report = built(samples(at, 2200, 10)).build("7")
    assert {finding.kind for finding in report.findings} == {"waiting", "stalled"}
    assert report.advice[0].startswith(f"Deal with the {kind} finding first")


def limited(util=90, **values):
    def at(t):
        limits = {
            "cores": 8, "job_cores": 16, "cpu_percent": 150, "job_memory_bytes": 20 * GIB, "oom_kills": 0,
            "job_memory_limit_bytes": 200 * GIB, "time_limit_seconds": 2 * 86400, "time_left_seconds": 2 * 86400 - 3600 - t,
        }  # fmt: skip
        return [gpu(0, util=util), gpu(1, util=util)], ranks(2, **{**limits, **values})

    return at


STARVED = {"worker_count": 20, "workers_active": 20, "worker_cpu_percent": 640}


@pytest.mark.parametrize(
    ("at", "ending", "flags"),
    [
        (limited(), Ending(0), "--gpus=2 --cpus-per-task=3 --mem=24G --time=01:20:00"),
        (limited(), None, "--gpus=2 --cpus-per-task=3 --mem=24G --time=2-00:00:00"),
        (limited(), Ending(1), "--gpus=2 --cpus-per-task=8 --mem=200G --time=2-00:00:00"),
        (limited(), Ending(0, cause="preempted"), "--gpus=2 --cpus-per-task=8 --mem=200G --time=2-00:00:00"),
        (limited(), Ending(signal=9, cause="host_memory"), "--gpus=2 --cpus-per-task=8 --mem=400G --time=2-00:00:00"),
        (limited(), Ending(cause="time_limit"), "--gpus=2 --cpus-per-task=3 --mem=24G --time=4-00:00:00"),
        (limited(20, **STARVED), Ending(0), "--gpus=2 --cpus-per-task=21 --mem=24G --time=01:20:00"),
        (limited(job=None), Ending(0), None),
    ],
)
def test_the_request_for_next_time(at, ending, flags):
    report, _ = reported(at, ending=ending)
    assert report.request == flags
    assert flags is None or report.advice[-1] == f"With 2 tasks on each node, ask for {flags}"


@pytest.mark.parametrize("cause", ["preempted", "cancelled"])
def test_a_job_that_was_stopped_is_not_blamed(cause):
    report, _ = reported(limited(), ending=Ending(signal=15, cause=cause))
    assert ("is no bug" in report.advice[0], len(report.advice)) == (True, 2)


def test_limits_and_the_ending_are_printed():
    report, _ = reported(limited(), ending=Ending(1, None, "gpu_memory", "no room", 2, "/job.out"))
    printed = text(summary_lines(report, "Job 7", 100))
    assert "The command ran out of GPU memory (exit 1).\n First error, on rank 2: no room\n Log: /job.out" in printed
    assert "3.0 of 16 cores in use, RAM peak 20.0G of 200G, 1h06m of its 2d time limit" in printed
    assert "1980/1980 MHz" in printed
    assert "No findings" not in printed
    assert report.advice[0].startswith("It ran out of GPU memory")


@pytest.mark.parametrize(
    ("at", "seconds", "words"),
    [
        (lambda t: [gpu(0), gpu(1, util=None, mig_mode=True)], 400, "GPU 1: MIG gives no utilization"),
        (lambda t: ([Gpu(0, error="no permission")], []), 400, "GPU 0: never read: no permission"),
        (lambda t: [gpu(util=100, power_watts=None)], 400, "100% may be work or waiting"),
        (lambda t: [gpu(util=100 * (t > 200), power_watts=None)], 400, "100% may be work or waiting"),
        (lambda t: [(training if t < 300 else spinning)()], 400, "read 100% but only waited for its last 1m40s"),
        (lambda t: [gpu()], 20, "seen too briefly"),
        (lambda t: [resting()], 200, "Job 7 (train.py): it may still be starting"),
    ],
)
def test_what_could_not_be_read_is_not_called_fine(at, seconds, words):
    printed = text(summary_lines(reported(at, seconds)[0], "GPU check", 200))
    assert words in printed
    assert "No findings" not in printed


@pytest.mark.parametrize("busiest", [0, 6])
def test_the_cores_in_use_are_those_of_the_busiest_of_several_nodes(busiest):
    builder = built([])
    for second in range(240):
        for node in range(7):
            cpu_percent = 400 if node == busiest and second >= 120 else 100
            builder.pipeline.add(snapshot(second, [gpu()], [process(cpu_percent=cpu_percent)], host=f"n{node}"))
    (use,) = builder.build("7").per_job
    assert (use.gpu_count, use.cores_used_mean) == (7, 2.5)


def timed(t, **values):
    return process(time_limit_seconds=86400, time_left_seconds=86400 - t, running_seconds=9000 + t, **values)


def test_the_time_after_its_last_gpu_process_counts_for_the_request():
    def at(t):
        return ([training(allocated_to="7")], [timed(t)]) if t < 36_000 else ([empty(allocated_to="7")], [])

    report = built(samples(at, 44_400, 60)).build("7", Ending(0))
    assert report.request.endswith("--time=14:50:00")
    assert [each.advice for each in report.findings] == ["If this part needs no GPU, do it in a job without one."]


def test_memory_traffic_stands_in_for_power_even_if_the_gpu_is_empty_in_the_end():
    def at(t):
        if t < 380:
            return [gpu(util=100, power_watts=None, memory_bandwidth_percent=40)]
        return [gpu(util=0, power_watts=None, memory_bandwidth_percent=0, memory_used_bytes=0)], []

    assert reported(at, 400)[0].not_judged == []


def test_a_requeued_job_had_one_gpu_for_both_its_hours():
    seen = []
    for start, host in ((0, "n1"), (20_000, "n2")):
        seen += [snapshot(start + t, [training()], [timed(t, pid=start + 1)], host, 60) for t in range(0, 3601, 60)]
    report = built(seen).build("7", Ending(0))
    assert (report.request, report.observed_seconds) == ("--gpus=1 --time=02:25:00", 7200)


def test_a_neighbours_load_is_no_reason_to_keep_the_size():
    def at(t):
        return [training(process_count=2)], [process(utilization_percent=10, gpu_memory_bytes=4 * GIB)]

    assert advice(at).endswith("Its share of GPU memory peaked at 4.0G of 80.0G.")


def test_time_in_which_a_shared_gpu_hid_the_job_is_not_judged():
    def at(t):
        return [training(process_count=2)], [process(utilization_percent=45 * (t <= 200))]

    assert "for 6m40s its share of a busy GPU read 0%" in reported(at, 602)[0].not_judged[0]


@pytest.mark.parametrize(("ending", "severity"), [(Ending(0), "note"), (Ending(1), "warning")])
def test_a_short_stall_of_a_job_that_finished_is_a_note(ending, severity):
    report, _ = reported(lambda t: [resting() if 1000 < t < 1200 else training()], 3000, ending)
    assert [(each.kind, each.severity) for each in report.findings] == [("stalled", severity)]


def test_an_underused_phase_has_its_own_mean():
    report, _ = reported(lambda t: [gpu(util=25 if t < 2000 else 96)], 3000)
    assert "averages 2" in report.findings[0].message


@pytest.mark.parametrize(("gib", "said"), [(20, "ask for a 1g.10gb MIG slice"), (10, "no smaller slice would do")])
def test_a_job_on_a_slice_is_not_told_to_ask_for_the_one_that_it_has(gib, said):
    part = Instance(0, memory_used_bytes=2 * GIB, memory_total_bytes=gib * GIB, utilization_percent=15)
    card = gpu(util=None, name="NVIDIA H100 80GB HBM3", mig_mode=True, instances=(part,))
    assert said in advice(lambda t: ([card], [process(instance=0, gpu_memory_bytes=2 * GIB)]))


def test_a_neighbours_load_on_a_slice_does_not_rule_out_a_smaller_one():
    figures = {"memory_used_bytes": 30 * GIB, "memory_total_bytes": 40 * GIB, "utilization_percent": 90}
    part = Instance(0, process_count=2, **figures)
    card = gpu(util=None, name="NVIDIA H100 80GB HBM3", mig_mode=True, instances=(part,), process_count=2)
    own = process(instance=0, gpu_memory_bytes=4 * GIB, utilization_percent=None)
    assert "fits a 1g.10gb MIG slice; but utilization is unknown" in advice(lambda t: ([card], [own]))


def test_a_hang_that_was_cancelled_is_not_called_no_bug():
    said = advice(lambda t: [training() if t < 100 else resting()], Ending(signal=15, cause="cancelled"))
    assert "Deal with the stalled finding first" in said and "no bug" not in said


def test_a_process_that_dies_at_the_end_of_a_stall_was_asleep_in_it():
    def at(t):
        state = "zombie" if t > 360 else "sleeping"
        return [training() if t < 100 else resting()], [process(state=state, cpu_percent=0.0, running_seconds=9000)]

    for seconds in range(362, 380, 2):
        assert "1 process is asleep" in reported(at, seconds)[0].findings[0].message


def test_the_steps_of_an_earlier_run_in_the_same_log_are_not_this_ones():
    builder = built(samples(lambda t: ([training()], [process(progress=Progress(70, 70))]), 20))
    builder.note_last_progress(Progress())
    assert builder.build("7", Ending(1)).per_job[0].progress is None
