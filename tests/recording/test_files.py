import gzip
import json
import os
import random
import time
import zlib

import pytest

from gputui.base.errors import Failure
from gputui.model import codec
from gputui.recording import retention
from gputui.recording.format import Header, summary_path
from gputui.recording.reader import Reader
from gputui.recording.writer import Writer
from tests.commands import gputui
from tests.timelines import START, gpu, open_parts, record, save, snapshot

SAMPLES = [snapshot(5 * n, [gpu(util=n)], interval=5) for n in range(22)]


def read(path):
    warnings = []
    return list(Reader(path, warnings.append).read()), warnings


def member_ends(data):
    """The offset after each gzip member, with the number of samples up to there."""
    ends, rest, lines = {}, data, -1
    while rest:
        inflater = zlib.decompressobj(31)
        lines += inflater.decompress(rest).count(b"\n")
        rest = inflater.unused_data
        ends[len(data) - len(rest)] = lines
    return ends


def test_a_file_cut_anywhere_gives_every_whole_batch(tmp_path):
    (path,) = record(tmp_path, SAMPLES)
    data = path.read_bytes()
    ends = member_ends(data)
    near_an_end = {end + step for end in ends for step in range(-12, 13)}  # trailers and headers of members
    for size in sorted({*range(2, len(data), 11), *near_an_end} & {*range(2, len(data) + 1)}):
        path.write_bytes(data[:size])
        samples, warnings = read(path)
        assert samples == SAMPLES[: max([0, *(count for end, count in ends.items() if end <= size)])]
        assert (size in ends) != any(path.name in warning for warning in warnings)


def test_damage_never_yields_a_wrong_sample(tmp_path):
    (path,) = record(tmp_path, SAMPLES)
    data, chance = path.read_bytes(), random.Random(1)
    ends = member_ends(data)
    for place in chance.sample(range(min(ends), len(data)), 200):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        samples, warnings = read(path)
        assert samples == SAMPLES[: len(samples)]
        assert len(samples) >= max(count for end, count in ends.items() if end <= place)
        assert warnings or samples == SAMPLES


@pytest.mark.parametrize("interval", [1, 5, 20, 60])
def test_a_kill_loses_at_most_30_seconds(tmp_path, interval):
    writer = Writer(tmp_path, Header.new("record"), False, print)
    for seconds in range(0, 130, interval):
        writer.add(snapshot(seconds, interval=interval))
        saved = read(next(tmp_path.glob("*.gz")))[0]
        assert (START + seconds + interval) - (saved[-1].time + interval) <= 30


@pytest.mark.parametrize("name", ["growing.jsonl", "growing.gz"])
def test_a_growing_file_is_followed_without_repeats(tmp_path, name):
    whole = (record(tmp_path, SAMPLES)[0] if name.endswith("gz") else save(tmp_path / "all", SAMPLES)).read_bytes()
    path, seen = tmp_path / name, []
    reader = Reader(path, lambda _: None)
    for size in [*range(whole.find(b"\n") + 1, len(whole), 97), len(whole)]:
        path.write_bytes(whole[:size])
        seen += reader.read()
    assert list(dict.fromkeys(seen)) == SAMPLES and len(seen) <= len(SAMPLES) + 1


@pytest.mark.parametrize(
    "change",
    [gzip.compress, lambda d: d.replace(b"\n", b"\r\n"), lambda d: b"\xef\xbb\xbf" + d, bytes.rstrip,
     lambda d: b"nohup: ignoring input\n" + d.replace(b"\n", b"\n\n"), lambda d: d.replace(b'"host"', b'"new":[1],"host"')],
)  # fmt: skip
def test_saved_output_as_people_save_it(tmp_path, change):
    path = save(tmp_path / "out", SAMPLES)
    path.write_bytes(change(path.read_bytes()))
    assert read(path) == (SAMPLES, [])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "it is empty"), (b"a,b\n1,2\n", "not a gputui recording"), (bytes(range(256)) * 99, "not a gputui recording"),
        (b"[" * 100_000, "not a gputui recording"), (b'{"format":"gputui-recording","version":2}\n', "version 2 is newer"),
        (b'{"version":3,"gpus":"anything"}\n', "version 3 is newer"), (None, "limit of 16 MiB"),
    ],
    ids=range(7),
)  # fmt: skip
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"])
def test_refusals(tmp_path, data, reason, pack):
    path = tmp_path / "x"
    path.write_bytes(pack(b"x" * (codec.MAX_LINE_BYTES + 10) if data is None else data))
    with pytest.raises(Failure, match=reason if data != b"" else "not a gputui recording"):
        read(path)


