"""Calls that may block for ever, run where nobody has to wait for them."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_STUCK_SECONDS = 0.05
_BRISK_CALLS = 10  # fewer in that time are waiting rather than computing, so another thread helps


class BackgroundCalls(Generic[K, V]):
    """Runs `work(key)` on daemon threads: one while all is well, and more while they are slow.

    A key is never in flight twice, so a call that hangs costs one thread for good and no more.
    Its threads stay until it is closed.
    """

    def __init__(self, work: Callable[[K], V], most_threads: int = 8) -> None:
        self._work = work
        self._most_threads = most_threads
        lock = threading.Lock()
        self._work_waiting = threading.Condition(lock)
        self._all_done = threading.Condition(lock)
        self._queue: deque[K] = deque()
        self._in_flight: set[K] = set()
        self._awaited: set[K] = set()
        self._results: dict[K, V] = {}
        self._bug: Exception | None = None
        self._threads = self._idle = 0
        self._is_closed = False

    def close(self) -> None:
        """Drops what has not begun, and ends each thread as soon as its call returns."""
        with self._work_waiting:
            self._is_closed = True
            self._queue.clear()
            self._work_waiting.notify_all()

    @property
    def is_done(self) -> bool:
        """Whether `wait` has returned everything that the latest `submit` started."""
        with self._all_done:
            return not self._awaited and not self._results

    def gather(self, keys: Iterable[K], timeout: float) -> dict[K, V]:
        """The results that come in time, and those that came too late for an earlier call."""
        self.submit(keys)
        return self.wait(timeout)

    def submit(self, keys: Iterable[K]) -> None:
        """A key that is still in flight is neither started again nor waited for."""
        with self._all_done:
            fresh = [key for key in dict.fromkeys(keys) if key not in self._in_flight]
            self._in_flight.update(fresh)
            self._queue.extend(fresh)
            self._awaited = set(fresh)

    def wait(self, timeout: float) -> dict[K, V]:
        deadline = time.monotonic() + timeout
        with self._all_done:
            queued = len(self._queue)
            while self._awaited and not self._bug and (left := deadline - time.monotonic()) > 0:
                taken = queued - len(self._queue)
                if self._queue and taken < _BRISK_CALLS:
                    self._add_worker()
                queued = len(self._queue)
                self._all_done.wait(min(left, _STUCK_SECONDS))
            if self._bug:
                raise self._bug
            results, self._results = self._results, {}
        return results

    def _add_worker(self) -> None:
        if self._idle:
            self._work_waiting.notify()
        elif self._threads < self._most_threads:
            self._start_thread()

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="background call", daemon=True).start()
        except RuntimeError:  # at the user's limit of threads, those that there are will have to do
            if not self._threads:
                raise
        else:
            self._threads += 1

    def _serve(self) -> None:
        while True:
            with self._work_waiting:
                while not self._queue:
                    if self._is_closed:
                        return
                    self._idle += 1
                    self._work_waiting.wait()
                    self._idle -= 1
                key = self._queue.popleft()
            try:
                result = self._work(key)
            except Exception as bug:
                with self._all_done:
                    self._bug = bug
                    self._all_done.notify()
                return
            with self._all_done:
                self._results[key] = result
                self._in_flight.remove(key)
                self._awaited.discard(key)
                if not self._awaited:
                    self._all_done.notify()


def call_for_each(
    work: Callable[[K], V], keys: Iterable[K], timeout: float, most_threads: int = 8
) -> dict[K, V]:
    """The results that come in time."""
    with closing(BackgroundCalls(work, most_threads)) as calls:
        return calls.gather(keys, timeout)
