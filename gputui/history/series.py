"""Bounded time series. Old samples are thinned to their means, or to their peaks for memory."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter, mul, truediv
from struct import pack
from typing import Any, NamedTuple

from gputui.model.metrics import Metric

_MISSING = -1.0  # every metric is non-negative, so max() passes over this by itself
_UNPACKED_ROWS = 16
_SLACK_SECONDS = 1e-4  # against rounding, where a time has to include the sample taken at it


class Tally(NamedTuple):
    """A metric over the time in which it was known. A sample stands for the time since the last."""

    seconds: float = 0.0
    integral: float = 0.0
    peak: float | None = None

    @property
    def mean(self) -> float | None:
        if not self.seconds:
            return self.peak
        return self.integral / self.seconds

    def plus(self, other: Tally) -> Tally:
        if other.peak is None:
            return self
        peak = max(self.peak or 0, other.peak)
        return Tally(self.seconds + other.seconds, self.integral + other.integral, peak)


class Stretch(NamedTuple):
    """A metric over the time of one sample, or of several in a row."""

    start: float
    end: float
    seconds: float  # that were observed
    integral: float
    low: float
    high: float

    @property
    def mean(self) -> float:
        if not self.seconds:
            return self.high
        return self.integral / self.seconds


def _tally(values: Sequence[float], spans: Sequence[float]) -> Tally:
    peak = max(values, default=_MISSING)
    if peak < 0:
        return Tally()
    lowest = min(values)
    if lowest == peak:
        return Tally(sum(spans), sum(spans) * peak, peak)
    if lowest < 0:
        spans = [span * (value >= 0) for span, value in zip(spans, values)]
    return Tally(sum(spans), sum(map(mul, spans, values)), peak)


def _summed_up(
    metric: Metric, values: Sequence[float], spans: Sequence[float], groups: list[slice]
) -> list[float]:
    """The one value that stands for each group of samples. The loops run in C, since this is most of a graph's cost."""
    lowest = min(values)
    if lowest == max(values):
        return [lowest] * len(groups)
    if metric.is_peak:
        return list(map(max, map(values.__getitem__, groups)))
    if lowest < 0:
        spans = [span * (value >= 0) for span, value in zip(spans, values)]
    weighted = list(map(mul, spans, values))
    integrals = map(sum, map(weighted.__getitem__, groups))
    seconds = list(map(sum, map(spans.__getitem__, groups)))
    if all(seconds):
        return list(map(truediv, integrals, seconds))
    # A first sample stands for no time.
    means = []
    for integral, duration, group in zip(integrals, seconds, groups):
        if duration:
            means.append(integral / duration)
        else:
            means.append(max(values[group]))
    return means


@cache
def _layout(metrics: tuple[Metric, ...]) -> tuple[dict[Metric, int], Callable[[object], Any]]:
    """Each metric's place in a row, and what reads a row from a GPU or a process."""
    places = {metric: place for place, metric in enumerate(metrics)}
    read = attrgetter(*(metric.key for metric in metrics))
    if len(metrics) == 1:
        return places, lambda subject: (read(subject),)
    return places, read


