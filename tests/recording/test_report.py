import shutil
from pathlib import Path

import pytest

from gputui.base.units import MIB
from gputui.model.gpu import Instance
from gputui.recording import catalog
from gputui.recording.format import Header
from gputui.recording.selection import Selection
from tests.reports import figures
from tests.timelines import gpu, open_parts, process, record, save, snapshot

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_clock_that_was_set_back_loses_nothing(report, tmp_path):
    path = save(tmp_path / "saved", [snapshot(t) for t in [*range(5000, 5010), *range(1400, 1410)]])
    assert figures(report(path, "--json")["gpus"][0]) == [19, 90, 0, 19 * 600]


@pytest.mark.parametrize("offset", [0, 0.5])
def test_several_tasks_count_once(report, tmp_path, offset):
    for task in range(3):
        record(tmp_path, [snapshot(t + offset * task / 2) for t in range(101)], Header.new("run", "7"))
    found = report(tmp_path, "--json")
    assert figures(found["gpus"][0]) == [100 + offset, 90, 0, 600 * (100 + offset)]
    assert len(found["gpus"]) == len(found["processes"]) == 1


def test_confined_tasks_that_each_see_a_gpu_0(report, tmp_path):
    for task in range(2):
        samples = [
            snapshot(t + task / 2, [gpu(util=60 + task, uuid=f"GPU-{task}")], [process(task + 1)]) for t in range(50)
        ]
        record(tmp_path, samples, Header.new("run", "7"))
    found = report(tmp_path, "--json")
    assert [(g["index"], g["utilization_mean_percent"]) for g in found["gpus"]] == [(0, 60), (1, 61)]
    assert {(p["pid"], p["gpu"]) for p in found["processes"]} == {(1, 0), (2, 1)} and len(found["processes"]) == 2


def test_listing_and_choosing(report, two_jobs):
    assert [job["job"] for job in report(two_jobs, "--json")["jobs"]] == ["8", "7"]
    for choice, job in [
        (["--last"], "8"),
        (["--job", "7"], "7"),
        (["-u", "games"], "7"),
        (["-i", "1"], "8"),
        (["--since", "2026-01-31 00:55"], "8"),
    ]:
        assert report(two_jobs, *choice, "--json")["job"] == job
    assert "nothing recorded" in report(two_jobs, "--job", "9", status=1)


def test_the_list_gives_a_job_its_own_share_of_a_gpu_as_its_report_does(report, tmp_path):
    small = process(1, job="7", utilization_percent=15, gpu_memory_bytes=4096 * MIB)
    large = process(2, job="8", utilization_percent=75, gpu_memory_bytes=50_000 * MIB)
    record(tmp_path, [snapshot(t, [gpu(process_count=2)], [small, large]) for t in range(60)])
    listed = {job["job"]: job for job in report(tmp_path, "--json")["jobs"]}
    assert (listed["7"]["utilization_mean_percent"], listed["7"]["memory_peak_bytes"]) == (15, 4096 * MIB)
    assert report(tmp_path, "--job", "7", "--json")["per_job"][0]["utilization_mean_percent"] == 15


def test_the_list_gives_a_job_its_own_share_of_a_slice(report, tmp_path):
    part = Instance(0, process_count=2, utilization_percent=90, memory_used_bytes=900 * MIB)
    split = gpu(util=None, process_count=2, instances=(part,))
    jobs = [
        process(pid, job=str(pid), instance=0, utilization_percent=load, gpu_memory_bytes=10 * load * MIB)
        for pid, load in ((1, 10), (2, 80))
    ]
    record(tmp_path, [snapshot(t, [split], jobs) for t in range(30)])
    listed = {job["job"]: job for job in report(tmp_path, "--json")["jobs"]}
    assert (listed["1"]["utilization_mean_percent"], listed["1"]["memory_peak_bytes"]) == (10, 100 * MIB)


