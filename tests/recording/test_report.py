import csv
import json
from pathlib import Path

import pytest

from gputui.base.units import GIB, MIB
from gputui.cli.main import run
from gputui.model.gpu import Gpu, Instance
from gputui.recording.format import Header
from tests.timelines import gpu, process, record, save, snapshot

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def report(capfd):
    def call(*arguments, status=0):
        assert run(["report", *map(str, arguments)]) == status
        out, err = capfd.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def figures(use):
    return [use[key] for key in ("observed_seconds", "utilization_mean_percent", "idle_seconds", "energy_joules")]


def test_uneven_intervals_and_a_gap(report, tmp_path):
    timeline = [(0, 50, 100), (10, 100, 300), (12, 0, 50), (20, 0, 50), (1000, 7, 999), (1020, 40, 200)]
    samples = [
        snapshot(t, [gpu(util=u, power_watts=w, memory_used_bytes=2**34 + u)], interval=10) for t, u, w in timeline
    ]
    found = report(save(tmp_path / "saved.jsonl.gz", samples), "--json")
    (use,) = found["gpus"]
    assert figures(use) == [40, (10 * 100 + 20 * 40) / 40, 10, 3000 + 500 + 4000]
    assert (use["utilization_peak_percent"], use["memory_peak_bytes"]) == (100, 2**34 + 100)
    assert (found["start"], found["end"]) == ("2026-01-31T00:00:00.000Z", "2026-01-31T00:17:00.000Z")


def test_unknown_stays_unknown(report, tmp_path):
    record(tmp_path, [snapshot(t, [gpu(util=None, power_watts=None)]) for t in range(5)])
    assert figures(report(tmp_path, "--json")["gpus"][0]) == [4, None, None, None]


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


@pytest.fixture
def two_jobs(tmp_path):
    def at(t):
        processes = [
            process(1, 0),
            *[process(2, 0, job="8", user="mail", command="=evil")] * (t > 1800),
            process(3, 1, job="8", user="mail"),
        ]
        gpus = [
            gpu(0, util=20 if t <= 600 else 80, process_count=len(processes) - 1),
            gpu(1, util=30, memory_used_bytes=2 * GIB),
        ]
        return snapshot(t, gpus, processes[t > 3000 :], interval=10)

    record(tmp_path, map(at, range(0, 3610, 10)))
    return tmp_path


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


def test_a_shared_gpu_and_advice_are_mentioned(report, two_jobs):
    assert "shared with other processes for 20m" in report(two_jobs, "--job", "7")
    assert "ask for a 1g.5gb MIG slice" in report(two_jobs, "--job", "8", "-i", "1")


def test_advice_leaves_out_what_others_held(report, tmp_path):
    both = [process(1, gpu_memory_bytes=2 * GIB), process(2, job="8")]
    record(tmp_path, [snapshot(t, [gpu(util=30, process_count=2)], both) for t in range(99)])
    assert "Its own memory peaked at 2.0G" in report(tmp_path, "--job", "7", "--json")["advice"][0]


def test_time_between_two_runs_is_not_observed(report, tmp_path):
    for start in (0, 19):
        record(tmp_path, [snapshot(start + t, interval=5) for t in (0, 5)], Header.new("run", "7"))
    assert "observed for 10s" in report(tmp_path) and "leave out 14s" in report(tmp_path)


def test_advice_for_a_mig_slice_and_for_video(report, tmp_path):
    split = gpu(util=None, memory_used_bytes=None, instances=(Instance(0, memory_total_bytes=40 * GIB),))
    on_slice = [process(instance=0, gpu_memory_bytes=3 * GIB)]
    mig = save(tmp_path / "mig", [snapshot(t, [split], on_slice) for t in range(99)])
    assert "3.0G of 40.0G: ask for a 1g.5gb" in report(mig, "--json")["advice"][0]
    video = save(tmp_path / "video", [snapshot(t, [gpu(util=0, encoder_percent=80)]) for t in range(99)])
    assert "did any work" not in report(video)


def test_a_gpu_that_was_slow_to_wake_is_listed_once(report, tmp_path):
    path = save(tmp_path / "saved", [snapshot(0, [Gpu(0, stale_seconds=0.4)]), snapshot(1), snapshot(2)])
    assert [use["uuid"] for use in report(path, "--json")["gpus"]] == ["GPU-00000000"]


def test_every(report, two_jobs):
    rows = list(
        csv.DictReader(
            report(two_jobs, "--every", "10m", "-i", "0", "--until", "2026-01-31 00:20", "--csv").splitlines()
        )
    )
    assert [(row["start"][11:16], row["utilization_mean_percent"]) for row in rows] == [
        ("00:00", "20.0"),
        ("00:10", "80.0"),
    ]


def test_text_from_a_recording_is_outside_text(report, tmp_path):
    path = save(
        tmp_path / "saved", [snapshot(0, [gpu(name="=\x1b[2J")], [process(command="\x1b]0;x\x07")], host="a\x9b")]
    )
    assert report(path).replace("\n", "").isprintable()
    assert ",'=" in report(path, "--csv")


def test_a_stray_file_in_the_folder_is_only_a_warning(report, two_jobs):
    (two_jobs / "notes.json").write_text("{}")
    text = report(two_jobs, "--last")
    assert "notes.json is not a gputui recording" in text and "Job 8" in text


def test_the_demo(report):
    assert "stalled" in report("--demo", "--job", "8054102")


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
