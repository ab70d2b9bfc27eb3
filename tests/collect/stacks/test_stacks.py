"""The real py-spy, on real programs."""

import pytest

from gputui.collect.details import DetailsReader
from gputui.collect.proc import ptrace
from gputui.collect.proc.files import read_text
from gputui.collect.stacks import frames
from gputui.collect.stacks import reader as stacks
from gputui.model import codec
from gputui.model.requests import Identity, ReadStacks
from tests.collect.proc.programs import as_nobody, needs_root, sampled
from tests.commands import ROOT, eventually

needs_ptrace = pytest.mark.skipif(bool(ptrace.scope()) and not ROOT, reason="this host refuses ptrace")
needs_py_spy = pytest.mark.skipif(not ptrace.py_spy(), reason="py-spy has no wheel for this machine")

DEADLOCK = """\
import threading, time
first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def prefetch():
    with second:
        both.wait(); first.acquire()
def step(password):
    with first:
        both.wait(); open("/proc/self/comm", "w").write("ready"); second.acquire()
threading.Thread(target=prefetch, name="loader\\x1b").start()
step("hunter" + "2")
"""
# Every line is reached once, so no two looks can see the same place.
ADVANCING = 'import time; open("/proc/self/comm", "w").write("ready")\n' + "time.sleep(0.05)\n" * 3000
SPINNING = 'open("/proc/self/comm", "w").write("ready")\nwhile True: pass'
LOPSIDED = """\
import time; open("/proc/self/comm", "w").write("ready")
while True:
    time.sleep(0.08)
    time.sleep(0.02)
"""
RECURSION = """\
import sys, time
sys.setrecursionlimit(9000)
def descend(depth):
    if depth: descend(depth - 1)
    open("/proc/self/comm", "w").write("ready"); time.sleep(600)
descend({})
"""


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(stacks, "_PAUSE_SECONDS", 0.3)
    monkeypatch.setattr(stacks, "_WATCH_SECONDS", 1)


def stacks_of(*programs, native=False):
    return DetailsReader().answer(ReadStacks(tuple(program.identity for program in programs), native)).stacks


def switches(pid):
    return read_text(f"/proc/{pid}/status").partition("voluntary_ctxt_switches")[2]


@needs_ptrace
@needs_py_spy
def test_a_deadlock_is_read_without_waking_it_or_reading_its_variables(script, tmp_path):
    program = script(DEADLOCK)
    eventually(lambda: all("futex" in (thread.kernel_wait or "") for thread in stacks.kernel_threads(program.pid)))
    assert sampled([program.pid])[0].stacks_readable
    before = switches(program.pid)
    (stack,) = stacks_of(program)
    main, loader = stack.threads
    assert (stack.kind, stack.moved, stack.hint) == ("python", False, None)
    assert [(frame.function, frame.line) for frame in main.frames] == [("step", 8), ("<module>", 10)]
    assert (main.id, main.state, main.frames[0].file) == (program.pid, "sleeping", str(tmp_path / "train.py"))
    assert (loader.name, loader.frames[0].function) == ("loader\ufffd", "prefetch")
    assert switches(program.pid) == before
    assert b"hunter2" not in codec.encode(stack)


@needs_ptrace
@needs_py_spy
def test_moving_means_another_line_and_not_just_cpu(script):
    seen = stacks_of(script(ADVANCING, "a.py"), script(SPINNING, "b.py"))
    assert [(stack.moved, stack.threads[0].frames[0].function) for stack in seen] == [
        (True, "<module>"),
        (False, "<module>"),
    ]


@needs_ptrace
@needs_py_spy
def test_a_loop_that_is_mostly_in_one_line_moves(script):
    (stack,) = stacks_of(script(LOPSIDED))
    assert stack.moved is True


@needs_ptrace
def test_other_programs_show_their_threads_and_the_command_for_more(spawn):
    asleep, busy = spawn(), spawn("sh", "-c", "while :; do :; done")
    eventually(lambda: "sleep" in read_text(f"/proc/{asleep.pid}/wchan"))
    first, second = stacks_of(asleep, busy)
    assert (first.kind, first.moved, first.threads[0].state) == ("kernel", False, "sleeping")
    assert "nanosleep" in first.threads[0].kernel_wait
    assert f"`gputui stacks --native --pid {asleep.pid}`" in first.hint
    assert (second.moved, second.threads[0].state) == (None, "running")
    assert not sampled([asleep.pid])[0].stacks_readable


@needs_ptrace
def test_a_missing_py_spy_is_named(script, monkeypatch):
    program = script(DEADLOCK)
    monkeypatch.setattr(ptrace, "py_spy", lambda: None)
    (stack,) = stacks_of(program)
    assert (stack.kind, len(stack.threads)) == ("kernel", 2)
    assert "pip install py-spy" in stack.hint


@needs_ptrace
@needs_py_spy
def test_a_runaway_recursion_is_not_blamed_on_a_missing_interpreter(script):
    deep, too_deep = stacks_of(script(RECURSION.format(4000), "a.py"), script(RECURSION.format(5000), "b.py"))
    assert [frame.function for frame in deep.threads[0].frames] == ["descend"] * 200
    assert "over 4,096 calls deep" in too_deep.hint
    assert "interpreter" not in too_deep.hint


@needs_root
def test_another_users_process_shows_its_threads(script):
    program = script(DEADLOCK)
    (stack,) = as_nobody(lambda: stacks_of(program))
    assert (stack.kind, len(stack.threads)) == ("kernel", 2)
    assert stack.hint.startswith(f"PID {program.pid} belongs to root.")


@pytest.mark.parametrize(
    ("scope", "advice"), [(1, "sysctl kernel.yama.ptrace_scope=0"), (3, "restarted"), (None, "SYS_PTRACE")]
)
def test_a_refusal_names_the_setting(spawn, monkeypatch, scope, advice):
    monkeypatch.setattr(ptrace, "is_allowed", lambda pid: False)
    monkeypatch.setattr(ptrace, "scope", lambda: scope)
    monkeypatch.setattr(frames, "uid_of", lambda pid: 1000)
    monkeypatch.setattr("os.getuid", lambda: 1000)
    (stack,) = stacks_of(spawn())
    assert advice in stack.hint


def test_another_process_of_the_same_pid_is_left_alone(spawn):
    pid, ticks = spawn().identity
    (stack,) = stacks.read_stacks(ReadStacks((Identity(pid, ticks - 1),), native=True))
    assert (stack.threads, stack.error) == ((), "it has ended, or is not visible from here")
