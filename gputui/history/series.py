"""Bounded time series. Old samples are thinned to their means, or to their peaks for memory."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import compress, starmap
from operator import mul, truediv
from struct import Struct
from typing import NamedTuple

from gputui.model.metrics import Metric

_MISSING = -math.inf  # max() passes over it by itself, and it shows in any sum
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


class _Ranges(NamedTuple):
    """The lowest and the highest sample behind each row."""

    lows: array[float]
    highs: array[float]


class _Groups:
    """Rows in groups, each of which is to become one value. All metrics can share this."""

    def __init__(self, spans: list[float], slices: Sequence[slice]) -> None:
        self.slices = slices
        self.spans = list(map(spans.__getitem__, slices))
        self.seconds = list(map(sum, self.spans))


class _GroupedValues:
    """One metric of some grouped rows. The loops run in C, since they are much of a report's cost."""

    def __init__(self, values: array[float], groups: _Groups) -> None:
        # Bytes are compared many times as fast as numbers.
        packed = values.tobytes()
        self._is_constant = packed == packed[: values.itemsize] * len(values)
        self._seconds = groups.seconds
        if self._is_constant:
            self._values = values[:1]
            return
        self._values = values
        self._parts = list(map(values.__getitem__, groups.slices))
        self._integrals = list(map(_integral, groups.spans, self._parts))
        if not math.isfinite(sum(self._integrals)):
            known = list(map(_known, groups.spans, self._parts))
            self._seconds = [sum(spans) for spans, _ in known]
            self._integrals = list(starmap(_integral, known))

    def tally(self) -> Tally:
        """Of all the groups together."""
        peak = max(self._values, default=_MISSING)
        if peak < 0:
            return Tally()
        seconds = sum(self._seconds)
        return Tally(seconds, seconds * peak if self._is_constant else sum(self._integrals), peak)

    def summed_up(self, is_peak: bool) -> list[float]:
        """The one value that stands for each group."""
        if self._is_constant:
            return self._values.tolist() * len(self._seconds)
        if is_peak:
            return list(map(max, self._parts))
        if all(self._seconds):
            return list(map(truediv, self._integrals, self._seconds))
        # A first sample stands for no time.
        groups = zip(self._integrals, self._seconds, self._parts)
        return [integral / seconds if seconds else max(part) for integral, seconds, part in groups]


def _tally(spans: Sequence[float], values: Sequence[float]) -> Tally:
    peak = max(values, default=_MISSING)
    if peak < 0:
        return Tally()
    integral = _integral(spans, values)
    if not math.isfinite(integral):
        return _tally(*_known(spans, values))
    return Tally(sum(spans), integral, peak)


def _integral(spans: Iterable[float], values: Iterable[float]) -> float:
    integral: float = sum(map(mul, spans, values))
    return integral


def _known(spans: Sequence[float], values: Sequence[float]) -> tuple[list[float], list[float]]:
    is_known = [value >= 0 for value in values]
    return list(compress(spans, is_known)), list(compress(values, is_known))


