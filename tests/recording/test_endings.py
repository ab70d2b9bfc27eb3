import csv
import gzip

import pytest
from msgspec.structs import asdict

from gputui.model.ending import Ending
from gputui.recording.format import Header, summary_path
from gputui.recording.writer import Writer
from tests.timelines import process, snapshot

FINE, FAILED, NO_MEMORY = Ending(0), Ending(1), Ending(1, None, "gpu_memory", "=CUDA out of memory", 3, "/job.out")


def run(folder, job, start, end, *endings):
    writer = Writer(folder, Header.new("run", job, "python train.py"), False, print)
    for seconds in range(start, end + 1, 50):
        writer.add(snapshot(seconds, processes=[process(job=job)], interval=50))
    for ending in endings:
        writer.end(ending)
    return writer.close()


def as_json(ending):
    return ending and asdict(ending)


def listed_ending(report, path, job="7"):
    return next(each["ending"] for each in report(path, "--json")["jobs"] if each["job"] == job)


@pytest.mark.parametrize(
    ("runs", "ending"),
    [
        ([(0, 100)], None),
        ([(0, 8000, NO_MEMORY)], NO_MEMORY),
        ([(0, 100, Ending(cause="time_limit"), FINE)], FINE),
        ([(0, 100, NO_MEMORY), (200, 300, FINE)], FINE),
        ([(0, 100, FINE), (200, 300)], None),
        ([(0, 100, NO_MEMORY), (1, 8000, FAILED), (2, 8000, FINE)], NO_MEMORY),
        ([(0, 100, FINE), (1, 300)], None),
        ([(0, 100, FAILED), (1, 300)], FAILED),
    ],
    ids=[
        "running",
        "hours",
        "replaced",
        "retried",
        "next step running",
        "tasks",
        "one task running",
        "one task failed",
    ],
)
def test_how_a_job_ended(report, tmp_path, runs, ending):
    run(tmp_path, "8", 9000, 9100, Ending(signal=9))
    for each in runs:
        run(tmp_path, "7", *each)
    assert listed_ending(report, tmp_path) == as_json(ending)
    assert report(tmp_path, "--job", "7", "--json")["ending"] == as_json(ending)


def test_a_run_that_died_before_it_reached_a_gpu_still_tells_its_error(report, tmp_path):
    writer = Writer(tmp_path, Header.new("run", "run-3fa9c1", "python train.py"), False, print)
    writer.add(snapshot(0, gpus=[], processes=[]))
    writer.end(Ending(1, error="KeyError: 'lr'"))
    writer.close()
    told = "run-3fa9c1 used no GPU. The command failed with exit status 1. First error: KeyError: 'lr'"
    assert told in report(tmp_path, "--last", status=1)


def test_a_report_has_no_ending_that_lies_outside_it(report, tmp_path):
    run(tmp_path, "7", 0, 1000, NO_MEMORY)
    run(tmp_path, "8", 2000, 2100, FINE)
    assert report(tmp_path, "--job", "7", "--until", "2026-01-31 00:10", "--json")["ending"] is None
    assert report(tmp_path, "--all", "--json")["ending"] is None


@pytest.mark.parametrize("unpack", [bytes, gzip.decompress])
def test_endings_survive_without_summaries_and_in_joined_files(report, tmp_path, unpack):
    files = [run(tmp_path, "7", 0, 100, NO_MEMORY), run(tmp_path, "8", 0, 100, FINE)]
    summary_path(files[0]).unlink()
    joined = tmp_path / "joined"
    joined.write_bytes(unpack(files[0].read_bytes() + files[1].read_bytes()))
    assert listed_ending(report, tmp_path) == listed_ending(report, joined) == as_json(NO_MEMORY)
    assert listed_ending(report, joined, "8") == as_json(FINE)


def test_the_list_shows_endings_and_the_room_that_it_takes(report, tmp_path):
    run(tmp_path, "7", 0, 100, NO_MEMORY)
    run(tmp_path, "8", 200, 300, Ending(signal=9))
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    text = report(tmp_path)
    assert ["SIGKILL" in text.splitlines()[1], "GPU memory" in text.splitlines()[2]] == [True, True]
    assert f"the folder takes {size / 1024:.0f}K" in text
    assert report(tmp_path, "--json")["folder_bytes"] == size
    assert [row[-7:] for row in csv.reader(report(tmp_path, "--csv").splitlines())] == [
        ["command", "exit_status", "signal", "cause", "error", "rank", "log"],
        ["python train.py", "", "9", "", "", "", ""],
        ["python train.py", "1", "", "gpu_memory", "'=CUDA out of memory", "3", "/job.out"],
    ]
