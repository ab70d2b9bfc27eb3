"""The live view, stepping back, a report and its advice all tell one story of the whole job."""

import ast
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

import gputui
from gputui.base.units import GIB, MIB
from gputui.findings.engine import Occurrence, merged
from gputui.model.ending import Ending
from gputui.model.snapshot import findings_among
from gputui.report.builder import ReportBuilder
from gputui.sources.source import Source
from gputui.tui.feed import Feed
from tests.findings.stories import HOT, alone, began, empty, findings, only, resting, samples, training
from tests.timelines import START, built, gpu, process, watched

HOUR = 3600
SMALL = {"memory_used_bytes": 3 * GIB}


def report_of(at, seconds=400, interval=2, ending=None):
    return built(samples(at, seconds, interval)).build(None, ending)


@pytest.mark.parametrize("evaluation", ["python train.py", "python evaluate.py"])
@pytest.mark.parametrize("minutes", [5, 20])
def test_a_short_evaluation_does_not_speak_for_a_long_training(evaluation, minutes):
    def at(t):
        if t <= 8 * HOUR:
            return [gpu(util=95, **SMALL)], [process()]
        pid = 100 if evaluation == "python train.py" else 200
        return [gpu(util=20, **SMALL)], [process(pid, command=evaluation)]

    report = report_of(at, 8 * HOUR + minutes * 60 + 1, 30)
    (job,) = report.per_job
    assert job.name == "train.py"
    assert job.utilization_mean_percent == pytest.approx((480 * 95 + minutes * 20) / (480 + minutes), abs=0.1)
    assert report.findings == []
    assert "keep this size" in report.advice[0]


def test_a_slow_part_of_a_job_is_a_finding_and_sets_no_size():
    report = report_of(lambda t: [gpu(util=95 if t < 3 * HOUR else 10, **SMALL)], 4 * HOUR, 10)
    (found,) = report.findings
    assert (found.kind, began(found)) == ("underused", 3 * HOUR)
    assert found.message.startswith("GPU 0 averages 10% utilization, and memory")
    assert "would fit" not in found.advice
    assert "at 74% mean utilization" in report.advice[0]


def test_a_findings_peak_is_the_graphs():
    report = report_of(lambda t: [gpu(util=88 if t == 600 else 30)], 6 * HOUR, 10)
    assert f"(peak {report.gpus[0].utilization_peak_percent}%)" in report.findings[0].message
    assert report.gpus[0].utilization_peak_percent == 88


@pytest.mark.parametrize("hosts", ["a", "ab"])
def test_stepping_back_shows_what_the_live_view_showed(hosts):
    noise = random.Random(1)
    bursts = {t: t % 400 < 30 or noise.random() < 0.002 for t in range(0, 2400, 2)}
    streams = [samples(lambda t: [gpu(util=95 * bursts[t])], 2400, host=host) for host in hosts]
    feed, shown = Feed(Source(), 120), {}
    for round_ in zip(*streams):
        for offset, sample in enumerate(round_):
            feed.add(replace(sample, time=sample.time + offset / 2))
            shown[sample.time + offset / 2] = feed.pipeline.log.active()
    assert {finding.kind for findings in shown.values() for finding in findings} == {"stalled", "underused"}
    for moment, findings_then in shown.items():
        assert findings_among(feed.archive.at(moment)) == findings_then


