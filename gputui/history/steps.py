"""What a job's log has said of its progress over time, beside what might explain a change in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gputui.history.assignment import Assignment
from gputui.history.series import Series
from gputui.model import metrics, thresholds
from gputui.model.metrics import Metric
from gputui.model.progress import Progress

_CAPACITY = 2000

ADVANCE = Metric(key="advance")  # steps a second since the sample before; its means are exact
CLOCK = Metric(key="clock_mhz")  # of the slowest GPU
NEIGHBOURS = Metric(key="neighbours")  # other jobs' processes on its GPUs
BLOCKED = Metric(key="blocked")  # its processes and workers that wait for I/O
LOAD = Metric(key="load")


class _StepSample(Struct, gc=False):
    steps_per_second: float | None
    loss: float | None
    advance: float | None
    clock_mhz: float | None
    neighbours: int
    blocked: int
    load: float | None


class Pace(NamedTuple):
    steps_per_second: float
    start: float
    end: float


class StepHistory:
    def __init__(self, progress: Progress, now: float, patience: float) -> None:
        self.series = Series(
            (*metrics.OF_PROGRESS_GRAPHS, ADVANCE, CLOCK, NEIGHBOURS, BLOCKED, LOAD),
            _CAPACITY,
            ranges=True,
        )
        self.progress = progress
        self.last_seen = now
        self.moved_at = now - (progress.step_age_seconds or 0)  # any counter, an evaluation's too
        self.longest_gap = 0.0  # between two such moves
        self.bad_loss_since: float | None = None
        self.best_pace: Pace | None = None  # the highest mean that it has had from its start on
        self._patience = patience
        self._first_advance_at: float | None = None
        self._steps_since = self._advances_since = 0
        self._latest_advance_at = now

    @property
    def usual_gap(self) -> float | None:
        """Between two advances of the job's own counter. None until some were seen."""
        if self._first_advance_at is None or not self._advances_since:
            return None
        return (self._latest_advance_at - self._first_advance_at) / self._advances_since

    @property
    def silence(self) -> float:
        return self.last_seen - self.moved_at

    @property
    def has_stopped(self) -> bool:
        """For far longer than ever before."""
        longest_usual = self.longest_gap * thresholds.UNUSUAL_PAUSE_FACTOR
        return self.silence >= max(self._patience, longest_usual)

    @property
    def is_pausing(self) -> bool:
        """For longer than ever before, so that its rate falls and says nothing of its pace."""
        return (
            self.knows_its_rhythm and self.silence > self.longest_gap + thresholds.LOG_SLACK_SECONDS
        )

    @property
    def outlook(self) -> Progress:
        """Its progress, with no time to go once its steps have stopped."""
        return replace(self.progress, seconds_left=None) if self.has_stopped else self.progress

    @property
    def knows_its_rhythm(self) -> bool:
        return self._advances_since >= thresholds.LEAST_ADVANCES

    def add(self, progress: Progress, now: float, span: float, gpus: Sequence[Assignment]) -> None:
        before, self.progress = self.progress, progress
        self.last_seen = now
        steps = progress.steps_seen - before.steps_seen
        if not span or steps < 0 or (progress.total != before.total and not progress.is_per_epoch):
            self._forget_pace()  # after a gap, or with another counter
            self.moved_at = now - (progress.step_age_seconds or 0)
            steps = 0
        if steps:
            self._note_advance(steps, now)
            self._note_move(now)
        elif (age := progress.step_age_seconds or 0) < (before.step_age_seconds or 0) + span / 2:
            self._note_move(now - age)
        self.bad_loss_since = (self.bad_loss_since or now) if progress.bad_losses else None
        self.series.add(now, span, _row(progress, steps / span if span else None, gpus))

    def end_at(self, last: Progress) -> None:
        """Takes the position, but not the rate, from a reading of the log once the program has ended."""
        seen = self.progress
        is_same_counter = (
            last.total in (None, seen.total) and last.is_per_epoch == seen.is_per_epoch
        )
        is_further = (last.epoch or 0, last.step or 0) > (seen.epoch or 0, seen.step or 0)
        if is_same_counter and is_further:
            self.moved_at = self.last_seen
            self.progress = replace(
                seen, step=last.step, epoch=last.epoch, loss=last.loss, step_age_seconds=0
            )

    def _note_move(self, moment: float) -> None:
        gap = moment - self.moved_at
        if gap > 0:
            self.moved_at = moment
        if gap > self.longest_gap:
            self.longest_gap = gap

    def _forget_pace(self) -> None:
        self.best_pace = self._first_advance_at = None
        self._steps_since = self._advances_since = 0

    def _note_advance(self, steps: int, now: float) -> None:
        self._latest_advance_at = now
        if self._first_advance_at is None:
            self._first_advance_at = now  # it may end a long start-up, so it only starts the clock
            return
        self._steps_since += steps
        self._advances_since += 1
        seconds = now - self._first_advance_at
        rate = self._steps_since / seconds
        is_young = seconds < self._patience * thresholds.YOUNG_PATIENCES
        if (
            is_young
            and rate > (self.progress.steps_per_second or rate) * thresholds.SKIPPING_FACTOR
        ):
            self._forget_pace()
            return
        if seconds < self._patience * thresholds.USUAL_PACE_PATIENCES or not self.knows_its_rhythm:
            return
        if self.best_pace is None or rate >= self.best_pace.steps_per_second:
            self.best_pace = Pace(rate, self._first_advance_at, now)


def _row(progress: Progress, advance: float | None, gpus: Sequence[Assignment]) -> _StepSample:
    loss = progress.loss if (progress.loss or 0) >= 0 else None  # graphs begin at 0
    lowest_clock = None
    total_load: float = 0
    loads = neighbours = blocked = 0
    for each in gpus:
        gpu = each.gpu
        if gpu.utilization_percent is not None:
            total_load += gpu.utilization_percent
            loads += 1
        if gpu.clock_mhz is not None and (lowest_clock is None or gpu.clock_mhz < lowest_clock):
            lowest_clock = gpu.clock_mhz
        if each.neighbours or gpu.process_count != len(each.processes):
            unlisted = (gpu.process_count or 0) - len(each.processes)
            neighbours += max(unlisted, len(each.neighbours))
        for history in each.processes:
            if history.process.workers_blocked:
                blocked += history.process.workers_blocked
            if history.process.state == "disk-sleep":
                blocked += 1
    load = total_load / loads if loads else None
    return _StepSample(
        progress.steps_per_second, loss, advance, lowest_clock, neighbours, blocked, load
    )
