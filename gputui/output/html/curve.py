"""A figure over time, thinned to a bounded number of stretches that keep their mean and their range."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

_MOST_STRETCHES = 2000


class Stretch(Struct, gc=False):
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

    def absorb(self, later: Stretch) -> None:
        self.end = later.end
        self.seconds += later.seconds
        self.integral += later.integral
        if later.low < self.low:
            self.low = later.low
        if later.high > self.high:
            self.high = later.high


class Curve:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self._step = 0.001
        self._slot = 0.0

    def add(self, end: float, span: float, value: float | None) -> None:
        """A sample stands for the `span` seconds before it."""
        if value is None:
            return
        stretch = Stretch(end - span, end, span, span * value, value, value)
        slot = end // self._step
        if self.stretches and slot == self._slot:
            self.stretches[-1].absorb(stretch)
            return
        self.stretches.append(stretch)
        if len(self.stretches) > _MOST_STRETCHES:
            self._step = 2 * (end - self.stretches[0].end) / _MOST_STRETCHES
            self.stretches = self.thinned(self._step)
        self._slot = end // self._step

    def thinned(self, step: float) -> list[Stretch]:
        """At most one stretch for each `step` seconds."""
        thinned: list[Stretch] = []
        for stretch in self.stretches:
            if thinned and stretch.end // step == thinned[-1].end // step:
                thinned[-1].absorb(stretch)
            else:
                thinned.append(replace(stretch))
        return thinned

    @property
    def was_above_zero(self) -> bool:
        return any(stretch.high for stretch in self.stretches)

    def whole(self) -> Stretch | None:
        thinned = self.thinned(float("inf"))
        if not thinned:
            return None
        return thinned[0]