def test_a_run_has_the_processes_of_all_its_files(tmp_path):
    samples = [snapshot(t, processes=[process(1 + t // 3000)], interval=60) for t in range(0, 9000, 60)]
    assert len(record(tmp_path, samples, Header.new("run", "7"))) == 3
    (run,) = catalog.entries(open_parts(tmp_path, print), Selection())
    assert run.pids == {1, 2, 3}


def attempts(places, gap=300):
    """Five minutes on each place, which is a host and the first of two GPUs, as runs record them."""
    for number, (host, first) in enumerate(places):
        gpus = [gpu(index, uuid=f"GPU-{host}{index}") for index in (first, first + 1)]
        own = [process(100 * number + each.index, each.index, job_cores=8) for each in gpus]
        start = number * (300 + gap)
        yield Header.new("run", "7"), [snapshot(start + t, gpus, own, host, 5) for t in range(0, 301, 5)]


def in_a_nodes_recording(firsts):
    samples = []
    for t in range(0, 600 * len(firsts), 5):
        held = (firsts[t // 600], firsts[t // 600] + 1) if t % 600 <= 300 else ()
        gpus = [gpu(index, 90 * (index in held), process_count=int(index in held)) for index in range(4)]
        own = [process(t // 600 * 100 + index, index, job_cores=8) for index in held]
        samples.append(snapshot(t, gpus, own, interval=5))
    yield None, samples


@pytest.mark.parametrize(
    ("recordings", "count", "minutes"),
    [
        (list(in_a_nodes_recording([0, 2])), 2, 10),
        (list(in_a_nodes_recording([0, 2, 0])), 2, 15),
        (list(attempts([("a", 0), ("a", 2)])), 2, 10),
        (list(attempts([("a", 0), ("a", 2), ("a", 0)])), 2, 15),
        (list(attempts([("a", 0), ("b", 0), ("a", 0)])), 2, 15),
        (list(attempts([("a", 0), ("b", 0)], gap=-297)), 4, 5),
    ],
    ids=["moved on a node", "back on a node", "moved in runs", "back in runs", "back to a host", "two hosts at once"],
)
def test_a_job_has_as_many_gpus_as_it_held_at_once_wherever_it_is_told_of(report, tmp_path, recordings, count, minutes):
    for header, samples in [*recordings, (None, [snapshot(0, processes=[process(job="8")], host="other")])]:
        record(tmp_path, samples, header)
    for flags, key in (([], "jobs"), (["--job", 7], "per_job"), (["--all"], "per_job")):
        told = report(tmp_path, *flags, "--json")[key]
        assert [job["gpu_count"] for job in told if job["job"] == "7"] == [count]
    text = report(tmp_path, "--job", 7)
    assert f"--gpus={count} " in text
    assert f"observed for {minutes}m\n" in text


def test_the_list_adds_up_the_memory_of_a_jobs_slices_on_one_gpu(report, tmp_path):
    parts = tuple(Instance(index, process_count=1, memory_used_bytes=500 * MIB) for index in range(3))
    jobs = [process(index + 1, job=job, instance=index) for index, job in enumerate("778")]
    record(tmp_path, [snapshot(t, [gpu(util=None, process_count=3, instances=parts)], jobs) for t in range(9)])
    listed = {job["job"]: job["memory_peak_bytes"] for job in report(tmp_path, "--json")["jobs"]}
    assert listed == {"7": 1000 * MIB, "8": 500 * MIB}


def test_a_job_that_rests_beside_a_busy_one_is_not_said_to_work(report, tmp_path):
    def sample(t):
        own = process(1, job="7", utilization_percent=40 if t < 200 else 0)
        return snapshot(t, [gpu(process_count=2)], [own, process(2, job="8", utilization_percent=50)])

    record(tmp_path, map(sample, range(601)))
    alone, among_all = (report(tmp_path, *choice, "--json")["per_job"][0] for choice in (["--job", "7"], ["--all"]))
    assert alone["working_seconds"] == among_all["working_seconds"] == 199


def test_time_between_two_runs_is_not_observed(report, tmp_path):
    for start in (0, 19):
        record(tmp_path, [snapshot(start + t, interval=5) for t in (0, 5)], Header.new("run", "7"))
    assert "observed for 10s" in report(tmp_path) and "leave out 14s" in report(tmp_path)


def test_text_from_a_recording_is_outside_text(report, tmp_path):
    path = save(
        tmp_path / "saved", [snapshot(0, [gpu(name="=\x1b[2J")], [process(command="\x1b]0;x\x07")], host="a\x9b")]
    )
    assert report(path).replace("\n", "").isprintable()
    assert ",'=" in report(path, "--csv")


def test_a_stray_file_in_the_folder_is_passed_over(report, two_jobs):
    (two_jobs / "notes.json").write_text("{}")
    text = report(two_jobs, "--last")
    assert "notes.json" not in text and "Job 8" in text


def test_the_recording_of_format_1_still_opens(report):
    """Never regenerate this fixture: it stands for what users have on disk."""
    found = report(FIXTURES / "format-1", "--patience", "3", "--json")
    (use,) = found["gpus"]
    assert (found["job"], use["index"], use["utilization_mean_percent"], use["memory_peak_bytes"]) == (
        "8054170",
        1,
        35,
        2683 * MIB,
    )
    assert use["energy_joules"] == pytest.approx(71 * use["observed_seconds"], abs=4) and use["observed_seconds"] > 9
    assert [(p["user"], p["command"]) for p in found["processes"]] == [("games", "python fit.py")]
    assert [finding["kind"] for finding in found["findings"]] == ["underused"]


@pytest.mark.parametrize("with_summary", [True, False])
def test_the_recording_with_ranks_and_an_ending_still_opens(report, tmp_path, with_summary):
    """Never regenerate this fixture either. `gputui run` wrote it on the stand-in driver."""
    for path in (FIXTURES / "format-1-with-ending").iterdir():
        if with_summary or path.suffix == ".gz":
            shutil.copy(path, tmp_path)
    found = report(tmp_path, "--json")
    assert (found["job"], found["ending"]) == (
        "8054170",
        {"exit_status": 1, "signal": None, "cause": "gpu_memory", "error": None, "rank": None, "log": None},
    )
    figures = [
        (use["utilization_mean_percent"], use["memory_peak_bytes"], use["observed_seconds"]) for use in found["gpus"]
    ]
    assert figures == [(93, 60_000 * MIB, 11.1), (71, 61_000 * MIB, 11.1)]
    assert [(use["rank"], use["gpu"], use["user"]) for use in found["processes"]] == [(0, 0, "games"), (1, 1, "games")]
    assert "gputui:" not in report(tmp_path)


def test_the_recording_with_progress_a_profile_and_an_error_still_opens(report):
    """Nor this one. Version 0.2.0 wrote it, around a real program on the stand-in driver."""
    text = " ".join(report(FIXTURES / "format-1-with-profile", "--patience", "3").split())
    for words in (
        "failed with exit status 1. First error: KeyError: 'labels'",
        "Job 8054170 (llm): working 25s (100%), at a mean utilization of 31% step 95 of 400 (23%), 4.0 steps/s",
        "tensor 41%, traffic 44%, DRAM 37%, FP32 5%, FP64 0%, PCIe 3%",
        "python3 train.py --hf-token ***",
        "100% asleep, in load_batch (train.py:5). That is from a profile of 6s (237 samples).",
    ):
        assert words in text


def test_the_demo_shows_an_ending(report):
    (ending,) = [job["ending"] for job in report("--demo", "--json")["jobs"] if job["ending"]]
    assert (ending["cause"], ending["error"].split()[0], ending["rank"]) == ("collective_timeout", "Watchdog", 0)