def test_files_rotate_hourly_are_private_and_have_true_summaries(tmp_path):
    files = record(tmp_path / "new", [snapshot(t, interval=60) for t in range(0, 7300, 60)])
    assert len(files) == 3 and {
        p.stat().st_mode & 0o077 for p in [tmp_path / "new", *(tmp_path / "new").iterdir()]
    } == {0}
    stored = open_parts(tmp_path / "new", print)
    summary_path(files[0]).unlink()
    summary_path(files[1]).write_text("{")
    assert [p.summary.entries for p in open_parts(tmp_path / "new", print)] == [p.summary.entries for p in stored]


def test_after_a_failed_write_a_new_file_begins(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    warnings = []
    writer = Writer(tmp_path, Header.new("record"), False, warnings.append)
    writer.add(SAMPLES[0])
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", full)
        for sample in SAMPLES[1:15]:
            writer.add(sample)
    writer.add(SAMPLES[15])
    writer.close()
    assert len(warnings) == 1 and read(max(tmp_path.glob("*.gz")))[0] == [SAMPLES[15]]


def test_retention_deletes_only_its_own_closed_old_files(tmp_path):
    (old,), (fresh,), (still_open,) = (record(tmp_path, SAMPLES) for _ in range(3))
    summary_path(still_open).unlink()
    others = [*record(tmp_path, SAMPLES, Header.new("run")), *record(tmp_path, [snapshot(0, host="gpu02")])]
    others.append(save(tmp_path / "gpu01_node_mine.jsonl.gz", SAMPLES))
    others.append(old.with_name(old.name.replace(".jsonl", "-KEEP.jsonl")))
    others[-1].write_bytes(old.read_bytes())
    for path in [old, still_open, *others]:
        os.utime(path, (0, time.time() - (600 if path == still_open else 99_999)))
    retention.expire(tmp_path, "gpu01", 60, lambda _: None)
    assert set(tmp_path.glob("*.gz")) == {fresh, still_open, *others} and not summary_path(old).exists()


def test_record_deletes_only_when_asked_and_says_so(tmp_path):
    def record_demo(*options):
        return gputui("record", "--demo", "--for", 0.5, "--dir", tmp_path, *options, env={**os.environ, "TZ": "UTC"})

    record_demo()
    (old,) = tmp_path.glob("*.gz")
    host = old.name.partition("_")[0]
    os.utime(old, (0, 86400))
    assert (record_demo().stderr, old.exists()) == ("", True)
    said = f"gputui: --keep: deleted 1 file of {host} from {tmp_path}, written up to 1970-01-02 00:00:00.\n"
    assert (record_demo("--keep", "30d").stderr, old.exists()) == (said, False)


@pytest.mark.parametrize("interval", [0.5, 5])
def test_a_writer_that_is_killed_loses_at_most_a_quarter_or_thirty_seconds(tmp_path, interval):
    writer = Writer(tmp_path, Header.new("run"), False, pytest.fail)
    for number in range(round(200 / interval)):
        seconds = number * interval
        writer.add(snapshot(seconds, interval=interval))
        if seconds % 5 == 0:
            (path,) = tmp_path.glob("*.gz")
            lost = START + seconds - read(path)[0][-1].time
            assert lost <= min(seconds / 4, 30)
    assert len(member_ends(path.read_bytes())) < 30


def test_the_first_line_states_the_format(tmp_path):
    with gzip.open(record(tmp_path, SAMPLES)[0]) as file:
        header = json.loads(file.readline())
    assert (header["format"], header["version"]) == ("gputui-recording", 1)
