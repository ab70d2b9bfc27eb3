"""Time that never runs backwards, whatever the wall clock does."""

from __future__ import annotations

import time
from datetime import datetime, timezone

_LATEST = 32_503_680_000  # the year 3000


class Instant(float):
    """Seconds since 1970, written as ISO 8601 in UTC."""

    __slots__ = ()

    def iso(self) -> str:
        moment = datetime.fromtimestamp(round(self, 3), timezone.utc)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @classmethod
    def of(cls, moment: datetime) -> Instant:
        seconds = moment.timestamp()
        if not 0 <= seconds < _LATEST:
            raise ValueError(f"{moment} is not a plausible time")
        return cls(seconds)


class Steady:
    """Carries a stream of times across a clock that was set back, keeping its order and its pace."""

    def __init__(self) -> None:
        self._latest = 0.0
        self._step = 1.0
        self._offset = 0.0

    def __call__(self, wall: float) -> Instant:
        if wall + self._offset < self._latest:
            self._offset = self._latest + self._step - wall
        elif wall > self._latest:
            self._offset = 0.0
        moment = wall + self._offset
        if self._latest and moment > self._latest:
            self._step = min(moment - self._latest, 60)
        self._latest = moment
        return Instant(moment)

    def now(self) -> Instant:
        return self(round(time.time(), 3))
