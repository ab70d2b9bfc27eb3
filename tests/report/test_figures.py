import csv

from gputui.model.gpu import Gpu
from tests.reports import figures
from tests.timelines import gpu, record, save, snapshot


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


def test_a_shared_gpu_is_mentioned(report, two_jobs):
    assert "shared with other processes for 20m" in report(two_jobs, "--job", "7")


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


def test_the_demo(report):
    assert "stalled" in report("--demo", "--job", "8054102")
