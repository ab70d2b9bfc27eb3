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


class _Rows:
    """Some rows of one metric, to be summed up. The loops run in C, since they are most of a report's cost."""

    def __init__(self, values: array[float], spans: list[float]) -> None:
        # Bytes are compared many times as fast as numbers.
        packed = values.tobytes()
        self._is_constant = packed == packed[: values.itemsize] * len(values)
        self._spans = spans
        if self._is_constant:
            self._values = values[:1].tolist()
            return
        self._values = values.tolist()
        if _MISSING in self._values:
            self._spans = [span if value >= 0 else 0 for span, value in zip(spans, self._values)]
        self._integrals = list(map(mul, self._spans, self._values))

    def tally(self, first: int = 0) -> Tally:
        peak = max(self._values if self._is_constant else self._values[first:], default=_MISSING)
        if peak < 0:
            return Tally()
        seconds = sum(self._spans[first:])
        if self._is_constant:
            return Tally(seconds, seconds * peak, peak)
        return Tally(seconds, sum(self._integrals[first:]), peak)

    def summed_up(self, groups: Sequence[slice], is_peak: bool) -> list[float]:
        """The one value that stands for each group."""
        if self._is_constant:
            return self._values * len(groups)
        if is_peak:
            return list(map(max, map(self._values.__getitem__, groups)))
        integrals = map(sum, map(self._integrals.__getitem__, groups))
        seconds = list(map(sum, map(self._spans.__getitem__, groups)))
        if all(seconds):
            return list(map(truediv, integrals, seconds))
        # A first sample stands for no time.
        means = []
        for integral, duration, group in zip(integrals, seconds, groups):
            if duration:
                means.append(integral / duration)
            else:
                means.append(max(self._values[group]))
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
        self._thinned_seconds = 0.0  # that each of them stands for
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
        if len(self._ends) > self._capacity:
            self._thin()
        self._room = min(_UNPACKED_ROWS, self._capacity + 1 - len(self._ends))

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
        return _Rows(self._slice(metric, first, stop), self._spans[first:stop].tolist()).tally()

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
        rows = _Rows(self._slice(metric, base, last + 1), spans[base : last + 1].tolist())
        summed_up = rows.summed_up(list(groups.values()), metric.is_peak)
        for column, value in zip(groups, summed_up):
            if value >= 0:
                columns[column] = value
        return columns

    def _thin(self) -> None:
        old = len(self) - self._capacity // 2
        oldest_kept = min(self._ends[-1] - self._horizon, self._ends[old - 1])
        seconds = self._ends[old - 1] - self._ends[bisect_left(self._ends, oldest_kept)]
        step = _even_step(seconds, self._capacity / 8)
        # Unless the step has grown, only the last of the thinned rows can take in more.
        first = 0 if step > self._thinned_seconds else self._thinned_rows - 1
        self._merge(first, old, _buckets(self._ends[first:old], step))
        self._thinned_seconds = step
        self._drop(bisect_left(self._ends, oldest_kept))

    def _merge(self, first: int, stop: int, buckets: list[slice]) -> None:
        """Makes one row of each bucket of these rows. Those not thinned before join the totals."""
        ends, spans = self._ends[first:stop], self._spans[first:stop].tolist()
        width = len(self.metrics)
        merged: array[float] = array(self._values.typecode, [0.0]) * (len(buckets) * width)
        for metric, place in self._places.items():
            rows = _Rows(self._slice(metric, first, stop), spans)
            earlier = self._thinned_totals.get(metric, Tally())
            self._thinned_totals[metric] = rows.tally(self._thinned_rows - first).plus(earlier)
            merged[place::width] = array(merged.typecode, rows.summed_up(buckets, metric.is_peak))
            if self._thinned_ranges:
                ranges = self._ranges(metric, first, stop)
                self._thinned_ranges[metric][first:] = [_widest(ranges[each]) for each in buckets]
        self._thinned_rows = first + len(buckets)
        self._values[first * width : stop * width] = merged
        self._spans[first:stop] = array("d", map(sum, map(spans.__getitem__, buckets)))
        self._ends[first:stop] = array("d", [ends[bucket.stop - 1] for bucket in buckets])

    def _drop(self, rows: int) -> None:
        """Of the thinned ones."""
        self._thinned_rows -= rows
        del self._ends[:rows], self._spans[:rows], self._values[: rows * len(self.metrics)]
        for ranges in (self._thinned_ranges or {}).values():
            del ranges[:rows]


def _widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*ranges)
    return min((low for low in lows if low >= 0), default=_MISSING), max(highs)


def _even_step(seconds: float, most: float) -> float:
    """A power of two, so that later buckets hold earlier ones whole."""
    return 2.0 ** math.ceil(math.log2(max(seconds / most, 1e-3)))


def _buckets(ends: Sequence[float], step: float) -> list[slice]:
    """Groups rows into even stretches of time."""
    buckets = []
    row = 0
    while row < len(ends):
        edge = math.ceil(ends[row] / step) * step
        stop = max(bisect_right(ends, edge, row), row + 1)
        buckets.append(slice(row, stop))
        row = stop
    return buckets
