"""Running sums of a job's time, from which the mean over any recent stretch follows at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

from gputui.model import thresholds

_MARKS_PER_PATIENCE = 4


def mean_of(values: Iterable[float]) -> float:
    """Importing `statistics` would add to every command's start-up."""
    numbers = list(values)
    return sum(numbers) / len(numbers)


class Times(Struct, gc=False):
    """Seconds."""

    working: float = 0
    waiting: float = 0
    idle: float = 0
    starting: float = 0

    @property
    def total(self) -> float:
        return sum(astuple(self))

    def plus(self, other: Times) -> Times:
        return Times(*map(add, astuple(self), astuple(other)))


class Totals(Struct, gc=False):
    start: float
    samples: int = 0
    seconds: float = 0
    load_integral: float = 0
    waited_seconds: float = 0
    waits: int = 0  # each sample behind a slow rank is one, as is each unbroken spin

    def add(self, samples: int, seconds: float, load_integral: float) -> None:
        self.samples += samples
        self.seconds += seconds
        self.load_integral += load_integral

    @property
    def mean_load(self) -> float:
        return self.load_integral / (self.seconds or 1)

    @property
    def waiting_share(self) -> float:
        return self.waited_seconds / (self.seconds or 1)


class Account:
    """The totals since a job began to work, and marks of what they were in the last few patiences."""

    def __init__(self, start: float, patience: float) -> None:
        self.whole = Totals(start)
        self._patience = patience
        self._mark_seconds = patience / _MARKS_PER_PATIENCE
        marks_kept = thresholds.WINDOW_PATIENCES * _MARKS_PER_PATIENCE + 1
        self._marks = deque([Totals(start)], maxlen=marks_kept)

    def date_from(self, start: float) -> None:
        self.whole.start = start
        for mark in self._marks:
            mark.start = max(mark.start, start)

    def mark(self, now: float) -> bool:
        """Sets a mark if one is due. They go by samples too, so that rare samples get a longer window."""
        whole, last = self.whole, self._marks[-1]
        if whole.seconds - last.seconds < self._mark_seconds or whole.samples - last.samples < 2:
            return False
        self._marks.append(replace(whole, start=now))
        return True

    @property
    def is_telling(self) -> bool:
        """Whether it is long enough, in time and in samples, for a verdict."""
        has_lasted = self.whole.seconds >= self._patience
        return has_lasted and self.whole.samples >= thresholds.LEAST_SAMPLES

    @property
    def recent(self) -> Totals:
        return self._after(self._marks[0])

    def onset(self, excess: Callable[[Totals], float]) -> float:
        """When a trouble began: the mark after which its `excess` over a threshold adds up to the most."""
        return max(map(self._after, self._marks), key=excess).start

    def _after(self, mark: Totals) -> Totals:
        whole = self.whole
        return Totals(
            mark.start,
            whole.samples - mark.samples,
            whole.seconds - mark.seconds,
            whole.load_integral - mark.load_integral,
            whole.waited_seconds - mark.waited_seconds,
            whole.waits - mark.waits,
        )