@pytest.mark.parametrize(
    "at",
    [
        lambda t: [gpu(util=t % 4 // 2, encoder_percent=12, **SMALL)],
        lambda t: [gpu(util=100 * (t % 8 == 0), **SMALL)] if t < 60 else None,
        lambda t: ([gpu(util=21 * (t == 10), **SMALL)], [process(running_seconds=t)]) if t < 100 else None,
    ],
    ids=["a video encoder", "seen too briefly", "still starting"],
)
def test_no_job_is_called_starved_or_given_a_size_without_a_finding(at):
    report = report_of(at)
    assert report.findings == []
    assert not any(word in " ".join(report.advice) for word in ("starved", "ask for", "keep this size"))


@pytest.mark.parametrize(
    "loader",
    [process(cpu_percent=8), process(worker_count=4, workers_active=0, workers_blocked=0, worker_cpu_percent=2)],
    ids=["in the main process", "in workers"],
)
def test_a_job_whose_loader_sleeps_is_not_sent_to_a_slice(loader):
    report = report_of(lambda t: ([gpu(util=10, **SMALL)], [loader]))
    assert [found.kind for found in report.findings] == ["underused"]
    assert "MIG" not in " ".join([*report.advice, report.findings[0].advice])


def test_workers_that_wait_for_the_disk_do_not_crowd_the_cores():
    blocked = process(cpu_percent=5, cores=2, job_cores=2, worker_count=8, workers_active=8, workers_blocked=6,
                      worker_cpu_percent=70)  # fmt: skip
    assert only(lambda t: ([gpu(util=20)], [blocked])).cause == "io"


def loading_then(early_gib, later_gib, command="python train.py", util=20):
    def at(t):
        card = gpu(util=util * (t > 60), memory_used_bytes=int((later_gib if t > 60 else early_gib) * GIB))
        return [card], [process(command=command, running_seconds=t)]

    return at


@pytest.mark.parametrize(
    ("at", "words"),
    [
        (loading_then(60.4, 60.4), "and hardly grew. Under JAX, that is what the library reserves"),
        (loading_then(60.4, 61.4), "and hardly grew. Under JAX"),
        (loading_then(78, 78), "Under TensorFlow or vLLM, that is what the library reserves"),
        (loading_then(15, 72, "python -m vllm.entrypoints.openai.api_server"), "but vLLM reserves that"),
        (loading_then(5, 30, "vllm serve model"), "but vLLM reserves that"),
        (loading_then(20, 60.4), "a much smaller GPU would not hold that"),
        (loading_then(76.5, 78), "which is nearly full"),
        (loading_then(20, 78), "which is nearly full"),
    ],
)
def test_no_size_is_drawn_from_memory_that_was_reserved(at, words):
    (sentence,) = report_of(at).advice
    assert words in sentence


def test_one_process_that_fills_every_gpu_is_told_to_hide_the_others():
    processes = [process(gpu=index, gpu_memory_bytes=77 * GIB) for index in range(3)]
    assert "CUDA_VISIBLE_DEVICES" in only(lambda t: ([training(0), resting(1), resting(2)], processes)).advice


def test_time_near_zero_with_memory_held_belongs_to_the_job():
    def at(t):
        load = 10 if t > 1800 else t % 30 // 20
        return [gpu(util=load, memory_used_bytes=(420 if t >= 100 else 4) * MIB)], []

    report = report_of(at, 3605, 5)
    (job,) = report.per_job
    assert (job.start - START, sum(job.times.values())) == (100, 3505)
    assert [found.kind for found in report.findings] == ["underused"]


def test_the_set_up_of_a_light_job_with_no_process_list_is_not_called_idle():
    def at(t):
        load = 0 if t <= 150 else 4 if t <= 300 else 90
        return [gpu(util=load, memory_used_bytes=GIB // 2)], []

    report = built(samples(at, 602)).build(None)
    assert report.per_job[0].times == {"working": 450, "waiting": 0, "idle": 0, "starting": 150}
    assert "idle" not in [finding.kind for finding in report.findings]


def test_what_a_desktop_held_before_a_job_came_does_not_belong_to_it():
    def at(t):
        return [gpu(util=90 if t >= 1800 else 1, memory_used_bytes=(900 if t >= 1800 else 420) * MIB)], []

    assert report_of(at, 2400, 5).per_job[0].start == START + 1800


def test_a_runs_programs_are_one_job():
    def at(t):
        gpus = [training(0, allocated_to="run-1a"), empty(1, allocated_to="run-1a")]
        return gpus, [alone() if t < 300 else alone("python evaluate.py", pid=2)]

    (job,) = report_of(at, 600).per_job
    assert (job.name, job.gpu_count, job.utilization_mean_percent) == ("train.py", 2, 46)


def test_a_job_that_finished_after_a_last_long_save_gets_its_size():
    report = report_of(lambda t: [gpu(util=90 * (t < 2 * HOUR), **SMALL)], 2 * HOUR + 200, 10, Ending(0))
    assert [(found.kind, bool(found.until)) for found in report.findings] == [("stalled", True)]
    assert "keep this size" in report.advice[0]


def test_a_merged_finding_is_as_grave_as_its_gravest_part():
    pipeline = watched(samples(lambda t: [gpu(**HOT)], 20))
    (job,), (warning,) = pipeline.history.jobs.running.values(), pipeline.log.active()
    parts = [replace(warning, until=START + 5), replace(warning, severity="note", since=START + 10)]
    (found,) = merged(job, [Occurrence("rule", part, 5) for part in parts])
    assert (found.severity, found.until, len(found.periods)) == ("warning", None, 2)


@pytest.mark.parametrize(
    "is_busy", [lambda t: t % 10 == 0, lambda t: t % 200 < 70], ids=["at every sample", "a stall every 200 s"]
)
def test_a_day_of_a_job_that_keeps_changing_stays_bounded_and_adds_up(is_busy):
    builder = built(samples(lambda t: [gpu(util=80 * is_busy(t))], 86401, 5))
    (job,) = builder.pipeline.history.jobs.running.values()
    assert len(job.timeline) <= 3 * 256
    working = 5 * sum(map(is_busy, range(5, 86401, 5)))
    times = builder.build(None).per_job[0].times
    assert (times["working"], times["idle"] + times["starting"]) == (working, 86400 - working)


def test_a_stall_early_in_a_long_job_keeps_its_time_and_its_evidence():
    def at(t):
        is_stalled = HOUR <= t < HOUR + 600
        return [gpu(util=0 if is_stalled else 90)], [process(state="disk-sleep" if is_stalled else "running")]

    (found,) = findings(at, 86400, 20)
    assert (began(found), found.until - START) == (HOUR, HOUR + 580)
    assert "1 process is blocked on I/O" in found.message


def test_every_threshold_stands_in_one_place():
    """Zero, one, two (as in half) and a hundred per cent are arithmetic. Sizes of buffers are named at the top."""
    root = Path(gputui.__file__).parent
    files = [*root.glob("findings/**/*.py"), root / "model/job.py"]
    files += [root / f"report/{name}.py" for name in ("advice", "builder", "request", "story", "tallies")]
    files += [
        root / f"history/{name}.py" for name in ("activity", "gpu", "index", "job", "steps", "timeline", "unlisted")
    ]
    strays = []
    for path in files:
        for function in ast.walk(ast.parse(path.read_text())):
            if isinstance(function, ast.FunctionDef):
                body = [node for statement in function.body for node in ast.walk(statement)]
                numbers = [node.value for node in body if isinstance(node, ast.Constant)]
                strays += [
                    (path.name, function.name, n)
                    for n in numbers
                    if type(n) in (int, float) and n not in (0, 1, 2, 100)
                ]
    assert {(name, function) for name, function, _ in strays} <= NO_THRESHOLDS, strays


NO_THRESHOLDS = {("request.py", "_as_slurm_time"), ("builder.py", "_add_to_interval")}


def joining_late(second_gpu_before):
    """The job takes its second GPU after 50 of its 60 minutes."""

    def at(t):
        if t > 3000:
            return [training(0), training(1)], [process(100, 0), process(101, 1)]
        second, its_processes = second_gpu_before
        return [training(0), second], [process(100, 0), *its_processes]

    return at


@pytest.mark.parametrize(
    "before",
    [
        (empty(1), []),
        (empty(1, allocated_to="7"), []),
        (resting(1), [process(101, 1)]),
        (training(1, power_watts=200.0), [process(555, 1, job="8")]),
    ],
    ids=["free", "given", "held", "another job's"],
)
def test_what_a_gpu_did_before_the_job_worked_on_it_does_not_make_the_job_shallow(before):
    builder = ReportBuilder(watched([]))
    for sample in samples(joining_late(before), HOUR, 5):
        builder.pipeline.add(sample)
    raised_live = [raised.finding for raised in builder.pipeline.log.everything()]
    told = [*raised_live, *builder.build(None).findings]
    assert [each for each in told if each.kind == "shallow" and each.job == "7"] == []


def test_a_shallow_job_is_still_found_after_its_host_was_lost_for_a_while():
    def card(t):
        return [training(power_watts=540.0 if t < 200 else 200.0)]

    seen = [sample for sample in samples(card, HOUR, 5) if not 200 < sample.time - START < 400]
    back = next(place for place, sample in enumerate(seen) if sample.time - START >= 400)
    seen[back] = replace(seen[back], gpus=(), processes=(), error="no answer")
    assert [each.kind for each in built(seen).build(None).findings] == ["shallow"]


@pytest.mark.parametrize(
    ("low", "until", "message", "advice"),
    [
        (20, 7215, "GPU 0 averages 20% utilization, and memory", "Check that its input keeps up"),
        (2, 915, "GPU 0 averages 2% utilization, and memory", "It hardly works"),
    ],
)
def test_a_light_phase_is_told_in_its_own_figures_and_the_work_after_it_is_no_burst(low, until, message, advice):
    found = only(lambda t: [training(util=low if t < until else 95)], until + 900, 5)
    assert found.message.startswith(message)
    assert found.advice.startswith(advice)


def test_a_light_phase_is_not_given_the_memory_of_another():
    def at(t):
        return [training(util=95 if t < HOUR else 20, memory_used_bytes=(50 if t < HOUR else 4) * GIB)]

    assert only(at, HOUR + 1200, 5).message == "GPU 0 averages 20% utilization."
