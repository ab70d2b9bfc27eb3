"""Tells a job's real work from the blips of its start-up."""

from __future__ import annotations

from gputui.model import thresholds

# Of the work that is needed, the most that one sample gives, however long it stands for.
_MOST_FROM_A_SAMPLE = 0.6


class StartUp:
    def __init__(self, patience: float) -> None:
        self.first_burst_at = 0.0
        self.busy_since = 0.0  # the start of the latest burst
        self._patience = patience
        self._needed_seconds = patience * thresholds.WORK_PATIENCES
        self._work_seconds = 0.0  # at full load
        self._bursts = 0
        self._busy_samples = 0

    def rest(self) -> None:
        self._busy_samples = 0

    def forget_work(self) -> None:
        self._work_seconds = 0

    def add(self, now: float, span: float, load: float, is_loading: bool) -> None:
        """Takes a sample with some load."""
        if is_loading and load < thresholds.LOADED_PERCENT:
            self.rest()
            return
        if not self._busy_samples:
            self.busy_since = now - span
            self.first_burst_at = self.first_burst_at or self.busy_since
            self._bursts += 1
        self._busy_samples += 1
        self._work_seconds += min(span, self._needed_seconds * _MOST_FROM_A_SAMPLE) * load / 100

    def is_real_work(self, now: float) -> bool:
        """Heavy for a moment, or light for a good while."""
        if not self._busy_samples:
            return False
        if self._work_seconds >= self._needed_seconds:
            return True
        return self._busy_samples >= thresholds.LEAST_SAMPLES and now - self.busy_since >= self._patience / 2

    def keeps_coming(self, now: float) -> bool:
        """More than a blip or two: this may be all the work that the job ever does."""
        return self._bursts >= thresholds.LEAST_BURSTS and now - self.first_burst_at >= self._patience
