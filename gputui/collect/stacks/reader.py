"""Looks at where processes are in their code, and watches them for a moment to tell whether they move."""

from __future__ import annotations

import threading
import time

from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.proc.files import kernel_wait_of, numbers_in, read_text
from gputui.collect.proc.stat import read_running, read_thread_stat
from gputui.collect.stacks.frames import GONE, NoFrames, native_threads, python_threads
from gputui.collect.stacks.sampler import Sampling, sample
from gputui.model.requests import Identity, ReadStacks
from gputui.model.stacks import KERNEL, NATIVE, PYTHON, Stack, StackFrame, Thread

_PAUSE_SECONDS = 1.0
# A healthy loop can spend nearly all its time in one line, so a second look is not enough.
_WATCH_SECONDS = 2
_WATCH_RATE = 50
_MOST_THREADS = 500
_TOOLS_AT_ONCE = 4  # they share the job's cores
_DEADLINE_SECONDS = 45
_LEFT_ALONE = (
    "Threads with no frames were running, and a pause could have made a call of theirs fail."
)


def read_stacks(request: ReadStacks) -> tuple[Stack, ...]:
    stacks: dict[Identity, Stack] = {}
    turns = threading.Semaphore(_TOOLS_AT_ONCE)

    def watch(identity: Identity) -> None:
        stacks[identity] = _StackReader(identity, request, turns).stack()

    threads = []
    for identity in request.processes:
        stacks[identity] = Stack(identity.pid, error="it could not be read in time")
        threads.append(threading.Thread(target=watch, args=[identity], name="stacks", daemon=True))
        threads[-1].start()
    deadline = time.monotonic() + _DEADLINE_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return tuple(stacks.values())


def kernel_threads(pid: int) -> tuple[Thread, ...]:
    """What anyone may see of each thread, the main one first."""
    threads = []
    ids = sorted(numbers_in(f"/proc/{pid}/task"), key=lambda thread: thread != pid)
    for thread in ids[:_MOST_THREADS]:
        if stat := read_thread_stat(pid, thread):
            wait = kernel_wait_of(f"/proc/{pid}/task/{thread}")
            threads.append(Thread(thread, clean(stat.name), stat.state, wait))
    return tuple(threads)


def _progress(pid: int) -> object:
    """Changes whenever the main thread runs."""
    stat = read_thread_stat(pid, pid)
    switches = read_text(f"/proc/{pid}/status").partition("voluntary_ctxt_switches")[2]
    return stat and stat.cpu_seconds, switches


class _StackReader:
    def __init__(self, identity: Identity, request: ReadStacks, turns: threading.Semaphore) -> None:
        self._identity = identity
        self._pid = identity.pid
        self._request = request
        self._turns = turns

    def stack(self) -> Stack:
        gone = Stack(self._pid, error=GONE)
        if not read_running(*self._identity):
            return gone
        progress = _progress(self._pid)
        stack = self._look()
        if not self._request.at_once:
            stack = self._after_a_while(stack, progress)
        if not read_running(*self._identity):
            return gone
        return stack

    def _look(self) -> Stack:
        seen_by_kernel = kernel_threads(self._pid)
        try:
            with self._turns:
                if not self._request.native:
                    return Stack(self._pid, PYTHON, None, python_threads(self._pid, seen_by_kernel))
                threads = native_threads(self._pid, seen_by_kernel)
        except NoFrames as reason:
            return Stack(self._pid, KERNEL, None, seen_by_kernel, str(reason))
        hint = None if all(thread.frames for thread in threads) else _LEFT_ALONE
        return Stack(self._pid, NATIVE, None, threads, hint)

    def _after_a_while(self, first: Stack, progress: object) -> Stack:
        time.sleep(_PAUSE_SECONDS)
        if _progress(self._pid) == progress:
            return replace(first, moved=False)
        if not _main_frames(first):
            return first  # with no frames to compare, a thread that runs may only be spinning
        second = self._look()
        if not _main_frames(second):  # as when the stack changes while it is read
            return first
        if _main_frames(second) != _main_frames(first):
            return replace(second, moved=True)
        if self._request.native:  # each look pauses the process
            return replace(first, moved=False)
        return replace(first, moved=self._moves())

    def _moves(self) -> bool | None:
        stat = read_running(*self._identity)
        if stat is None:
            return None
        watched = Sampling(stat, _WATCH_RATE)
        sample([watched], [], _WATCH_SECONDS)
        return len(watched.stacks) > 1 if watched.stacks else None


def _main_frames(stack: Stack) -> tuple[StackFrame, ...]:
    return stack.threads[0].frames if stack.threads else ()
