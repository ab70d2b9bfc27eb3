"""Bounded time series that keep their peaks when old samples are thinned."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from itertools import chain
from operator import mul
from typing import NamedTuple

_MISSING = -1.0  # every metric is non-negative, so max() passes over this by itself


class Tally(NamedTuple):
    """A metric over the time in which it was known. A sample stands for the time since the one before it."""

    seconds: float = 0.0
    integral: float = 0.0
    peak: float | None = None

    @property
    def mean(self) -> float | None:
        return self.integral / self.seconds if self.seconds else self.peak

    def plus(self, other: Tally) -> Tally:
        peaks = [peak for peak in (self.peak, other.peak) if peak is not None]
        return Tally(self.seconds + other.seconds, self.integral + other.integral, max(peaks, default=None))


class Series:
    """Rows of several metrics. The newest half of `capacity` is always kept whole."""

    def __init__(self, metrics: int, capacity: int, horizon: float = math.inf, exact: bool = False) -> None:
        self._metrics = metrics
        self._capacity = capacity
        self._horizon = horizon
        self._ends = array("d")
        self._spans = array("d")
        self._values: array[float] = array("d") if exact else array("f")
        self._thinned = 0  # rows at the front, which hold peaks; their true sums are in _folded
        self._folded = [Tally()] * metrics

    def __len__(self) -> int:
        return len(self._ends)

    def add(self, end: float, span: float, values: list[float | None]) -> None:
        self._ends.append(end)
        self._spans.append(span)
        try:
            self._values.fromlist(values)  # type: ignore[arg-type]
        except TypeError:  # nothing was added; this is quicker than looking for a None first
            self._values.fromlist([_MISSING if value is None else value for value in values])
        if len(self._ends) > self._capacity:
            self._thin()

    def _slice(self, metric: int, first: int, stop: int) -> array[float]:
        return self._values[first * self._metrics + metric : stop * self._metrics : self._metrics]

    def _tally(self, metric: int, first: int, stop: int) -> Tally:
        values, spans = self._slice(metric, first, stop), self._spans[first:stop]
        if not values or (peak := max(values)) < 0:
            return Tally()
        if min(values) < 0:
            spans = array("d", [span if value >= 0 else 0 for span, value in zip(spans, values)])
        return Tally(sum(spans), sum(map(mul, spans, values)), peak)

    def total(self, metric: int) -> Tally:
        return self._folded[metric].plus(self._tally(metric, self._thinned, len(self)))

    def between(self, metric: int, start: float, end: float) -> Tally:
        return self._tally(metric, bisect_right(self._ends, start), bisect_right(self._ends, end))

    def stays_above(self, metric: int, start: float, end: float, level: float) -> bool:
        """A quarter of the work of a mean, and enough to clear a healthy GPU."""
        return (
            min(self._slice(metric, bisect_right(self._ends, start), bisect_right(self._ends, end)), default=0) > level
        )

    def at(self, metric: int, moment: float) -> tuple[float, float] | None:
        """The time and value of the last sample up to `moment`."""
        row = bisect_right(self._ends, moment) - 1
        value = self._values[row * self._metrics + metric] if row >= 0 else _MISSING
        return (self._ends[row], value) if value >= 0 else None

    def peaks(self, metric: int, end: float, seconds: float, columns: int) -> list[float | None]:
        """The highest value in each of `columns` slots up to `end`; None where nothing was observed.

        Slots lie on a fixed grid, so that a graph scrolls without changing its shape.
        """
        step = seconds / columns
        first_slot = math.ceil(end / step) - columns
        ends, spans = self._ends, self._spans
        base, last = bisect_right(ends, first_slot * step), bisect_right(ends, end + 1e-4)
        values = self._slice(metric, base, min(last + 1, len(ends)))
        peaks: list[float | None] = []
        row = base
        for slot in range(first_slot + 1, first_slot + columns + 1):
            edge = slot * step if len(peaks) < columns - 1 else end + 1e-4
            stop = bisect_right(ends, edge, row, last)
            if stop > row:
                peak = max(values[row - base : stop - base])
            elif row < len(ends) and ends[row] - spans[row] < edge:
                peak = values[row - base]  # a slot narrower than the sample that covers it
            else:
                peak = _MISSING
            peaks.append(peak if peak >= 0 else None)
            row = stop
        return peaks

    def _thin(self) -> None:
        ends, spans = self._ends, self._spans
        old = len(ends) - self._capacity // 2
        self._folded = [tally.plus(self._tally(m, self._thinned, old)) for m, tally in enumerate(self._folded)]
        row = min(bisect_left(ends, ends[-1] - self._horizon), old - 1)
        step = 2.0 ** math.ceil(math.log2(max((ends[old - 1] - ends[row]) / (self._capacity / 8), 1e-3)))
        buckets = []
        while row < old:
            stop = max(bisect_right(ends, math.ceil(ends[row] / step) * step, row, old), row + 1)
            buckets.append(slice(row, stop))
            row = stop
        columns = (self._slice(metric, 0, old) for metric in range(self._metrics))
        peaks = zip(*(map(max, map(column.__getitem__, buckets)) for column in columns))
        self._thinned = len(buckets)
        self._ends = array("d", [ends[bucket.stop - 1] for bucket in buckets]) + ends[old:]
        self._spans = array("d", [sum(spans[bucket]) for bucket in buckets]) + spans[old:]
        self._values[: old * self._metrics] = array(self._values.typecode, chain.from_iterable(peaks))
