"""Work that is too costly for every tick, or that can block."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

A = TypeVar("A")
R = TypeVar("R")

_SHARE_OF_A_CORE = 0.0015
_LONGEST_REST_SECONDS = 30
_EARLY_SECONDS = 0.1  # a tick that comes a little early still counts


class Periodic(Generic[A, R]):
    """Runs `work` on a daemon thread, never twice at once, and less often the more CPU it takes."""

    def __init__(
        self,
        work: Callable[[A], R],
        every_seconds: float,
        share_of_a_core: float = _SHARE_OF_A_CORE,
    ) -> None:
        self._work = work
        self._share_of_a_core = share_of_a_core
        self._every_seconds = every_seconds
        self._thread: threading.Thread | None = None
        self._started_at = 0.0
        self._ended_at = 0.0
        self._due_at = 0.0
        self._results: list[R] = []
        self._bug: Exception | None = None

    @property
    def is_due(self) -> bool:
        return not self.is_running and time.monotonic() >= self._due_at

    @property
    def is_stuck(self) -> bool:
        return self.is_running and time.monotonic() - self._started_at > 2 * self._every_seconds

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def make_due(self) -> None:
        self._due_at = 0

    def start(self, argument: A) -> None:
        self._started_at = time.monotonic()
        thread = threading.Thread(target=self._run, args=[argument], name="periodic", daemon=True)
        # No thread may be had just now, and the monitor works without this.
        with suppress(RuntimeError):
            thread.start()
            self._thread = thread

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def rest(self, seconds: float) -> None:
        """Sleeps until the last run ended that long ago."""
        time.sleep(max(self._ended_at + seconds - time.monotonic(), 0))

    def take(self) -> R | None:
        """The newest result, once."""
        if self._bug:
            raise self._bug
        result = None
        while self._results:
            result = self._results.pop(0)
        return result

    def _run(self, argument: A) -> None:
        try:
            self._results.append(self._work(argument))
        except Exception as bug:
            self._bug = bug
        is_first = not self._ended_at
        self._ended_at = time.monotonic()
        if is_first:
            return  # the second follows at once, since rates need two
        rest = min(time.thread_time() / self._share_of_a_core, _LONGEST_REST_SECONDS)
        self._due_at = self._started_at + max(rest, self._every_seconds) - _EARLY_SECONDS
