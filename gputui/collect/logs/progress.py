"""Works out a job's progress from its log: which of the counters is the job's own, and what it says."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable

from msgspec.structs import replace

from gputui.collect.logs.counters import RateWindow, StepCounter, takes_over
from gputui.collect.logs.prefixes import LONGEST_LINE, split_prefix
from gputui.collect.logs.shapes import BAR, EPOCH, Loss, Mention, loss_in, mentions_in, plans_in
from gputui.model.progress import Progress

_LINE_END = re.compile(r"[\r\n]+")
_WORTH_READING = re.compile(r"[0-9]|oss|OSS")
_UP = "\x1b[A"  # tqdm goes back up after it has drawn a bar below another
_MOST_COUNTERS = 64
_MEASURED_SECONDS = 30
_ROUGH_SECONDS = 4  # will do where the log has no rate of its own
_CLOCK_SECONDS = 10  # the times in lines are read to the second
_BRIEF_SECONDS = 10
_CLOSING_LINES, _CLOSING_SECONDS = 5, 60  # what a job may take to end after its last step
_SLOWEST, _FASTEST = 1e-7, 1e9
_LARGEST = 10**15  # so that no text makes a figure that a recording cannot hold


class ProgressParser:
    """Takes a log's lines in order. If it is told the time as the log grows, it measures the rate."""

    def __init__(self) -> None:
        self._counters: dict[Hashable, StepCounter] = {}
        self._own: StepCounter | None = None
        self._last: StepCounter | None = None  # the last that advanced, of any kind
        self._lines_since_own = 0
        self._file: Hashable = None
        self._files_with_gaps: set[Hashable] = set()
        self._plans = _Plans()
        self._epochs = _Epochs()
        self._losses = _Losses()
        self._has_moved = False
        self._moved_at: float | None = None
        self._timed: tuple[StepCounter, int] | None = None  # with its position at the time
        self._window = RateWindow()
        self._is_measured = False
        self._steps_seen = 0

    def turn_to(self, file: Hashable) -> None:
        """Says which file the next lines and gaps are of, where a job has several."""
        self._file = file

    def feed(self, text: str) -> None:
        """Whole lines, or redraws of a bar."""
        for line in _LINE_END.split(text):
            self.read_line(line)

    def read_line(self, line: str) -> bool:
        """Whether the job's own counter advanced in this line, which is as the log has it, less CR and LF."""
        line = line[:LONGEST_LINE]
        if not _WORTH_READING.search(line):
            return False
        self._lines_since_own += 1
        rank, text = split_prefix(line)
        has_advanced = False
        for part, mention in mentions_in(text.lower()):
            if mention and mention.name == BAR:
                mention.is_nested = _UP in line
            has_advanced |= self._read(part, mention, rank)
        return has_advanced

    def skip(self) -> None:
        """Says that a part of the log is left out here, as between its head and its tail."""
        self._files_with_gaps.add(self._file)
        if self._epochs.file == self._file:
            self._epochs.note_gap()
        if self._losses.file == self._file:
            self._losses.latest = None
        for counter in self._counters.values():
            if counter.file == self._file:
                counter.note_gap()

    def note_time(self, written_at: float) -> None:
        """Says when the lines since the last call were written, by any steady clock."""
        if self._has_moved:
            written_at = self._moved_at = max(written_at, self._moved_at or written_at)
        self._has_moved = False
        own = self._own
        if own is None or own.is_after_a_gap:
            return
        if self._timed is None or self._timed[0] is not own:
            self._window = RateWindow()
        elif own.position != self._timed[1]:
            self._steps_seen += max(own.position - self._timed[1], 0)
            self._window.add(written_at, own.position)
        self._timed = (own, own.position)
        # Once it is measured, a rate of the log's own that turns up later does not take its place.
        needed = _MEASURED_SECONDS if _told_rate(own) and not self._is_measured else _ROUGH_SECONDS
        self._is_measured = self._window.seconds >= needed

    def progress(self, now: float = 0) -> Progress | None:
        """None until a counter has advanced. `now` is by the clock of `note_time`."""
        own = self._own
        if own and own.is_after_a_gap:  # how far it has got since is unknown
            return None
        if own is None and not self._epochs.has_fraction_risen:
            return None
        age = None if self._moved_at is None else max(int(now - self._moved_at), 0)
        if own and self._was_a_chore(own, age):
            return None
        loss = self._losses.latest
        progress = Progress(
            epoch=self._epochs.number,
            epochs=self._epochs.count or self._plans.total(EPOCH, self._epochs.number or 0),
            loss=loss.value if loss and math.isfinite(loss.value) else None,
            bad_losses=self._losses.bad if loss else None,
            steps_seen=min(self._steps_seen, _LARGEST),
            step_age_seconds=age,
        )
        return self._with_steps(progress, own, now) if own else progress

    def _read(self, text: str, mention: Mention | None, rank: int | None) -> bool:
        loss = loss_in(text)
        if loss is None and (mention is None or mention.total is None):
            self._plans.read(text)
        if mention is None or self._epochs.is_a_fraction(mention):
            return self._read_uncounted(mention, loss)
        if mention.total is not None and not mention.step <= mention.total > 0:
            return False
        if not mention.is_aside:
            mention.is_training |= loss is not None or self._epochs.is_just_announced
        counter, has_advanced = self._count(mention, rank)
        if has_advanced:
            self._note_advance(counter)
        if mention.is_aside or counter.latest is not mention:
            return False
        if counter is self._own:
            self._lines_since_own = 0
        self._epochs.take(mention, self._own, counter, is_summary=loss is not None)
        own = self._own or counter
        is_of_an_evaluation = (
            counter is not own and not counter.is_of_epochs and self._losses.is_own
        )
        if loss and not is_of_an_evaluation:
            place = (own.position, self._epochs.number)
            self._losses.take(loss, place, self._file, is_own=counter is own)
        return has_advanced and counter is self._own

    def _read_uncounted(self, mention: Mention | None, loss: Loss | None) -> bool:
        """A line with no step may still have a loss, or an epoch such as 1.97."""
        has_risen = mention is not None and self._epochs.take_fraction(mention, self._file)
        self._has_moved |= has_risen
        if loss:
            last = self._last
            if last and not last.is_inner and last.latest.step != last.latest.total:
                last.is_training = True
            place = (self._own and self._own.position, self._epochs.number)
            self._losses.take(loss, place, self._file, is_own=False)
        return has_risen and self._own is None

    def _count(self, mention: Mention, rank: int | None) -> tuple[StepCounter, bool]:
        key = (mention.name, mention.total, mention.is_aside)
        known = self._counters.pop(key, None)
        is_whole = self._file not in self._files_with_gaps
        counter = known or StepCounter(mention, rank, self._file, is_whole)
        counter.file = self._file
        self._counters[key] = counter  # the most recent come last
        if len(self._counters) > _MOST_COUNTERS:
            others = (key for key, other in self._counters.items() if other is not self._own)
            del self._counters[next(others)]
        return counter, known is not None and known.take(mention, rank)

    def _note_advance(self, counter: StepCounter) -> None:
        self._has_moved = True
        last, self._last = self._last, counter
        own = self._own
        if counter is own:
            if last and last is not own and last.is_near_its_end and not own.is_of_epochs:
                last.is_inner = True
            return
        counter.note_passing(own)
        if takes_over(counter, own):
            self._own = counter

    def _was_a_chore(self, own: StepCounter, age: int | None) -> bool:
        """It said nothing of what it counted, it is over, and the job has gone on without it."""
        if own.is_training or own.latest.step != own.latest.total:
            return False
        if own.expected_seconds < _BRIEF_SECONDS and self._lines_since_own > _CLOSING_LINES:
            return True
        return age is not None and age > _CLOSING_SECONDS

    def _with_steps(self, progress: Progress, own: StepCounter, now: float) -> Progress:
        step, total = own.latest.step, own.latest.total
        is_per_epoch = self._is_per_epoch(own, progress.epochs)
        if total is None and not is_per_epoch:
            is_per_epoch = False
            total = self._planned_total(own)
        steps_left = None if total is None else total - step
        if is_per_epoch is not False:
            steps_left = self._steps_left_in_all_epochs(own, progress.epochs, is_per_epoch)
        rate, is_measured = self._rate(own, 0 if steps_left == 0 else now)
        seconds_left = None
        if rate and steps_left is not None and steps_left / rate < _LARGEST:
            seconds_left = round(steps_left / rate)
        return replace(
            progress,
            step=step,
            total=total,
            steps_per_second=rate and float(f"{rate:.4g}"),
            seconds_left=seconds_left,
            is_per_epoch=is_per_epoch is not False,  # in doubt, this claims less
            is_rate_measured=is_measured,
            first_step=own.first_step,
        )

    def _planned_total(self, own: StepCounter) -> int | None:
        if own.latest.name == BAR:  # it would show the total if it counted those steps
            return None
        return self._plans.total(EPOCH if own.is_of_epochs else "step", own.latest.step)

    def _is_per_epoch(self, own: StepCounter, epochs: int | None) -> bool | None:
        """None where it may be either, as `epoch 1/5, step 10/600` may."""
        latest, epoch = own.latest, self._epochs.number
        if own.is_per_epoch is not None:
            return own.is_per_epoch
        if epoch is None:
            return own.is_inner
        if own.is_of_epochs or isinstance(epoch, float) or latest.name.startswith("global"):
            return False
        if latest.total and latest.total == self._plans.total("step", latest.step):
            return False
        if own.is_inner or (own.counts_batches and latest.epoch is not None):
            return True
        if latest.total and epochs:
            epochs_if_it_counts_all = epochs * latest.step / latest.total
            if not self._epochs.done - 1 <= epochs_if_it_counts_all <= self._epochs.done + 2:
                return True
        return False if epochs == 1 else None

    def _steps_left_in_all_epochs(
        self, own: StepCounter, epochs: int | None, is_per_epoch: bool | None
    ) -> int | None:
        if not (is_per_epoch and epochs and own.latest.total) or self._epochs.number is None:
            return None
        if self._plans.total("step", own.position):  # which may end it sooner
            return None
        return max((epochs - self._epochs.done) * own.latest.total - own.latest.step, 0)

    def _rate(self, own: StepCounter, now: float) -> tuple[float | None, bool]:
        """And whether it was measured."""
        is_measured = self._is_measured and self._timed is not None and self._timed[0] is own
        rate = self._window.rate(now) if is_measured else _told_rate(own)
        if rate is None or not _SLOWEST < rate < _FASTEST:
            return None, False
        return rate, is_measured


