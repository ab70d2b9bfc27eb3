"""What each tick reads of a process, and what that costs."""

import os
import signal
import time

import psutil
import pytest

from gputui.collect import processes
from gputui.collect.proc import family
from gputui.collect.proc.stat import read_stat
from gputui.collect.processes import ProcessReader
from gputui.model.requests import SendSignal
from gputui.sources.local import send_signal
from tests.collect.proc.programs import descendants, python, read, sampled
from tests.commands import eventually

KERNEL = ("-m", "ipykernel_launcher", "-f", "kernel-1234.json")


def test_the_figures_agree_with_psutil(spawn):
    program = spawn(*python("held = b'x' * 50_000_000\nwhile True: pass"))
    truth = psutil.Process(program.pid)
    eventually(lambda: truth.memory_info().rss > 50_000_000)
    reader = ProcessReader()
    (first,) = read(reader, [program.pid])
    truth.cpu_percent()
    time.sleep(1)
    cpu_percent = truth.cpu_percent()
    (row,) = read(reader, [program.pid])
    assert first.cpu_percent is None
    assert row.cpu_percent == pytest.approx(cpu_percent, abs=15)
    assert row.host_memory_bytes == pytest.approx(truth.memory_info().rss, rel=0.1)
    assert row.running_seconds == pytest.approx(time.time() - truth.create_time(), abs=2.5)
    assert (row.uid, row.user, row.state) == (os.getuid(), truth.username(), "running")


def test_a_zombie_and_then_a_vanished_process_keep_their_rows(spawn):
    child = spawn()
    identity = child.identity
    child.kill()
    eventually(lambda: read_stat(child.pid).state == "zombie")
    reader = ProcessReader()
    assert read(reader, [child.pid])[0].command == "[sleep]"
    child.wait()
    (gone,) = read(reader, [child.pid])
    assert (gone.start_ticks, gone.uid, gone.state) == (identity.start_ticks, os.getuid(), None)
    assert gone.error == "it has just ended"


def test_a_program_that_takes_the_place_of_another_is_read_anew(spawn, tmp_path):
    os.mkfifo(tmp_path / "go")
    program = spawn("sh", "-c", "read line < go; exec sleep 500", cwd=tmp_path)
    reader = ProcessReader()
    sampled([program.pid], lambda row: row.command.startswith("sh -c"), reader)
    (tmp_path / "go").write_text("\n")
    sampled([program.pid], lambda row: row.command == "sleep 500", reader)


def test_a_hosts_pid_is_not_taken_for_the_local_process_of_that_number():
    assert ProcessReader(foreign_pids=True).read([os.getpid()], 5)[os.getpid()].keys() == {"error"}


def test_where_many_processes_run_they_take_turns_and_all_keep_their_cpu(spawn, monkeypatch):
    pids = [spawn("sh", "-c", "while :; do sleep 0.02; done").pid for _ in range(6)]
    reads = []
    monkeypatch.setattr(processes, "_STATS_A_SECOND", 2)
    monkeypatch.setattr(processes, "read_stat", lambda pid: reads.append(pid) or read_stat(pid))
    reader = ProcessReader()
    read(reader, pids)
    reads.clear()
    while set(reads) != set(pids):
        before, counted_at = len(reads), reader.counted_at
        time.sleep(0.1)
        rows = read(reader, pids)
        assert len(reads) - before <= 2 * max(reader.counted_at - counted_at, 1)
        assert None not in [row.cpu_percent for row in rows]
        assert len(reads) < 60


def test_new_workers_are_found_without_listing_all_processes_again(spawn, monkeypatch, tmp_path):
    listings = []
    numbers_in = family.numbers_in
    monkeypatch.setattr(family, "numbers_in", lambda folder: listings.append(folder) or numbers_in(folder))
    monkeypatch.setattr(family, "_MOST_PROBES", 30_000)
    monkeypatch.setattr(family, "_newest_pid", lambda newest=family._newest_pid: seen.append(newest()) or seen[-1])
    seen = []
    os.mkfifo(tmp_path / "go")
    program = spawn("sh", "-c", "read line < go; sleep 600 & sleep 600 & wait", cwd=tmp_path)
    reader = ProcessReader()
    sampled([program.pid], lambda row: row.worker_count == 0, reader)
    (tmp_path / "go").write_text("\n")
    sampled([program.pid], lambda row: row.worker_count == 2, reader)
    pids_wrapped_around = seen != sorted(seen)
    assert len(listings) == 1 + pids_wrapped_around


def test_a_kernel_has_its_notebooks_name_and_what_a_cell_starts_has_not(spawn):
    session = {"JPY_SESSION_NAME": "/home/ada/thesis/fit \x1b[2J.ipynb"}
    kernel = spawn(*python("import subprocess; subprocess.run(['sleep', '600'])", *KERNEL), env=session)
    rows = read(ProcessReader(), [kernel.pid, *descendants(kernel, "sleep")])
    assert [row.notebook for row in rows] == ["fit \ufffd[2J.ipynb", None]
    assert rows[0].title.startswith("fit \ufffd[2J.ipynb (python")


@pytest.mark.parametrize("pidfd", [True, False])
def test_a_signal_reaches_only_the_process_that_was_named(spawn, monkeypatch, pidfd):
    if not pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    child = spawn()
    pid, ticks = child.identity
    assert send_signal(SendSignal(pid, ticks - 1, "KILL")) == "it has ended"
    assert "identity" in send_signal(SendSignal(pid, None, "KILL"))
    assert send_signal(SendSignal(pid, ticks, "USR1")) is None
    assert child.wait() == -signal.SIGUSR1
