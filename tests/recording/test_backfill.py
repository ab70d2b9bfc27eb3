import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from gputui.recording import backfill
from gputui.recording.backfill import recent_snapshots
from gputui.recording.format import Header
from tests.timelines import START, gpu, process, record, snapshot, watched

NOW = 20_000


@pytest.fixture
def folder():
    return Path(os.environ["GPUTUI_DIR"])


def seconds(snapshots):
    return [each.time - START for each in snapshots]


def test_only_the_last_hour_of_this_host_before_the_first_live_sample(folder):
    for host in ("gpu01.example.org", "gpu010"):
        record(folder, [snapshot(t, host=host, interval=100) for t in range(0, NOW + 500, 100)])
    found = list(recent_snapshots([snapshot(NOW)]))
    assert seconds(found) == list(range(NOW - 3600, NOW + 1, 100))
    assert {each.host for each in found} == {"gpu01"}


def test_confined_runs_take_the_indices_of_the_live_view(folder):
    for real, job in [(3, "7"), (1, "8"), (9, "9")]:
        own = gpu(0, util=10 * real, uuid=gpu(real).uuid)
        samples = [snapshot(t, [own], [process(real, job=job)], interval=5) for t in range(NOW - 500, NOW - 400, 5)]
        record(folder, samples, Header.new("run", job))
    live = replace(snapshot(NOW, [gpu(index) for index in range(4)]), uid=77)
    last = list(recent_snapshots([live]))[-1]
    assert [(each.index, each.utilization_percent) for each in last.gpus] == [(1, 10), (3, 30)]
    assert sorted((each.pid, each.gpu) for each in last.processes) == [(1, 1), (3, 3)]
    assert (last.time, last.uid) == (START + NOW - 405, 77)
    assert {each.pid for found in recent_snapshots([live], "7") for each in found.processes} == {3}


def test_a_stall_keeps_its_start_across_what_is_not_written_yet(folder):
    def at(t, interval):
        util = 90 if t < NOW - 1000 else 0
        return snapshot(t, [gpu(util=util, power_watts=110 + 5 * util)], [process(utilization_percent=util, cpu_percent=util)], interval=interval)  # fmt: skip

    record(folder, [at(t, 5) for t in range(NOW - 2000, NOW - 25, 5)], Header.new("run", "7"))
    live = [at(NOW + t, 1) for t in range(3)]
    (finding,) = watched([*recent_snapshots(live[:1]), *live]).log.active()
    assert finding.kind == "stalled"
    assert finding.since == pytest.approx(START + NOW - 1000, abs=5)


def test_trouble_in_the_folder_is_no_error(folder):
    assert list(recent_snapshots([snapshot(NOW)])) == []
    (path,) = record(folder, [snapshot(t, interval=5) for t in range(NOW - 900, NOW - 800, 5)])
    path.with_name(path.name.replace("-0.", "-1.")).write_bytes(b"\x1f\x8b\x08 junk")
    path.with_name(path.name.replace("-0.", "-2.")).write_text('{"format":"gputui-recording","version":9}\n')
    os.mkfifo(path.with_name(path.name.replace("-0.", "-3.")))
    (folder / "gpu01_node_99999999T999999Z_abc-0.jsonl.gz").touch()
    assert len(list(recent_snapshots([snapshot(NOW)]))) == 20


def test_the_newest_files_are_read_when_there_is_too_much(folder, monkeypatch):
    for start in (NOW - 900, NOW - 600):
        (path,) = record(folder, [snapshot(start + t) for t in range(3)])
    monkeypatch.setattr(backfill, "_MOST_BYTES", path.stat().st_size + 50)
    assert seconds(recent_snapshots([snapshot(NOW)])) == [NOW - 600, NOW - 599, NOW - 598]