def _told_rate(counter: StepCounter) -> float | None:
    """The log's own: by the times in its lines, or else as it prints it."""
    if counter.by_clock.seconds >= _CLOCK_SECONDS:
        return counter.by_clock.rate()
    return counter.latest.rate


class _Epochs:
    """The epoch that is running, from the own counter's line or from lines of its own."""

    def __init__(self) -> None:
        self.number: float | None = None  # as the log has it
        self.count: int | None = None
        self.done = 0
        self.file: Hashable = None
        self.is_just_announced = False
        self.has_fraction_risen = False
        self._first_number = 1
        self._restarts = 0  # of the own counter, when the epoch was last named
        self._at_last_step: float | None = None

    def note_gap(self) -> None:
        self.number = self._at_last_step = None
        self.is_just_announced = self.has_fraction_risen = False

    def take(
        self, mention: Mention, own: StepCounter | None, counter: StepCounter, is_summary: bool
    ) -> None:
        self.is_just_announced = counter.is_of_epochs
        if mention.epoch == 0:
            self._first_number = 0
        if counter.is_of_epochs and mention.epoch is None:
            # A bar counts those that are done.
            self.number, self.count, self.done = mention.step, mention.total, mention.step
        elif mention.epoch is not None and (counter is own or counter.is_of_epochs):
            self.number, self.count = mention.epoch, mention.epochs or self.count
            has_ended = counter.is_of_epochs and is_summary
            self.done = int(mention.epoch) - self._first_number + has_ended
            if has_ended and self._at_last_step is None and own and own.file == counter.file:
                self._at_last_step = mention.epoch - 1
        else:
            if counter is own:
                self._note_step_without_epoch(own)
            return
        self._restarts = own.restarts if own else 0
        self.file = counter.file

    def _note_step_without_epoch(self, own: StepCounter) -> None:
        if own.restarts - self._restarts > 1:  # the lines that name them are held up in a buffer
            self.number = None
        before, self._at_last_step = self._at_last_step, self.number
        has_changed = None not in (before, self.number) and before != self.number
        if has_changed and not own.restarts and not own.is_near_its_end:
            own.is_per_epoch = False

    def is_a_fraction(self, mention: Mention) -> bool:
        """Among such epochs as 1.97, a whole one may be printed as 2."""
        if mention.name != EPOCH or mention.total or mention.epoch is None:
            return False
        return isinstance(mention.epoch, float) or isinstance(self.number, float)

    def take_fraction(self, mention: Mention, file: Hashable) -> bool:
        """Whether it rose."""
        number = float(mention.epoch or 0)
        has_risen = self.number is not None and number > self.number
        self.has_fraction_risen |= has_risen
        self.number, self.done, self.file = number, mention.step, file
        return has_risen


