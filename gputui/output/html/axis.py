"""The time axis that all the graphs of a page share, in local time."""

from __future__ import annotations

import math
from datetime import datetime, timedelta
from typing import NamedTuple

WIDTH = 1000  # of a graph, in its own units
_MOST_TICKS = 7
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(_MINUTE, 2 * _MINUTE, 5 * _MINUTE, 10 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE),
    *(_HOUR, 2 * _HOUR, 3 * _HOUR, 4 * _HOUR, 6 * _HOUR, 12 * _HOUR),
)


class Tick(NamedTuple):
    percent: float
    label: str


class Axis:
    def __init__(self, start: float, end: float, points: int) -> None:
        self.start = start
        self.seconds = max(end - start, 1)
        self.end = start + self.seconds
        self.step = self.seconds / points  # the time that one point of a graph stands for
        self.ticks = self._ticks()

    def x(self, moment: float) -> int:
        share = (moment - self.start) / self.seconds
        return round(min(max(share, 0), 1) * WIDTH)

    def _ticks(self) -> list[Tick]:
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
        first = datetime.fromtimestamp(self.start)
        midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
        # Counted on the clock's face, so that ticks stay on round times when summer time begins.
        local = midnight + timedelta(seconds=(first - midnight).total_seconds() // step * step)
        ticks: list[Tick] = []
        while (moment := local.timestamp()) <= self.end:
            exists = datetime.fromtimestamp(moment) == local
            if moment >= self.start and exists:
                percent = round(100 * (moment - self.start) / self.seconds, 1)
                ticks.append(Tick(percent, _label(local, step)))
            local += timedelta(seconds=step)
        return ticks


def _label(local: datetime, step: int) -> str:
    if step < _MINUTE:
        return f"{local:%H:%M:%S}"
    if local.hour or local.minute:
        return f"{local:%H:%M}"
    return f"{local:%b} {local.day}"


def zone_at(moment: float) -> str:
    local = datetime.fromtimestamp(moment).astimezone()
    offset = local.isoformat()[-6:]
    if offset == "+00:00":
        return "UTC"
    return f"{local:%Z} (UTC{offset})"
