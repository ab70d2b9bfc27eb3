"""The children of multiprocessing, in real Python programs."""

import sys

import pytest
from msgspec.structs import replace

from gputui.collect.proc import launch
from gputui.collect.proc.stat import BLOCKED, read_stat
from gputui.collect.processes import ProcessReader
from tests.collect.proc.programs import read, sampled
from tests.commands import eventually

METHODS = ["spawn", "fork", "forkserver"]
TRAIN = """
import multiprocessing, os, pathlib, sys, time

def work(folder):
    pathlib.Path(folder, str(os.getpid())).touch()
    time.sleep(600)

if __name__ == "__main__":
    for _ in range(2):
        multiprocessing.get_context(sys.argv[1]).Process(target=work, args=[os.environ["READY"]]).start()
"""


@pytest.fixture
def pool(spawn, tmp_path_factory):
    """Starts the same command each time. Returns the parent, and the PIDs of its two workers."""
    script = tmp_path_factory.mktemp("code") / "train.py"
    script.write_text(TRAIN)

    def start(method, **env):
        folder = tmp_path_factory.mktemp("ready")
        parent = spawn(sys.executable, "-W", "ignore", script, method, env={"READY": str(folder), **env})
        eventually(lambda: len(list(folder.iterdir())) == 2)
        return parent, [int(path.name) for path in folder.iterdir()]

    return start


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_is_one_group_under_its_parents_script(pool, method):
    (parent, workers), (_, others) = pool(method), pool(method)
    rows = read(ProcessReader(), [parent.pid, *workers, *others])
    groups = [row.rank_group for row in rows]
    assert groups == [groups[0]] * 3 + [groups[3]] * 2
    assert len(set(groups) - {None}) == 2
    assert {(row.script, row.rank) for row in rows} == {("train.py", None)}
    assert [row.parent_command for row in rows[:2]] == [None, None if method == "fork" else rows[0].command]


def test_a_ranks_pool_belongs_to_the_ranks_launch(pool):
    parent, workers = pool("spawn", RANK="3", MASTER_ADDR="gpu01", MASTER_PORT="29500")
    rows = read(ProcessReader(), [parent.pid, *workers])
    assert {(row.rank_group, row.script) for row in rows} == {("master gpu01:29500", "train.py")}


@pytest.mark.parametrize("method", METHODS)
def test_workers_that_outlive_their_parent_are_orphans_of_its_script(pool, method):
    parent, workers = pool(method)
    reader = ProcessReader()
    before = sampled(workers, reader=reader)
    parent.kill()
    parent.wait()
    after = sampled(workers, lambda *rows: all(row.orphan for row in rows), reader)
    assert not before[0].orphan
    assert {(row.rank_group, row.script) for row in after} == {(before[0].rank_group, "train.py")}
    # One who comes later must not name them after whoever adopted them.
    assert {row.parent_command for row in read(ProcessReader(), workers)} == {None}


def test_a_parent_that_was_blocked_is_read_again(pool, monkeypatch):
    _, workers = pool("fork")
    reader = ProcessReader()
    with monkeypatch.context() as patch:
        patch.setattr(launch, "read_stat", lambda pid: replace(read_stat(pid), state=BLOCKED))
        assert [row.rank_group for row in read(reader, workers)] == [None, None]
    first, second = read(reader, workers)
    assert first.rank_group == second.rank_group is not None