class _Losses:
    def __init__(self) -> None:
        self.latest: Loss | None = None
        self.bad = 0
        self.is_own = False  # the latest stood beside the job's own counter
        self.file: Hashable = None
        self._place: Hashable = None

    def take(self, loss: Loss, place: Hashable, file: Hashable, is_own: bool) -> None:
        """Away from the job's own counter, a loss of another name is some mean or summary."""
        if self.latest and self.latest.name != loss.name and not is_own:
            return
        if math.isfinite(loss.value):
            self.bad = 0
        elif place != self._place or not self.bad:
            self.bad += 1
        self.latest, self._place, self.file, self.is_own = loss, place, file, is_own


class _Plans:
    """The numbers of steps and epochs that the job's settings name."""

    _MOST_NAMES = 32
    _MOST_VALUES = 2  # a setting may be overridden. What changes more often is a running count.

    def __init__(self) -> None:
        self._values: dict[str, list[int]] = {}

    def read(self, text: str) -> None:
        for name, value in plans_in(text):
            if name in self._values or len(self._values) < self._MOST_NAMES:
                values = self._values.setdefault(name, [])
                if values[-1:] != [value] and len(values) <= self._MOST_VALUES:
                    values.append(value)

    def total(self, unit: str, reached: float) -> int | None:
        """Settings that disagree say nothing."""
        totals = set()
        for name, values in self._values.items():
            is_setting = len(values) <= self._MOST_VALUES and values[-1] >= max(reached, 1)
            if is_setting and (EPOCH in name) == (unit == EPOCH):
                totals.add(values[-1])
        return totals.pop() if len(totals) == 1 else None
