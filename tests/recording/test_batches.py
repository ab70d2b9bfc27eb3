import gzip
import os
import pickle
import random

import pytest
from msgspec.structs import replace

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.gpu import Instance
from gputui.model.progress import Progress
from gputui.recording import batches
from gputui.recording.format import Header
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection
from gputui.recording.writer import Writer
from tests.benchmarks.synthetic import counting_steps, snapshots
from tests.commands import gputui
from tests.timelines import gpu, open_parts, process, record, snapshot


def varied(seed):
    """GPUs and processes come and go, and each field is now known and now not."""
    pick = random.Random(seed).choice
    for second in range(400):
        gpus = []
        for index in range(pick([0, 1, 1, 3])):
            slices = pick([(), (Instance(0, utilization_percent=second % 100),)])
            gpus.append(gpu(index, pick([None, 0, 90]), instances=slices, power_watts=pick([None, 70.5, 600])))
        progress = pick([None, Progress(second)])
        processes = [process(pick([1, 2]), each.index, job=pick([None, "7"]), progress=progress) for each in gpus]
        yield snapshot(second, gpus, processes[: pick([0, 3])])


@pytest.mark.parametrize(
    "samples",
    [
        *(list(varied(seed)) for seed in range(3)),
        [snapshot(0)],
        [snapshot(second) for second in range(900)],
        [snapshot(second, processes=[]) for second in range(5)],
        [snapshot(second, [], error="no driver") for second in range(5)],
    ],
)
def test_what_crosses_to_the_other_process_arrives_unchanged(tmp_path, monkeypatch, samples):
    monkeypatch.setattr(batches, "_WORTH_A_PROCESS_BYTES", 0)
    crossed = []

    def through_pickle(items):
        for item in items:
            crossed.append(item)
            yield pickle.loads(pickle.dumps(item))

    monkeypatch.setattr(batches, "in_a_second_process", through_pickle)
    record(tmp_path, samples)
    parts = open_parts(tmp_path, print)
    shares = []
    read = list(batches.BatchReader(Selection(), print, shares.append).read(parts))
    assert crossed
    assert codec.encode(read) == codec.encode(list(Merger(Selection(), print).read(parts))) == codec.encode(samples)
    assert shares == sorted(shares) and shares[-1] == 1


@pytest.fixture
def long_run(tmp_path):
    """Large enough to be read by a second process. Its command failed."""
    writer = Writer(tmp_path, Header.new("run", "15"), False, print)
    for sample in counting_steps(snapshots(8, 1, 5, 5000, job="15")):
        writer.add(sample)
    writer.end(Ending(exit_status=3), Progress(10_050, 200_000))
    writer.close()
    files = sorted(tmp_path.glob("*.gz"))
    assert sum(path.stat().st_size for path in files) > batches._WORTH_A_PROCESS_BYTES * 1.1
    return files


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def test_a_long_report_is_the_same_on_one_core_as_on_two(long_run):
    folder = long_run[0].parent
    long_run[0].write_bytes(long_run[0].read_bytes()[:-100])
    on_two, on_one = (gputui("report", folder, "--all", preexec_fn=limit) for limit in (None, on_one_core))
    assert (on_two.returncode, on_two.stdout, on_two.stderr) == (0, on_one.stdout, on_one.stderr)
    assert on_two.stderr.count("is cut short") == 1
    assert "status 3" in on_two.stdout
    assert "10,050" in on_two.stdout


def test_a_refusal_late_in_a_long_recording_is_told_with_the_warnings_before_it(long_run):
    newer = replace(snapshot(6000), version=99)
    with long_run[-1].open("ab") as file:
        file.write(gzip.compress(b'{"version":1,"time":7}\n' + codec.encode(newer)))
    done = gputui("report", long_run[0].parent, "--all")
    assert (done.returncode, done.stdout) == (1, "")
    warning, refusal = done.stderr.splitlines()
    assert "lines that are not samples" in warning
    assert "format version 99 is newer" in refusal