@cache
def _layout(
    metrics: tuple[Metric, ...], typecode: str
) -> tuple[dict[Metric, int], Callable[[object], bytes]]:
    """Each metric's place in a row, and what packs a row from a GPU or a process.

    That is compiled, as a namedtuple's methods are, since a loop would take twice as long.
    """
    places = {metric: place for place, metric in enumerate(metrics)}
    values = [f"missing if (value := subject.{each.key}) is None else value" for each in metrics]
    names = {"pack": Struct(f"{len(metrics)}{typecode}").pack, "missing": _MISSING}
    return places, eval(f"lambda subject: pack({', '.join(values)})", names)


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
        self._capacity = capacity
        self._horizon = horizon
        self._ends = array("d")
        self._spans = array("d")
        self._values: array[float] = array("d") if exact else array("f")
        self._places, self._pack = _layout(metrics, self._values.typecode)
        self._thinned_rows = 0  # at the front
        self._thinned_totals: dict[Metric, Tally] = {}  # their true sums and peaks
        # The lowest and highest sample behind each of them, if `ranges` asks for that.
        self._thinned_ranges: dict[Metric, _Ranges] | None = None
        if ranges:
            self._thinned_ranges = {
                metric: _Ranges(self._array(), self._array()) for metric in metrics
            }

    def __len__(self) -> int:
        return len(self._ends)

    def _array(self, values: Iterable[float] = ()) -> array[float]:
        return array(self._values.typecode, values)

    def add(self, end: float, span: float, subject: object) -> None:
        """Takes each metric from the attribute of `subject` that its key names."""
        self._ends.append(end)
        self._spans.append(span)
        self._values.frombytes(self._pack(subject))
        if len(self._ends) > self._capacity:
            self._thin()

    def _slice(self, metric: Metric, first: int, stop: int) -> array[float]:
        width = len(self.metrics)
        return self._values[first * width + self._places[metric] : stop * width : width]

    def _tally_rows(self, metric: Metric, first: int, stop: int) -> Tally:
        return _tally(self._spans[first:stop], self._slice(metric, first, stop))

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

    def _ranges(self, metric: Metric, first: int, stop: int) -> _Ranges:
        values = self._slice(metric, first, stop)
        if self._thinned_ranges is None:
            return _Ranges(values, values)
        lows, highs = self._thinned_ranges[metric]
        whole = values[len(lows) - first :]
        return _Ranges(lows[first:] + whole, highs[first:] + whole)

    def stretches(self, metric: Metric, step: float = 0) -> list[Stretch]:
        """The rows in which it is known. With a `step`, at most one for each that many seconds."""
        values, ranges = self._slice(metric, 0, len(self)), self._ranges(metric, 0, len(self))
        stretches: list[Stretch] = []
        for end, span, value, low, high in zip(self._ends, self._spans, values, *ranges):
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
        grouped = _Groups(spans[base : last + 1].tolist(), list(groups.values()))
        summed_up = _GroupedValues(self._slice(metric, base, last + 1), grouped).summed_up(
            metric.is_peak
        )
        for column, value in zip(groups, summed_up):
            if value >= 0:
                columns[column] = value
        return columns

    def _thin(self) -> None:
        old = len(self) - self._capacity // 2
        oldest_kept = min(self._ends[-1] - self._horizon, self._ends[old - 1])
        seconds = self._ends[old - 1] - self._ends[bisect_left(self._ends, oldest_kept)]
        step = _even_step(seconds, self._capacity / 8)
        for metric, tally in self._merge(self._thinned_rows, old, step).items():
            self._thinned_totals[metric] = tally.plus(self._thinned_totals.get(metric, Tally()))
        if self._thinned_rows > self._capacity / 4:
            self._merge(0, self._thinned_rows, step)
        self._drop(bisect_left(self._ends, oldest_kept))

    def _merge(self, first: int, stop: int, step: float) -> dict[Metric, Tally]:
        """Makes one row of these for each `step`, and returns what they added up to."""
        ends = self._ends[first:stop]
        buckets = _buckets(ends, step)
        groups = _Groups(self._spans[first:stop].tolist(), buckets)
        width = len(self.metrics)
        merged = self._array([0.0]) * (len(buckets) * width)
        tallies = {}
        for metric, place in self._places.items():
            column = _GroupedValues(self._slice(metric, first, stop), groups)
            tallies[metric] = column.tally()
            merged[place::width] = self._array(column.summed_up(metric.is_peak))
            if self._thinned_ranges:
                lows, highs = self._ranges(metric, first, stop)
                kept = self._thinned_ranges[metric]
                kept.lows[first:] = self._array(_lowest(lows[each]) for each in buckets)
                kept.highs[first:] = self._array(max(highs[each]) for each in buckets)
        self._thinned_rows = first + len(buckets)
        self._values[first * width : stop * width] = merged
        self._spans[first:stop] = array("d", groups.seconds)
        self._ends[first:stop] = array("d", [ends[bucket.stop - 1] for bucket in buckets])
        return tallies

    def _drop(self, rows: int) -> None:
        """Of the thinned ones."""
        self._thinned_rows -= rows
        del self._ends[:rows], self._spans[:rows], self._values[: rows * len(self.metrics)]
        for ranges in (self._thinned_ranges or {}).values():
            del ranges.lows[:rows], ranges.highs[:rows]


def _lowest(values: Sequence[float]) -> float:
    if (lowest := min(values)) >= 0:
        return lowest
    return min((value for value in values if value >= 0), default=_MISSING)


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
