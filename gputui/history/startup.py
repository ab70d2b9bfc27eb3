"""Tells a job's real work from the blips of its start-up."""

from __future__ import annotations

from gputui.history.moment import Moment
from gputui.history.totals import Totals
from gputui.model import thresholds

# Of the work that is needed, the most that one sample gives, however long it stands for.
_MOST_FROM_A_SAMPLE = 0.6


class StartUp:
    def __init__(self, patience: float) -> None:
        self.first_burst_at = 0.0
        self.burst: Totals | None = None  # the present one
        self._patience = patience
        self._needed_seconds = patience * thresholds.WORK_PATIENCES
        self._work_seconds = 0.0  # at full load
        self._bursts = 0

    def rest(self) -> None:
        self.burst = None

    def forget_work(self) -> None:
        self._work_seconds = 0

    def add(self, now: float, span: float, moment: Moment, is_loading: bool) -> None:
        """Takes a sample with some load."""
        load = moment.load
        if is_loading and load < thresholds.LOADED_PERCENT:
            self.rest()
            return
        if self.burst is None:
            self.burst = Totals(now - span)
            self.first_burst_at = self.first_burst_at or self.burst.start
            self._bursts += 1
        self.burst.add(1, span, span * load)
        self.burst.waited_seconds += span * moment.lost_share
        if not span and load >= thresholds.HALF_UTILIZATION_PERCENT:
            self._work_seconds = self._needed_seconds  # it was hard at work when first seen
        self._work_seconds += min(span, self._needed_seconds * _MOST_FROM_A_SAMPLE) * load / 100

    def is_real_work(self) -> bool:
        """Heavy for a moment, or light for a good while."""
        if self.burst is None:
            return False
        if self._work_seconds >= self._needed_seconds:
            return True
        has_lasted = self.burst.seconds >= self._patience / 2
        return has_lasted and self.burst.samples >= thresholds.LEAST_SAMPLES

    def keeps_coming(self, now: float) -> bool:
        """More than a blip or two: this may be all the work that the job ever does."""
        has_lasted = now - self.first_burst_at >= self._patience
        return has_lasted and self._bursts >= thresholds.LEAST_BURSTS
