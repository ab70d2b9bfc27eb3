"""The descendants of a process, counted once. Each figure is compared with the kernel's own totals."""

import os
import time

import psutil
import pytest

from gputui.collect.details import DetailsReader
from gputui.collect.proc.family import ProcessTree
from gputui.collect.proc.stat import read_stat
from gputui.collect.proc.workers import Workers
from tests.collect.proc.programs import as_nobody, descendants, details_of, needs_root, python, sampled
from tests.commands import eventually

SPIN = "sh -c 'while :; do :; done'"
# Until the child of a vfork ends or runs a program, its parent is in state D. This one waits to open a FIFO.
BLOCK = "import os, sys; os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)])"
BURN = "import time\nwhile time.process_time() < 0.3: pass"


def workers_of(pid, leave_out=()):
    tree = ProcessTree()
    tree.refresh()
    return Workers(read_stat(pid), tree.family_of(pid, leave_out))


def cpu_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def used_seconds(before, after):
    return after.fields(before)["worker_cpu_percent"] / 100 * (after.at - before.at)


def test_the_cpu_of_children_and_grandchildren_is_added_up(spawn):
    trainer = spawn("sh", "-c", f"{SPIN} & ({SPIN}; true) & sleep 600 & wait")
    pids = descendants(trainer, "sleep") + descendants(trainer, "sh", 3)  # until its exec, sleep is an sh too
    before, then = workers_of(trainer.pid), cpu_seconds(pids)
    time.sleep(0.7)
    after, now = workers_of(trainer.pid), cpu_seconds(pids)
    fields = after.fields(before)
    assert (fields["worker_count"], fields["workers_active"], fields["workers_blocked"]) == (4, 2, 0)
    assert used_seconds(before, after) == pytest.approx(now - then, rel=0.3, abs=0.1)
    assert before.fields(None)["worker_cpu_percent"] is None


def test_a_descendant_on_a_gpu_is_no_worker_and_keeps_its_own(spawn):
    first = spawn("sh", "-c", f'sleep 600 & bash -c "{SPIN} & sleep 600 & wait" & wait')
    descendants(first, "sleep", 2)
    second = descendants(first, "bash")[0]
    rows = sampled([first.pid, second], lambda _, other: other.worker_cpu_percent and other.worker_count == 2)
    assert (rows[0].worker_count, rows[0].cpu_percent) == (1, 0)
    assert rows[0].worker_cpu_percent < 2


def test_workers_that_came_and_went_between_two_readings_count(spawn, tmp_path):
    os.mkfifo(tmp_path / "go")
    trainer = spawn("sh", "-c", 'read line < go; "$@"; "$@"; exec sleep 600', "sh", *python(BURN), cwd=tmp_path)
    before = workers_of(trainer.pid)
    (tmp_path / "go").write_text("\n")
    eventually(lambda: read_stat(trainer.pid).name == "sleep")
    assert used_seconds(before, workers_of(trainer.pid)) == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize("on_a_gpu", [False, True])
def test_the_past_of_a_child_that_ends_is_not_counted_again(spawn, on_a_gpu):
    code = f"{BURN}\nopen('/proc/self/comm', 'w').write('rested'); time.sleep(600)"
    trainer = spawn("sh", "-c", '"$@"; exec sleep 600', "sh", *python(code))
    (child,) = descendants(trainer, "rested")
    before = workers_of(trainer.pid, [child] if on_a_gpu else [])
    os.kill(child, 9)
    eventually(lambda: read_stat(trainer.pid).name == "sleep")
    time.sleep(0.05)
    assert used_seconds(before, workers_of(trainer.pid)) < 0.05


def test_a_blocked_worker_is_counted(spawn, tmp_path):
    os.mkfifo(tmp_path / "never")
    trainer = spawn("sh", "-c", '"$@" & sleep 600 & wait', "sh", *python(BLOCK, tmp_path / "never"))
    (row,) = sampled([trainer.pid], lambda row: row.workers_blocked == 1 and row.workers_active == 1)
    assert row.worker_count == 3  # with the child of the vfork


def test_what_workers_read_and_write_is_theirs_in_the_row_and_in_the_tree(spawn, tmp_path):
    code = """
import os, time
open("go").read()
with open("shard", "wb") as file:
    file.write(os.urandom(3_000_000)); file.flush(); os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
open("shard", "rb").read(1_000_000)
open("/proc/self/comm", "w").write("done"); time.sleep(600)
"""
    os.mkfifo(tmp_path / "go")
    trainer = spawn("sh", "-c", '"$@"; true', "sh", *python(code), cwd=tmp_path)
    with open(tmp_path / "go", "w"):
        (worker,) = psutil.Process(trainer.pid).children()
        inspector = DetailsReader()
        details_of(trainer.pid, inspector)
        before, then = workers_of(trainer.pid), worker.io_counters()
        time.sleep(0.05)
    descendants(trainer, "done")
    after, now = workers_of(trainer.pid), worker.io_counters()
    if now.write_bytes == then.write_bytes:
        pytest.skip("the temporary folder is not on a disk")
    fields, seconds = after.fields(before), after.at - before.at
    assert fields["worker_read_bytes_per_second"] == pytest.approx((now.read_bytes - then.read_bytes) / seconds, 0.02)
    assert fields["worker_written_bytes_per_second"] == pytest.approx(
        (now.write_bytes - then.write_bytes) / seconds, 0.02
    )
    details = details_of(trainer.pid, inspector)
    assert (details.written_bytes_per_second, details.usage[worker.pid].state) == (0, "sleeping")
    assert details.usage[worker.pid].written_bytes_per_second > 0


@needs_root
def test_another_users_workers_have_cpu_and_unknown_traffic(spawn):
    trainer = spawn("sh", "-c", f"{SPIN} & wait")
    descendants(trainer, "sh")
    (row,) = as_nobody(lambda: sampled([trainer.pid], lambda row: row.worker_cpu_percent))
    assert (row.worker_count, row.worker_read_bytes_per_second, row.log_age_seconds) == (1, None, None)