class Series:
    """Rows of several metrics. The newest half of `capacity` is always kept whole."""

    def __init__(
        self,
        metrics: tuple[Metric, ...],
        capacity: int,
        horizon: float = math.inf,
        exact: bool = False,
        ranges: bool = False,
    ) -> None:
        self.metrics = metrics
        self._places, self._read = _layout(metrics)
        self._capacity = capacity
        self._horizon = horizon
        self._ends = array("d")
        self._spans = array("d")
        self._values: array[float] = array("d") if exact else array("f")
        self._unpacked: list[float | None] = []  # the newest rows
        self._room = min(_UNPACKED_ROWS, capacity)  # in rows, until it must be tidied
        self._thinned_rows = 0  # at the front
        self._thinned_totals: dict[Metric, Tally] = {}  # their true sums and peaks
        # The lowest and highest sample behind each of them, if `ranges` asks for that.
        self._thinned_ranges: dict[Metric, list[tuple[float, float]]] | None = None
        if ranges:
            self._thinned_ranges = {metric: [] for metric in metrics}

    def __len__(self) -> int:
        return len(self._ends)

    def add(self, end: float, span: float, subject: object) -> None:
        """Takes each metric from the attribute of `subject` that its key names."""
        self._ends.append(end)
        self._spans.append(span)
        self._unpacked += self._read(subject)
        self._room -= 1
        if self._room <= 0:
            self._tidy()

    def _tidy(self) -> None:
        self._pack()
        if len(self) > self._capacity:
            self._thin()
        self._room = min(_UNPACKED_ROWS, self._capacity + 1 - len(self))

    def _pack(self) -> None:
        """Several rows at once cost half as much as each on its own."""
        values = [_MISSING if value is None else value for value in self._unpacked]
        self._values.frombytes(pack(f"{len(values)}{self._values.typecode}", *values))
        self._unpacked.clear()

    def _slice(self, metric: Metric, first: int, stop: int) -> array[float]:
        if self._unpacked:
            self._pack()
        width = len(self.metrics)
        return self._values[first * width + self._places[metric] : stop * width : width]

    def _tally_rows(self, metric: Metric, first: int, stop: int) -> Tally:
        return _tally(self._slice(metric, first, stop).tolist(), self._spans[first:stop].tolist())

    def total(self, metric: Metric) -> Tally:
        whole_rows = self._tally_rows(metric, self._thinned_rows, len(self))
        return whole_rows.plus(self._thinned_totals.get(metric, Tally()))

    def between(self, metric: Metric, start: float, end: float) -> Tally:
        first = bisect_right(self._ends, start)
        return self._tally_rows(metric, first, bisect_right(self._ends, end))

    def at(self, metric: Metric, moment: float) -> tuple[float, float] | None:
        """The time and value of the last sample up to `moment`."""
        row = bisect_right(self._ends, moment) - 1
        if row < 0:
            return None
        (value,) = self._slice(metric, row, row + 1)
        if value < 0:
            return None
        return self._ends[row], value

    def _ranges(self, metric: Metric, first: int, stop: int) -> list[tuple[float, float]]:
        values = self._slice(metric, first, stop)
        thinned = (self._thinned_ranges or {}).get(metric, [])[first:]
        rest = values[len(thinned) :]
        return [*thinned, *zip(rest, rest)]

    def stretches(self, metric: Metric, step: float = 0) -> list[Stretch]:
        """The rows in which it is known. With a `step`, at most one for each that many seconds."""
        rows = zip(self._ends, self._spans, self._slice(metric, 0, len(self)))
        stretches: list[Stretch] = []
        for (end, span, value), (low, high) in zip(rows, self._ranges(metric, 0, len(self))):
            if value < 0:
                continue
            stretch = Stretch(end - span, end, span, span * value, low, high)
            if step and stretches and end // step == stretches[-1].end // step:
                before = stretches.pop()
                seconds, integral = before.seconds + span, before.integral + stretch.integral
                low, high = min(low, before.low), max(high, before.high)
                stretch = Stretch(before.start, end, seconds, integral, low, high)
            stretches.append(stretch)
        return stretches

    def columns(self, metric: Metric, end: float, seconds: float, count: int) -> list[float | None]:
        """A value for each of a graph's `count` columns up to `end`; None where nothing was seen.

        Columns lie on a fixed grid, so that a graph scrolls without changing its shape.
        """
        step = seconds / count
        first_slot = math.ceil(end / step) - count
        ends, spans = self._ends, self._spans
        base = row = bisect_right(ends, first_slot * step)
        last = bisect_right(ends, end + _SLACK_SECONDS)
        groups = {}  # of rows after `base`, by column
        for column in range(count):
            edge = (first_slot + column + 1) * step if column + 1 < count else end + _SLACK_SECONDS
            stop = bisect_right(ends, edge, row, last)
            if stop > row:
                groups[column] = slice(row - base, stop - base)
            elif row < len(ends) and ends[row] - spans[row] < edge:
                # The column is narrower than its sample.
                groups[column] = slice(row - base, row - base + 1)
            row = stop
        columns: list[float | None] = [None] * count
        if not groups:
            return columns
        values = self._slice(metric, base, last + 1)
        summed_up = _summed_up(metric, values, spans[base : last + 1], list(groups.values()))
        for column, value in zip(groups, summed_up):
            if value >= 0:
                columns[column] = value
        return columns

    def _thin(self) -> None:
        old = len(self) - self._capacity // 2
        first = min(bisect_left(self._ends, self._ends[-1] - self._horizon), old - 1)
        for metric in self.metrics:
            newly_thinned = self._tally_rows(metric, self._thinned_rows, old)
            earlier = self._thinned_totals.get(metric, Tally())
            self._thinned_totals[metric] = newly_thinned.plus(earlier)
        ends, spans = self._ends[first:old], self._spans[first:old].tolist()
        buckets = _buckets(ends, self._capacity / 8)
        width = len(self.metrics)
        thinned: array[float] = array(self._values.typecode, [0.0]) * (len(buckets) * width)
        for metric, place in self._places.items():
            values = self._slice(metric, first, old).tolist()
            summed_up = _summed_up(metric, values, spans, buckets)
            thinned[place::width] = array(thinned.typecode, summed_up)
            if self._thinned_ranges:
                ranges = self._ranges(metric, first, old)
                self._thinned_ranges[metric] = [_widest(ranges[bucket]) for bucket in buckets]
        self._thinned_rows = len(buckets)
        self._values[: old * width] = thinned
        self._spans[:old] = array("d", map(sum, map(spans.__getitem__, buckets)))
        self._ends[:old] = array("d", [ends[bucket.stop - 1] for bucket in buckets])


def _widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*ranges)
    return min((low for low in lows if low >= 0), default=_MISSING), max(highs)


def _buckets(ends: Sequence[float], most: float) -> list[slice]:
    """Groups rows into even stretches of time."""
    ideal_step = max((ends[-1] - ends[0]) / most, 1e-3)
    step = 2.0 ** math.ceil(math.log2(ideal_step))  # so that later buckets hold earlier ones whole
    buckets = []
    row = 0
    while row < len(ends):
        edge = math.ceil(ends[row] / step) * step
        stop = max(bisect_right(ends, edge, row), row + 1)
        buckets.append(slice(row, stop))
        row = stop
    return buckets
