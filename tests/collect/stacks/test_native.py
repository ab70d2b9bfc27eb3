"""Native stacks of real programs, which must go on as if nothing had happened."""

import ctypes.util
import platform
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gputui.collect.proc.files import read_text
from gputui.collect.proc.stat import read_stat
from gputui.collect.stacks import frames, tracer
from tests.collect.proc.programs import python
from tests.collect.stacks.test_stacks import needs_ptrace, short_pauses, stacks_of, switches
from tests.commands import eventually

__all__ = ["short_pauses"]
pytestmark = [needs_ptrace, pytest.mark.skipif(not ctypes.util.find_library("dw"), reason="needs elfutils")]
pauses = pytest.mark.skipif(platform.machine() != "x86_64", reason="nothing is paused on this machine")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def await_sleep_in(word, program):
    eventually(lambda: word in read_text(f"/proc/{program.pid}/wchan"))


def results_of(program):
    return dict(map(str.split, program.communicate("\n", timeout=20)[0].splitlines()))


def use_altered_tracer(old, new, folder, monkeypatch):
    source = Path(tracer.__file__).read_text()
    assert old in source
    (folder / "altered.py").write_text(source.replace(old, new))
    monkeypatch.setattr(tracer, "__file__", str(folder / "altered.py"))


@pytest.fixture
def fragile(spawn):
    """With the id of each call's thread, once all are in their calls."""
    program = spawn(sys.executable, "-S", Path(__file__).with_name("fragile.py"), **PIPES)
    threads = dict(map(str.split, iter(program.stdout.readline, "ready\n")))
    program.threads = {name: int(thread) for name, thread in threads.items()}
    for thread in program.threads.values():
        path = f"/proc/{program.pid}/task/{thread}/wchan"
        eventually(lambda path=path: (wait := read_text(path)) != "0" and "futex" not in wait)
    await_sleep_in("pipe", program)
    yield program
    if program.poll() is None:
        results_of(program)


def test_a_sleeping_program_is_read_and_sleeps_on(spawn):
    program = spawn()
    await_sleep_in("sleep", program)
    (stack,) = stacks_of(program, native=True)
    innermost = stack.threads[0].frames[0]
    assert (stack.kind, stack.moved, stack.hint) == ("native", False, None)
    assert "nanosleep" in innermost.function
    assert "libc" in innermost.file
    eventually(lambda: read_stat(program.pid).state == "sleeping")


@pauses
def test_a_spinning_function_is_named_as_in_its_source(spawn, tmp_path):
    source = 'void spin(void) __asm__("_ZN4c10d4waitEi"); void spin(void) { for (;;); } int main(void) { spin(); }'
    subprocess.run(["cc", "-x", "c", "-", "-o", tmp_path / "spin"], input=source, text=True, check=True)
    program = spawn(tmp_path / "spin")
    eventually(lambda: read_stat(program.pid).cpu_seconds > 0.05)
    (stack,) = stacks_of(program, native=True)
    assert [frame.function for frame in stack.threads[0].frames[:2]] == ["c10d::wait(int)", "main"]


def test_threads_in_calls_that_a_pause_would_break_are_not_even_woken(fragile):
    def wakings():
        return [switches(f"{fragile.pid}/task/{thread}") for thread in fragile.threads.values()]

    before = wakings()
    (stack,) = stacks_of(fragile, native=True)
    innermost = {thread.id: thread.frames[0].function for thread in stack.threads}
    assert "epoll_pwait" in innermost[fragile.threads["epoll_pwait"]]
    assert "sendmsg" in innermost[fragile.threads["sendmsg"]]
    assert wakings() == before
    assert len(fragile.threads) == 18
    assert results_of(fragile) == dict.fromkeys(fragile.threads, "ok")


@pauses
def test_a_call_that_is_entered_between_the_look_and_the_pause_is_restarted(fragile, monkeypatch):
    monkeypatch.setattr(tracer.Tracer, "_may_pause", lambda self, thread: True)
    stacks = tracer.Tracer(fragile.pid).trace(list(fragile.threads.values()))
    assert "epoll_" in stacks[fragile.threads["epoll_wait"]][0][0]
    assert results_of(fragile) == dict.fromkeys(fragile.threads, "ok")


def test_a_thread_whose_call_cannot_be_read_is_left_alone(spawn, monkeypatch):
    program = spawn()
    monkeypatch.setattr(tracer.Tracer, "_call_of", lambda self, thread: [])
    assert tracer.Tracer(program.pid).trace([program.pid]) == {program.pid: []}


def test_a_thread_that_was_just_seen_in_such_a_call_is_left_alone_while_it_runs(spawn, monkeypatch):
    program = spawn()
    looks = iter([["running"], ["232", *["0x0"] * 8]])
    monkeypatch.setattr(tracer.Tracer, "_call_of", lambda self, thread: next(looks, ["running"]))
    assert tracer.Tracer(program.pid).trace([program.pid]) == {program.pid: []}


def test_a_main_thread_that_was_left_alone_is_not_called_stuck(spawn, tmp_path, monkeypatch):
    use_altered_tracer("return True\n        if int(", "return False\n        if int(", tmp_path, monkeypatch)
    (stack,) = stacks_of(spawn("sh", "-c", "while :; do :; done"), native=True)
    assert (stack.threads[0].frames, stack.moved) == ((), None)
    assert stack.hint.startswith("Threads with no frames were running")


def test_a_long_write_is_not_cut_short(spawn):
    program = spawn(*python("import os, sys; sys.exit(os.write(1, b'x' * 999_999) != 999_999)"), **PIPES)
    await_sleep_in("pipe", program)
    (stack,) = stacks_of(program, native=True)
    assert "write" in stack.threads[0].frames[0].function
    assert (len(program.stdout.read()), program.wait()) == (999_999, 0)


def test_a_stopped_program_stays_stopped(spawn):
    program = spawn()
    await_sleep_in("sleep", program)
    program.send_signal(signal.SIGSTOP)
    await_sleep_in("signal", program)
    (stack,) = stacks_of(program, native=True)
    assert "nanosleep" in stack.threads[0].frames[0].function
    eventually(lambda: "T (stopped)" in read_text(f"/proc/{program.pid}/status"))


@pauses
def test_a_tracer_that_hangs_while_it_holds_a_thread_leaves_it_running(spawn, tmp_path, monkeypatch):
    use_altered_tracer("yield list(registers)", "time.sleep(60); yield", tmp_path, monkeypatch)
    monkeypatch.setattr(frames, "_TIMEOUT_SECONDS", 1)
    program = spawn()
    (stack,) = stacks_of(program, native=True)
    assert stack.hint == "The tracer did not finish in 1 s."
    eventually(lambda: read_stat(program.pid).state == "sleeping")


def test_a_missing_library_is_named(monkeypatch):
    load = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name: load(f"/nowhere/{name}"))
    with pytest.raises(SystemExit, match="package elfutils"):
        tracer.Unwinder(1)
