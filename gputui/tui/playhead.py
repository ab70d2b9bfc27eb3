"""Which moment the view shows: now, a paused moment, or one that moves through a recording."""

from __future__ import annotations

import time

from gputui.history.index import History
from gputui.model.snapshot import Snapshot
from gputui.tui.feed import Feed

SPEEDS = (1, 2, 5, 10, 30, 60, 300, 1800)


class Playhead:
    def __init__(self, feed: Feed) -> None:
        self.moment: float | None = None  # None follows the newest sample
        self.playing = False
        self.speed = 10
        self._feed = feed
        self._held: list[Snapshot] = []  # so that a paused picture outlasts the archive's thinning
        self._advanced_at = 0.0
        self._started = not feed.source.recorded
        self._finished = False

    @property
    def _history(self) -> History:
        return self._feed.pipeline.history

    @property
    def is_still(self) -> bool:
        return self.moment is not None and not self.playing

    def snapshots(self) -> list[Snapshot]:
        if self.moment is not None:
            return self._held
        with self._feed.lock:
            latest = list(self._feed.pipeline.latest.values())
        if not self._feed.source.recorded:
            return latest
        end = self._history.now
        return [snapshot for snapshot in latest if end - snapshot.time <= snapshot.gap_seconds]

    def go_to(self, moment: float) -> None:
        with self._feed.lock:
            archive = self._feed.archive
            self.moment = min(max(moment, self._history.start), self._history.now)
            self._held = archive.at(self.moment)
            if not self._held and not self._feed.source.recorded:
                self.moment = archive.step(self.moment, forward=False) or self._history.start
                self._held = archive.at(self.moment)

    def hold_at(self, moment: float) -> None:
        self.playing = False
        self.go_to(moment)

    def go_to_now(self) -> None:
        self.moment = None
        self.playing = False

    def toggle(self) -> None:
        if not self._history.hosts:
            return
        if self.moment is None:
            self._held = self.snapshots()
            self.moment = self._history.now
        elif self._feed.source.recorded:
            self.playing = not self.playing
            self._advanced_at = time.monotonic()
        else:
            self.go_to_now()

    def step(self, forward: bool, seconds: float = 0) -> None:
        """To the neighbouring sample, or the first that is at least `seconds` away."""
        if not self._history.hosts:
            return
        here = self.moment or self._history.now
        if forward:
            here += seconds
        else:
            for snapshot in self.snapshots()[:1]:
                here = min(here, snapshot.time)
            here -= seconds
        with self._feed.lock:
            target = self._feed.archive.step(here, forward)
        if target is None and forward:
            self.go_to_now()
        else:
            self.hold_at(target or self._history.start)

    def change_speed(self, steps: int) -> None:
        place = SPEEDS.index(self.speed) + steps
        self.speed = SPEEDS[min(max(place, 0), len(SPEEDS) - 1)]

    def advance(self) -> None:
        source = self._feed.source
        if not self._started and self._history.hosts:
            self._started = self.playing = True
            self._advanced_at = time.monotonic()
            self.go_to(self._history.start)
        if source.final_time and not self._finished:
            self._finished = True
            self.go_to(source.final_time)
        if self.playing and self.moment is not None:
            self._play_on(self.moment)

    def _play_on(self, moment: float) -> None:
        now = time.monotonic()
        target = moment + (now - self._advanced_at) * self.speed
        self._advanced_at = now
        if not self._held:  # in a gap
            with self._feed.lock:
                target = self._feed.archive.step(moment, forward=True) or target
        self.go_to(target)
        if target >= self._history.now and self._feed.source.progress is None:
            self.go_to_now()
