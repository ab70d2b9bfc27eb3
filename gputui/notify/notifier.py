"""Delivers events one at a time, within a rate limit, on a thread that nobody has to wait for."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from gputui.model.finding import Finding
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.notify.command import run_command
from gputui.notify.event import Event


class Limits(NamedTuple):
    timeout_seconds: float = 10
    most_warnings: int = 10
    window_seconds: float = 600


LIMITS = Limits()
_REMEMBERED = 10_000


class NewWarnings:
    """Picks each warning once, and again if it turns critical or gets its cause. Most notes never."""

    def __init__(self) -> None:
        self._told: dict[str, tuple[int, bool]] = {}  # by id; the longest unseen come first

    def among(self, active: Iterable[Finding]) -> list[Finding]:
        news = []
        for finding in active:
            if not finding.is_announced:
                continue
            weight = finding.rank, finding.cause is not None
            told = self._told.pop(finding.id, (-1, False))
            self._told[finding.id] = max(told, weight)
            if weight > told:
                news.append(finding)
        while len(self._told) > _REMEMBERED:
            del self._told[next(iter(self._told))]
        return news


class Notifier:
    """Only `close` waits. `warn` hears of the command's failures, on another thread."""

    def __init__(self, command: str, warn: Callable[[str], None], limits: Limits = LIMITS) -> None:
        self._command = command
        self._warn = warn
        self._limits = limits
        self._changed = threading.Condition()
        self._queue: deque[Event] = deque()
        self._admitted_at: deque[float] = deque(maxlen=limits.most_warnings)
        self._held: Finding | None = None  # the gravest of those over the limit
        self._skipped = 0
        self._deadline: float | None = None  # set by `close`
        self._thread = threading.Thread(target=self._deliver, name="notify", daemon=True)
        self._thread.start()

    def tell(self, warnings: Iterable[Finding]) -> None:
        for finding in warnings:
            with self._changed:
                self._admit_or_hold(finding)
                self._changed.notify()

    def watch(self, query: Query) -> Callable[[Snapshot], None]:
        """A sink that tells of each new warning that the filters admit."""
        new_warnings = NewWarnings()
        return lambda snapshot: self.tell(new_warnings.among(query.findings_in(snapshot)))

    def send(self, event: Event) -> None:
        """Exempt from the rate limit."""
        with self._changed:
            self._queue.append(event)
            self._changed.notify()

    def close(self, last: Event | None = None) -> None:
        """Waits for one time-out at most. `last` is exempt from the rate limit."""
        with self._changed:
            self._deadline = time.monotonic() + self._limits.timeout_seconds
            if last:
                self._queue.append(last)
            self._changed.notify()
        self._thread.join(self._limits.timeout_seconds + 0.5)

    def _seconds_until_room(self) -> float:
        if len(self._admitted_at) < self._limits.most_warnings:
            return 0
        return self._admitted_at[0] + self._limits.window_seconds - time.monotonic()

    def _admit_or_hold(self, finding: Finding) -> None:
        if self._seconds_until_room() <= 0:
            self._admitted_at.append(time.monotonic())
            self._queue.append(Event.of_warning(finding))
            return
        if self._held is None:
            self._held = finding
            return
        self._skipped += 1
        if finding.rank >= self._held.rank:
            self._held = finding

    def _next(self) -> Event | None:
        with self._changed:
            while not self._queue:
                if self._deadline is not None:
                    return None
                if self._held is None:
                    self._changed.wait()
                elif (seconds := self._seconds_until_room()) > 0:
                    self._changed.wait(seconds)
                else:
                    held, self._held = self._held, None
                    self._admit_or_hold(held)
            return self._with_skipped(self._take())

    def _take(self) -> Event:
        """When time is short, the end of a run must not wait behind a row of slow warnings."""
        if self._deadline is not None and self._queue[-1].ending:
            left = self._deadline - time.monotonic()
            if left < self._limits.timeout_seconds * 0.8:
                self._skipped += len(self._queue) - 1
                self._queue = deque([self._queue[-1]])
        return self._queue.popleft()

    def _with_skipped(self, event: Event) -> Event:
        if event.ending and self._held:
            self._held = None
            self._skipped += 1
        skipped, self._skipped = self._skipped, 0
        if not skipped:
            return event
        message = f"{event.message} Warnings left out since the last message: {skipped}."
        return replace(event, message=message, skipped=skipped)

    def _deliver(self) -> None:
        while event := self._next():
            timeout = self._limits.timeout_seconds
            if self._deadline is not None:
                timeout = self._deadline - time.monotonic()
            if timeout <= 0:
                return
            if problem := run_command(self._command, event, timeout):
                self._warn(f"the --notify command {problem}")
