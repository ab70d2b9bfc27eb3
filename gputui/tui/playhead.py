"""Which moment the view shows: now, a paused moment, or one that moves through a recording."""

from __future__ import annotations

import time

from gputui.model.snapshot import Snapshot
from gputui.tui.feed import Feed

SPEEDS = (1, 2, 5, 10, 30, 60, 300, 1800)


class Playhead:
    def __init__(self, feed: Feed) -> None:
        self.moment: float | None = None  # None follows the newest sample
        self.playing = False
        self.speed = 10
        self._feed = feed
        self._history = feed.analysis.history
        self._held: list[Snapshot] = []  # so that a paused picture outlasts the thinning of the past
        self._advanced_at = 0.0
        self._started = not feed.source.recorded
        self._finished = False

    @property
    def is_still(self) -> bool:
        return self.moment is not None and not self.playing

    def snapshots(self) -> list[Snapshot]:
        if self.moment is not None:
            return self._held
        latest = [host.snapshot for host in self._history.hosts.values()]
        if self._feed.source.recorded:
            return [snapshot for snapshot in latest if self._history.now - snapshot.time <= snapshot.gap_seconds]
        return latest

    def go_to(self, moment: float) -> None:
        self.moment = min(max(moment, self._history.start), self._history.now)
        self._held = self._feed.archive.at(self.moment)
        if not self._held and not self._feed.source.recorded:
            self.moment = self._feed.archive.step(self.moment, forward=False) or self._history.start
            self._held = self._feed.archive.at(self.moment)

    def go_to_now(self) -> None:
        self.moment, self.playing = None, False

    def toggle(self) -> None:
        if not self._history.hosts:
            return
        if self.moment is None:
            self._held, self.moment = self.snapshots(), self._history.now
        elif self._feed.source.recorded:
            self.playing, self._advanced_at = not self.playing, time.monotonic()
        else:
            self.go_to_now()

    def step(self, forward: bool, seconds: float = 0) -> None:
        """To the neighbouring sample, or the first that is at least `seconds` away."""
        if not self._history.hosts:
            return
        here = self.moment or self._history.now
        if not forward:
            here = min([here, *(snapshot.time for snapshot in self.snapshots()[:1])])
        target = self._feed.archive.step(here + (seconds if forward else -seconds), forward)
        self.playing = False
        if target is None and forward:
            self.go_to_now()
        else:
            self.go_to(target or self._history.start)

    def change_speed(self, faster: bool) -> None:
        place = SPEEDS.index(self.speed) + (1 if faster else -1)
        self.speed = SPEEDS[min(max(place, 0), len(SPEEDS) - 1)]

    def advance(self) -> None:
        source, now = self._feed.source, time.monotonic()
        if not self._started and self._history.hosts:
            self._started, self.playing, self._advanced_at = True, True, now
            self.go_to(self._history.start)
        if source.final_time and not self._finished:
            self._finished = True
            self.go_to(source.final_time)
        if self.playing and self.moment is not None:
            target, self._advanced_at = self.moment + (now - self._advanced_at) * self.speed, now
            if not self._held:
                target = self._feed.archive.step(self.moment, forward=True) or target  # over a gap
            self.go_to(target)
            if target >= self._history.now and source.progress is None:
                self.go_to_now()
