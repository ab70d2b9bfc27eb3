import pytest
from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.history.gpu import REPORT
from gputui.model.profile import COMPILING, GPU, INPUT, Profile, Share
from gputui.model.progress import Progress
from gputui.pipeline import Pipeline
from gputui.report.steady import SteadyWatch
from tests.output.html import jobs
from tests.output.html.tree import having, parsed, text
from tests.report.runs import OUT_OF_MEMORY, TRAIN, element, noisy, run, samples
from tests.timelines import START, process, snapshot


@pytest.fixture
def pair(tmp_path):
    slow = samples("1", rate=2, util=40, watts=300, command=f"{TRAIN} --workers 2")
    fast = samples("2", start=1000, rate=5, util=80, watts=500, command=f"{TRAIN} --workers 8 --amp")
    run(tmp_path / "runs", "1", slow)
    return run(tmp_path / "runs", "2", fast)


def test_the_figures_stand_side_by_side_with_their_ratios(report, pair, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = report(pair, "--compare", 1, 2)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == "B is faster than A: 2.50 times the steps a second."
    assert {
        "steps a second 2 ±2% 5 ±2% 2.50x",
        "utilization 40% ±2% 80% ±2% 2.00x",
        "peak GPU memory 20.0G ±2% 20.0G ±2% ~1.00x",
        "energy a step 150 J ±2% 100 J ±2% 0.67x",
        "--workers 2 8",
        "--amp not given given",
    } <= set(lines)
    assert "--epochs" not in out
    assert max(map(len, out.splitlines())) <= 80


def test_json_has_values_ratios_verdicts_and_whole_commands(report, pair):
    found = report(pair, "--compare", 2, 1, "--json")
    first, second = found["runs"]
    assert (first["job"], second["command"]) == ("2", f"{TRAIN} --workers 2")
    assert second["figures"]["steps_per_second"] == {"value": 2, "variation": 0.04, "ratio": 0.4, "verdict": "lower"}
    assert second["figures"]["gpu_memory_peak_bytes"]["value"] == 20 * GIB
    assert found["arguments"] == {"--workers": ["8", "2"], "--amp": ["", None]}


def test_the_page_has_the_same_rows_and_keeps_outside_text_as_text(report, pair, tmp_path):
    run(pair, "3", samples("3", start=2000, rate=2, command=f"{TRAIN} --note={jobs.HOSTILE}"))
    report(pair, "--compare", 1, 2, 3, "--html", tmp_path / "page.html")
    page = parsed(tmp_path / "page.html")
    assert text(having(page, "headline")[0]) == "B is faster than A: 2.50 times the steps a second."
    row = next(page.iter("tbody"))[0]
    assert [text(cell) for cell in row] == ["steps a second", "2 ±2%", "5 ±2% 2.50x", "2 ±2% ~1.00x"]
    assert not {"script", "img"} & {each.tag for each in page.iter()}


def test_runs_are_named_by_id_path_or_array_or_are_the_users_last_two(report, pair, tmp_path, monkeypatch):
    def compared(*arguments):
        return [each["job"] for each in report(*arguments, "--json")["runs"]]

    monkeypatch.setenv("GPUTUI_DIR", str(pair))
    monkeypatch.setenv("USER", "games")
    monkeypatch.chdir(tmp_path)
    run(pair, "9", samples("9", start=3000, user="mail", uid=8))
    run(tmp_path / "elsewhere", "5", samples("5"))
    (tmp_path / "1").mkdir()
    assert compared("--compare") == ["1", "2"]
    assert compared("--compare", "2,1") == compared("--compare", "--job", "2,1") == ["2", "1"]
    assert compared("--compare", "elsewhere", "9", *pair.glob("*_1_*.gz")) == ["5", "9", "1"]
    for index in range(3):
        element(tmp_path / "array", index, last=2)
    assert compared("array", "--compare", "3") == ["3_0", "3_1", "3_2"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--compare 1", 2, "1 is one run. Name another"),
        ("--compare 1 77", 1, "for job 77"),
        ("--compare 1 missing.gz", 1, "no recording at missing.gz"),
        ("--compare 1 runs", 2, "runs holds 2 jobs (2 and 1). Use `gputui report runs --compare ID ID`"),
        ("--compare --user mail", 1, "needs two runs"),
        ("--compare --every 1m", 2, "--every does not go with --compare"),
    ],
)
def test_what_cannot_be_compared_is_refused(report, pair, monkeypatch, arguments, status, words):
    monkeypatch.chdir(pair.parent)
    assert words in report("runs", *arguments.split(), status=status)


def test_it_says_what_cannot_be_told_and_what_would_mislead(report, pair):
    run(pair, "3", samples("3", 100, 2000, rate=9, command=f"{TRAIN} --workers 2 --batch-size 8"), OUT_OF_MEMORY)
    run(pair, "4", samples("4", start=3000))
    found = report(pair, "--compare", 1, 3, 4, "--json")
    assert found["verdicts"] == [
        "Too short to tell whether B and A differ in speed: the steady work is 40s in B.",
        "The speed of C and A cannot be compared: no steps were seen in C.",
    ]
    assert found["cautions"] == [
        "B ran out of GPU memory (exit 1).",
        "They differ in --batch-size, so a step may not be the same work in each.",
    ]
    assert found["runs"][2]["figures"]["joules_per_step"]["value"] is None


def steady(snapshots):
    pipeline, watch = Pipeline(120, REPORT, is_live=False), SteadyWatch()
    watch(pipeline)
    for sample in snapshots:
        pipeline.add(sample)
    return watch.figures()


