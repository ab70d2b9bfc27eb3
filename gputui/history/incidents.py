"""A GPU's Xids, grouped by the fault that raised them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from gputui.model import thresholds

_KEPT = 16


class Incident:
    def __init__(self, number: int, now: float) -> None:
        self.number = number
        self.since = now
        self.last_at = now
        self.xids: list[int] = []  # in the order of their first coming
        self.pids: set[int] = set()  # that were on the GPU

    def takes(self, xids: tuple[int, ...], now: float) -> bool:
        pause = now - self.last_at
        if set(xids).issubset(self.xids):
            return pause <= thresholds.REPEATED_XID_SECONDS
        return pause <= thresholds.INCIDENT_SECONDS


class Incidents:
    def __init__(self) -> None:
        self.latest: deque[Incident] = deque(maxlen=_KEPT)  # oldest first
        self.count = 0

    def add(self, xids: tuple[int, ...], now: float, pids: Iterable[int]) -> None:
        if not self.latest or not self.latest[-1].takes(xids, now):
            self.latest.append(Incident(self.count, now))
            self.count += 1
        incident = self.latest[-1]
        incident.last_at = now
        incident.xids = list(dict.fromkeys([*incident.xids, *xids]))
        incident.pids.update(pids)
