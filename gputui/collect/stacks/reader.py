"""Looks at where processes are in their code, a few times, to tell those that move from those that do not."""

from __future__ import annotations

import threading
import time

from gputui.base.text import clean
from gputui.collect.proc.files import kernel_wait_of, numbers_in, read_text
from gputui.collect.proc.stat import read_running, read_thread_stat
from gputui.collect.stacks.frames import NoFrames, native_threads, python_threads
from gputui.model.requests import Identity, ReadStacks
from gputui.model.stacks import KERNEL, NATIVE, PYTHON, Stack, Thread

# A healthy loop can spend half its time in one line, so a process that ran and seems not to have moved
# gets more looks. The pauses are uneven, so that they do not fall in step with the loop.
_PAUSES_SECONDS = [1.0, 0.17, 0.31, 0.23, 0.41]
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
        stacks[identity] = _StackReader(identity, request.native, turns).stack()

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
        if not first or not first[0].frames:
            return self._stack(self._moved_since(progress), first)
        for pause in self._pauses:
            time.sleep(pause)
            if _progress(self._pid) == progress:
                break
            try:
                threads = self._look()
            except NoFrames:  # as when the stack changes while it is read
                return self._stack(None, first)
            if not threads or not threads[0].frames:
                return self._stack(None, first)
            if threads[0].frames != first[0].frames:
                return self._stack(True, threads)
        return self._stack(False, first)

    def _stack(self, moved: bool | None, threads: tuple[Thread, ...]) -> Stack:
        hint = None
        if self._kind == NATIVE and not all(thread.frames for thread in threads):
            hint = _LEFT_ALONE
        return Stack(self._pid, self._kind, moved, threads, hint)

    def _without_frames(self, hint: str) -> Stack:
        moved = self._moved_since(_progress(self._pid))
        return Stack(self._pid, KERNEL, moved, kernel_threads(self._pid), hint)

    def _moved_since(self, progress: object) -> bool | None:
        """With no frames to compare, a thread that runs may only be spinning."""
        time.sleep(_PAUSES_SECONDS[0])
        if _progress(self._pid) == progress:
            return False
        return None