def test_start_up_and_stalls_are_no_part_of_the_pace():
    def works(now):
        return 200 < now <= 1000 or now > 1600

    found = steady(samples("1", 2400, interval=5, rate=lambda t: 4 * works(t), util=lambda t: 90 * works(t)))
    assert (found.steps_per_second.value, found.utilization_percent.value) == (4, 90)
    assert found.stopped_seconds == 600


def test_steps_that_take_longer_than_a_sample_give_their_true_rate():
    found = steady(samples("1", 1500, interval=1, rate=1 / 37)).steps_per_second
    assert found.value == pytest.approx(1 / 37, rel=0.005)
    assert found.variation < 0.03 / 37


@pytest.mark.parametrize(("seconds", "memory"), [(35, 0), (120, 0), (120, 0.8)])
def test_equal_runs_are_rarely_called_different_and_a_clear_gain_is_found(seconds, memory):
    def pace(mean, seed):
        return steady(samples("1", seconds, interval=1, rate=noisy(mean, 0.1, seed, memory))).steps_per_second

    equal = [pace(50, seed) for seed in range(30)]
    verdicts = [one.against(other).verdict for place, one in enumerate(equal) for other in equal[:place]]
    assert verdicts.count("within_variation") >= 0.98 * len(verdicts)
    assert {pace(75, seed).against(equal[seed]).verdict for seed in range(10, 20)} == {"higher"}


def test_the_demo_shows_an_array_and_a_comparison(report):
    assert "9 finished, 2 ran out of GPU memory" in report("--demo", "--job", 8054300)
    assert "B is faster than A" in report("--demo", "--compare")


def test_steps_that_nearly_keep_time_with_the_samples_are_not_called_different():
    paces = [steady(samples("1", 70, interval=5, rate=rate)).steps_per_second for rate in (0.2, 0.209)]
    assert paces[0].variation == pytest.approx(0.2 / 11)
    assert not paces[1].against(paces[0]).differs


def test_it_says_what_limits_each_run(report, tmp_path):
    workers = {"worker_count": 2, "workers_active": 2, "worker_cpu_percent": 198.0, "cpu_percent": 30.0}
    run(tmp_path, "1", samples("1", 900, interval=5, rate=2, util=25, watts=200, **workers))
    busy = {"tensor_activity_percent": 75, "sm_activity_percent": 90, "dram_activity_percent": 20}
    fed = samples("2", 900, 1000, interval=5, rate=7, util=98)
    run(tmp_path, "2", (replace(each, gpus=(replace(each.gpus[0], **busy),)) for each in fed))
    assert "limited by its data workers tensor cores" in " ".join(report(tmp_path, "--compare").split())


def test_the_pace_is_true_while_a_runs_first_samples_come_ever_less_often():
    times = [8.0]
    while times[-1] < 80:
        times.append(times[-1] + min(times[-1] / 4, 5))
    snapshots = []
    for before, now in zip(times, times[1:]):
        read = Progress(steps_seen=round(100 * before))  # at the sample before
        snapshots.append(snapshot(now, processes=[process(progress=read)], interval=5))
    assert steady(snapshots).steps_per_second.value == pytest.approx(100, rel=0.003)


def test_it_says_where_the_time_goes_in_the_steady_phase(report, tmp_path):
    def profiled(sample):
        fetching = (Share(INPUT, 30, "train", "/src/train.py", 61), Share(GPU, 10, "train", "/src/train.py", 70))
        shares = {START + 20: (Share(COMPILING, 40, "main", "/src/train.py", 9),), START + 500: fetching}
        if sample.time not in shares:
            return sample
        return replace(sample, profiles=(Profile(1000, 5, shares[sample.time]),))

    slow = samples(
        "1", 1000, interval=10, rate=lambda t: 2 * (t > 100), util=lambda t: 60 * (t > 100), running_seconds=5
    )
    run(tmp_path, "1", map(profiled, slow))
    run(tmp_path, "2", samples("2", start=2000, rate=5))
    out = " ".join(report(tmp_path, "--compare").split())
    assert "its GPUs' time 90% working 100% working 10% starting" in out
    assert "its code's time 75% waiting for input, train.py:61 not sampled 25% waiting for the GPU, train.py:70" in out
    assert "compiling" not in out


@pytest.mark.parametrize("names", [[], ["7"]])
def test_two_runs_in_one_allocation_are_compared(report, tmp_path, names):
    run(tmp_path, "6", samples("6", rate=1), command=TRAIN)
    run(tmp_path, "7", samples("7", start=1000, rate=2), command=f"{TRAIN} --workers 2")
    run(tmp_path, "7", samples("7", start=2000, rate=5), command=f"{TRAIN} --workers 8")
    assert "B is faster than A: 2.50 times" in report(tmp_path, "--compare", *names)


def test_the_stages_of_a_job_are_not_taken_for_its_two_last_runs(report, tmp_path):
    run(tmp_path, "6", samples("6", rate=1), command=TRAIN)
    run(tmp_path, "7", samples("7", start=1000, rate=2), command=TRAIN)
    run(tmp_path, "7", samples("7", 100, start=2000, rate=50), command="python evaluate.py")
    assert "B is faster than A: 2.00 times" in report(tmp_path, "--compare")


def test_regular_pauses_to_evaluate_do_not_hide_a_gain(report, tmp_path):
    for job, start, rate, cycle in (("1", 0, 2, 600), ("2", 4000, 3, 430)):
        run(tmp_path, job, samples(job, 4 * cycle, start, 10, lambda t: rate * (t % cycle < cycle - 80)))  # noqa: B023
    assert "B is faster than A: 1.4" in report(tmp_path, "--compare")
