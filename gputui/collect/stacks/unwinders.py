"""Runs the tools that read a process's frames: py-spy for Python, and eu-stack for native code."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from typing import Optional

import msgspec
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.proc import ptrace, signals
from gputui.collect.proc.files import read_text, uid_of, user_name
from gputui.collect.proc.stat import BLOCKED, STOPPED, read_stat
from gputui.model.requests import SendSignal
from gputui.model.stacks import NAMELESS, Frame, Thread

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 3  # a process that is not paused can change its stack in the middle of a read
_MOST_FRAMES = 200
_LONGEST_NAME = 300
_NATIVE_THREAD = re.compile(r"^TID (\d+):\n((?:#.*\n)*)", re.MULTILINE)
_NATIVE_FRAME = re.compile(r"#\d+ +(0x[0-9a-f]+) ?(.*?)(?: ?- (/.*|\[.*\]))?$", re.MULTILINE)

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


def python_threads(pid: int, seen_by_kernel: Threads) -> Threads:
    """The main thread first. The process is never paused, and its variables are never read."""
    _check_permission(pid)
    if not ptrace.is_python(pid) and not ptrace.embeds_python(pid):
        advice = f"`gputui stacks --native --pid {pid}` pauses it briefly to read its stacks."
        raise NoFrames(f"PID {pid} is not a Python program. {advice}")
    py_spy = ptrace.py_spy()
    if py_spy is None:
        raise NoFrames(
            "Python's stacks need py-spy, which is not installed on that host: `pip install py-spy`."
        )
    for _ in range(_ATTEMPTS):
        done = _run([py_spy, "dump", "--json", "--nonblocking", "--pid", str(pid)])
        try:
            spied = msgspec.json.decode(done.stdout, type=list[_SpyThread])
        except (msgspec.MsgspecError, UnicodeDecodeError):
            continue
        if spied:
            return _with_python_frames(pid, seen_by_kernel, spied)
    raise NoFrames(f"py-spy could not read PID {pid}: {_complaint(done)}")


def native_threads(pid: int, seen_by_kernel: Threads) -> Threads:
    """The main thread first. Each thread is paused while it is read."""
    _check_permission(pid)
    eu_stack = shutil.which("eu-stack")
    if eu_stack is None:
        raise NoFrames(
            "Native stacks need eu-stack, from the package elfutils, which is not installed on that host."
        )
    command = [eu_stack, "--module", "-n", str(_MOST_FRAMES), "--pid", str(pid)]
    done = _run_and_resume(command, pid, seen_by_kernel)
    frames = {}
    for thread_id, listing in _NATIVE_THREAD.findall(os.fsdecode(done.stdout)):
        frames[int(thread_id)] = tuple(map(_native_frame, _NATIVE_FRAME.finditer(listing)))
    if not frames.get(pid) or not seen_by_kernel:
        raise NoFrames(f"eu-stack could not read PID {pid}: {_complaint(done)}")
    threads = [replace(thread, frames=frames.get(thread.id or 0, ())) for thread in seen_by_kernel]
    return tuple(threads)


def _run_and_resume(
    command: list[str], pid: int, threads: Threads
) -> subprocess.CompletedProcess[bytes]:
    """eu-stack pauses a thread with SIGSTOP. Were it ended while it waits for that, the job would stay stopped."""
    if any(thread.state == BLOCKED for thread in threads):
        raise NoFrames(
            f"A thread of PID {pid} is blocked on I/O, and cannot be paused for its native stack."
        )
    before = read_stat(pid)
    try:
        return _run(command)
    except NoFrames:
        if before and before.state != STOPPED:
            signals.send(SendSignal(pid, before.start_ticks, "CONT"))
        raise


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


def _run(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    name = os.path.basename(command[0])
    # Otherwise eu-stack downloads symbols while the process waits.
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


def _native_frame(found: re.Match[str]) -> Frame:
    """Addresses differ from process to process, so they are left out."""
    _, function, library = found.groups(default="")
    function = function.partition("@")[0]  # the symbol's version
    return Frame(_name(function) or NAMELESS, _name(library) or None)


def _inner_id(pid: int, thread: Thread) -> int | None:
    """py-spy gives a thread the id that it has inside its container."""
    status = read_text(f"/proc/{pid}/task/{thread.id}/status")
    found = re.search(r"^NSpid:.*\t(\d+)$", status, re.MULTILINE)
    if found is None:
        return thread.id
    return int(found[1])


def _joined(thread: Thread, spied: _SpyThread) -> Thread:
    frames = []
    for frame in spied.frames[:_MOST_FRAMES]:
        frames.append(Frame(_name(frame.name), _name(frame.filename), frame.line or None))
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
