"""A source as an iterator, for the commands that print or record."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator

from gputui.base.errors import Failure
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source

_SLOW_START_SECONDS = 2.0


class Stream:
    """Iterates over a source's snapshots until it ends, `seconds` have passed since the first, or `interrupt`."""

    def __init__(self, source: Source, warn: Callable[[str], None]) -> None:
        self.source = source
        self._warn = warn
        self._queue: queue.SimpleQueue[Snapshot | None] = queue.SimpleQueue()  # safe in a signal handler
        self._room = threading.Semaphore(2048)

    def interrupt(self) -> None:
        self._queue.put(None)

    def _emit(self, snapshot: Snapshot) -> None:
        self._room.acquire()
        self._queue.put(snapshot)

    def read(self, seconds: float | None = None, start_limit: float | None = None) -> Iterator[Snapshot]:
        self.source.start(self._emit, self.interrupt)
        try:
            snapshot = self._first(start_limit)
            # A little longer, so that the sample that is due at the very end counts.
            deadline = None if seconds is None else time.monotonic() + seconds + 0.1
            while snapshot:
                self._room.release()
                yield snapshot
                left = None if deadline is None else deadline - time.monotonic()
                try:
                    snapshot = None if left is not None and left <= 0 else self._queue.get(timeout=left)
                except queue.Empty:
                    break
        finally:
            self.source.stop()
        if self.source.failure:
            raise self.source.failure

    def _first(self, limit: float | None) -> Snapshot | None:
        try:
            return self._queue.get(timeout=_SLOW_START_SECONDS)
        except queue.Empty:
            self._warn(f"waiting for {self.source.waiting_for}")
        try:
            return self._queue.get(timeout=limit and limit - _SLOW_START_SECONDS)
        except queue.Empty:
            raise Failure(
                f"gave up waiting for {self.source.waiting_for}. The driver may be hung; --follow keeps waiting."
            ) from None
