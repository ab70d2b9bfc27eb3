"""Runs the tools that read a process's frames: py-spy for Python, and tracer.py for native code."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from itertools import starmap
from typing import Optional

import msgspec
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.proc import ptrace
from gputui.collect.proc.files import read_text, uid_of, user_name
from gputui.collect.stacks import tracer
from gputui.model.stacks import NAMELESS, StackFrame, Thread

GONE = "it has ended, or is not visible from here"
_TIMEOUT_SECONDS = 10
_ATTEMPTS = 3  # a process that is not paused can change its stack in the middle of a read
_LONGEST_NAME = 300
_PY_SPY_LOST_ITS_WAY = b"Failed to find a python interpreter"  # it says so of a deep stack too

Threads = tuple[Thread, ...]


class NoFrames(Exception):
    """Its text says why, and what would give them."""


class _SpyFrame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _SpyThread(msgspec.Struct):
    frames: list[_SpyFrame]
    os_thread_id: Optional[int] = None
    thread_name: Optional[str] = None


def spy_for(pid: int) -> str:
    """The path of py-spy, if it can read that process."""
    _check_permission(pid)
    if not ptrace.is_python(pid) and not ptrace.embeds_python(pid):
        advice = f"`gputui stacks --native --pid {pid}` pauses it briefly to read its stacks."
        raise NoFrames(f"PID {pid} is not a Python program. {advice}")
    py_spy = ptrace.py_spy()
    if py_spy is None:
        raise NoFrames(
            "Python's stacks need py-spy, which is not installed on that host: `pip install py-spy`."
        )
    return py_spy


def python_threads(pid: int, seen_by_kernel: Threads) -> Threads:
    """The main thread first. The process is never paused, and its variables are never read."""
    py_spy = spy_for(pid)
    for _ in range(_ATTEMPTS):
        done = _run("py-spy", [py_spy, "dump", "--json", "--nonblocking", "--pid", str(pid)])
        try:
            spied = msgspec.json.decode(done.stdout, type=list[_SpyThread])
        except (msgspec.MsgspecError, UnicodeDecodeError):
            continue
        if spied:
            return _with_python_frames(pid, seen_by_kernel, spied)
    if _PY_SPY_LOST_ITS_WAY in done.stderr:
        raise NoFrames(
            f"py-spy could not follow the stacks of PID {pid}. That happens when a thread is over "
            "4,096 calls deep, as in a runaway recursion, and while Python starts or exits."
        )
    raise NoFrames(f"py-spy could not read PID {pid}: {_complaint(done)}")


def native_threads(pid: int, seen_by_kernel: Threads) -> Threads:
    """The main thread first. One that could be read only by harming it has no frames."""
    _check_permission(pid)
    ids = [str(thread.id) for thread in seen_by_kernel]
    done = _run("The tracer", [sys.executable, "-I", "-S", tracer.__file__, str(pid), *ids])
    if done.returncode:
        raise NoFrames(f"The native stacks of PID {pid} could not be read: {_complaint(done)}.")
    traced = json.loads(done.stdout)  # msgspec would refuse a path that is not UTF-8
    threads = []
    for thread in seen_by_kernel:
        calls = traced.get(str(thread.id), ())
        threads.append(replace(thread, frames=tuple(starmap(_native_frame, calls))))
    return tuple(threads)


def _check_permission(pid: int) -> None:
    if ptrace.is_allowed(pid):
        return
    as_root = f"`sudo {shlex.quote(ptrace.py_spy() or 'py-spy')} dump --nonblocking --pid {pid}`"
    owner = uid_of(pid)
    if owner is not None and os.getuid() not in (0, owner):
        advice = f"Only they or root can read its stacks: {as_root}."
        raise NoFrames(f"PID {pid} belongs to {user_name(owner)}. {advice}")
    scope = ptrace.scope()
    if scope == 3:
        raise NoFrames(
            "This host lets nobody read stacks: kernel.yama.ptrace_scope is 3, until it is restarted."
        )
    if scope and os.getuid() != 0:
        raise NoFrames(
            f"This host does not let you read your own stacks: kernel.yama.ptrace_scope is {scope}. "
            "Root can allow it with `sysctl kernel.yama.ptrace_scope=0`."
        )
    advice = "A container needs `--cap-add SYS_PTRACE` for it."
    raise NoFrames(f"The kernel refuses to let PID {pid} be read. {advice}")


def _run(name: str, command: list[str]) -> subprocess.CompletedProcess[bytes]:
    # Otherwise libdw downloads symbols while the process waits.
    environment = {**os.environ, "DEBUGINFOD_URLS": ""}
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C must not end it while it holds a thread
        )
    except subprocess.TimeoutExpired:
        raise NoFrames(f"{name} did not finish in {_TIMEOUT_SECONDS} s.") from None
    except OSError as error:
        raise NoFrames(f"{name} could not be started: {error.strerror}.") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    first_line = os.fsdecode(done.stderr).strip().partition("\n")[0]
    return _name(first_line.removeprefix("Error: ")) or "it found no frames"


def _name(text: str) -> str:
    return clean(text[:_LONGEST_NAME])


def python_frame(function: str, file: str | None, line: int | None) -> StackFrame:
    return StackFrame(_name(function), _name(file or ""), line or None)


def _native_frame(function: str, library: str) -> StackFrame:
    return StackFrame(_name(function) or NAMELESS, _name(library) or None)


def _inner_id(pid: int, thread: Thread) -> int | None:
    """py-spy gives a thread the id that it has inside its container."""
    status = read_text(f"/proc/{pid}/task/{thread.id}/status")
    found = re.search(r"^NSpid:.*\t(\d+)$", status, re.MULTILINE)
    if found is None:
        return thread.id
    return int(found[1])


def _joined(thread: Thread, spied: _SpyThread) -> Thread:
    frames = []
    for frame in spied.frames[: tracer.MOST_FRAMES]:
        frames.append(python_frame(frame.name, frame.filename, frame.line))
    name = _name(spied.thread_name or "") or thread.name
    return replace(thread, name=name, frames=tuple(frames))


def _with_python_frames(pid: int, seen_by_kernel: Threads, spied: list[_SpyThread]) -> Threads:
    oldest, *others = reversed(spied)
    # Before Python 3.11, py-spy learns the threads' ids only by pausing the process.
    if not oldest.os_thread_id:
        main = _joined(next(iter(seen_by_kernel), Thread(pid)), oldest)
        return (main, *(_joined(Thread(), other) for other in others))
    unmatched = {_inner_id(pid, thread): thread for thread in seen_by_kernel}
    threads = []
    for python_thread in (oldest, *others):
        threads.append(_joined(unmatched.pop(python_thread.os_thread_id, Thread()), python_thread))
    threads.sort(key=lambda thread: thread.id != pid)
    return (*threads, *unmatched.values())
