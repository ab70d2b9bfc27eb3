import gzip

import pytest

from gputui.recording.catalog import Catalog
from gputui.recording.format import Header
from gputui.recording.inputs import Inputs
from gputui.recording.selection import Selection
from gputui.recording.writer import Writer
from gputui.sources import replay
from tests.commands import eventually
from tests.timelines import START, record, snapshot


@pytest.fixture
def follow(monkeypatch):
    """Starts a replay, and gives the list that the seconds of its snapshots go into."""
    monkeypatch.setattr(replay, "_POLL_SECONDS", 0.02)
    sources = []

    def start(path):
        catalog, seen = Catalog(Inputs([path]), print), []
        sources.append(replay.Replay(catalog, catalog.parts(summarize=False), Selection()))
        sources[-1].start(lambda each: seen.append(each.time - START), lambda: None)
        return seen

    yield start
    for source in sources:
        source.stop()


def test_a_replay_follows_a_writer_into_its_next_file(follow, tmp_path):
    writer = Writer(tmp_path, Header.new("record"), False, print)
    writer.add(snapshot(0, interval=2000))
    seen = follow(tmp_path)
    for seconds in (2000, 4000, 6000):
        writer.add(snapshot(seconds, interval=2000))
        eventually(lambda seconds=seconds: seconds in seen)
    assert seen == [0, 2000, 4000, 6000]


@pytest.mark.parametrize("unpack", [bytes, gzip.decompress])
def test_a_replay_follows_a_file_that_another_recording_is_joined_to(follow, tmp_path, unpack):
    first, second = (record(tmp_path, [snapshot(t), snapshot(t + 1)])[0] for t in (0, 100))
    joined = tmp_path / "joined"
    joined.write_bytes(unpack(first.read_bytes()))
    seen = follow(joined)
    eventually(lambda: 1 in seen)
    with joined.open("ab") as file:
        file.write(unpack(second.read_bytes()))
    eventually(lambda: 101 in seen)
    assert seen == [0, 1, 100, 101]
