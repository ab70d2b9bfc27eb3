"""A source as an iterator, for the commands that print or record."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from gputui.base.errors import Failure
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source

START_LIMIT_SECONDS = 30.0
_MOST_QUEUED = 2048
_GRACE_SECONDS = 0.1  # so that the sample that is due at the very end counts


class Stream:
    def __init__(self, source: Source, warn: Callable[[str], None]) -> None:
        self.source = source
        self._warn = warn
        # None ends it. This kind of queue is safe in a signal handler.
        self._queue: queue.SimpleQueue[Snapshot | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_MOST_QUEUED)

    def interrupt(self) -> None:
        self._queue.put(None)

    def read(
        self, seconds: float | None = None, start_limit: float | None = None
    ) -> Iterator[Snapshot]:
        """Goes on until the source ends, `seconds` have passed since the first, or `interrupt`.

        It gives up on the first once the source has had no answer at all for `start_limit` seconds.
        """
        self.source.start(self._emit, self.interrupt)
        try:
            snapshot = self._first(start_limit)
            deadline = None
            if seconds is not None:
                deadline = time.monotonic() + seconds + _GRACE_SECONDS
            while snapshot:
                self._room.release()
                if self.source.hosts:  # this node's own notices change with every sample
                    self.source.tell_notice(self._warn)
                yield snapshot
                snapshot = self._next(deadline)
        finally:
            self.source.stop()
        if self.source.failure:
            raise self.source.failure

    def _emit(self, snapshot: Snapshot) -> None:
        self._room.acquire()
        self._queue.put(snapshot)

    def _next(self, deadline: float | None) -> Snapshot | None:
        if deadline is None:
            return self._queue.get()
        left = deadline - time.monotonic()
        if left > 0:
            with suppress(queue.Empty):
                return self._queue.get(timeout=left)
        return None

    def _first(self, limit: float | None) -> Snapshot | None:
        began = time.monotonic()
        with suppress(queue.Empty):
            return self._queue.get(timeout=self.source.slow_start_seconds)
        self._warn(f"waiting for {self.source.waiting_for}")
        self.source.tell_notice(self._warn)
        if limit is None:
            return self._queue.get()
        while (left := max(began, self.source.answered_at()) + limit - time.monotonic()) > 0:
            with suppress(queue.Empty):
                return self._queue.get(timeout=left)
        raise Failure(
            f"gave up waiting for {self.source.waiting_for}. The driver may be hung; `gputui --follow` keeps waiting."
        )
