"""Looks at where processes are in their code, a few times, to tell those that move from those that do not."""

from __future__ import annotations

import threading
import time

from gputui.base.text import clean
from gputui.collect.proc.files import kernel_wait_of, numbers_in, read_text
from gputui.collect.proc.stat import read_running, read_thread_stat
from gputui.collect.stacks.unwinders import NoFrames, native_threads, python_threads
from gputui.model.requests import Identity, ReadStacks
from gputui.model.stacks import KERNEL, NATIVE, PYTHON, Stack, Thread

# A healthy loop can spend half its time in one line, so a process that ran and seems not to have moved
# gets more looks. The pauses are uneven, so that they do not fall in step with the loop.
_PAUSES_SECONDS = [1.0, 0.17, 0.31, 0.23, 0.41]
_MOST_THREADS = 500
_TOOLS_AT_ONCE = 4  # they share the job's cores
_DEADLINE_SECONDS = 45


def read_stacks(request: ReadStacks) -> tuple[Stack, ...]:
    stacks: dict[Identity, Stack] = {}
    turns = threading.Semaphore(_TOOLS_AT_ONCE)

    def watch(identity: Identity) -> None:
        stacks[identity] = _Watch(identity, request.native, turns).stack()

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


class _Watch:
    def __init__(self, identity: Identity, native: bool, turns: threading.Semaphore) -> None:
        self._identity = identity
        self._pid = identity.pid
        self._turns = turns
        self._kind, self._unwind, self._pauses = PYTHON, python_threads, _PAUSES_SECONDS
        if native:  # each look pauses the process
            self._kind, self._unwind, self._pauses = NATIVE, native_threads, _PAUSES_SECONDS[:1]

    def stack(self) -> Stack:
        gone = Stack(self._pid, error="it has ended, or is not visible from here")
        if not read_running(*self._identity):
            return gone
        try:
            stack = self._with_frames()
        except NoFrames as reason:
            stack = self._without_frames(str(reason))
        if not read_running(*self._identity):
            return gone
        return stack

    def _look(self) -> tuple[Thread, ...]:
        with self._turns:
            return self._unwind(self._pid, kernel_threads(self._pid))

    def _with_frames(self) -> Stack:
        progress = _progress(self._pid)
        first = self._look()
        for pause in self._pauses:
            time.sleep(pause)
            if _progress(self._pid) == progress:
                break
            try:
                threads = self._look()
            except NoFrames:  # as when the stack changes while it is read
                return Stack(self._pid, self._kind, None, first)
            if threads[0].frames != first[0].frames:
                return Stack(self._pid, self._kind, True, threads)
        return Stack(self._pid, self._kind, False, first)

    def _without_frames(self, hint: str) -> Stack:
        progress = _progress(self._pid)
        time.sleep(_PAUSES_SECONDS[0])
        moved = None  # a thread that runs may only be spinning
        if _progress(self._pid) == progress:
            moved = False
        return Stack(self._pid, KERNEL, moved, kernel_threads(self._pid), hint)
