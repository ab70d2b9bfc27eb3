"""A log's counters: how one is followed from line to line, its rate, and which of two is the job's."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

from gputui.collect.logs.shapes import BAR, BATCH, EPOCH, Mention
from gputui.model.thresholds import SKIPPING_FACTOR

_RISES_TO_BELIEVE_A_FALL = 2
_LASTING_SECONDS = 60
_FEWEST_PASSES, _MOST_PASSES = 3, 200
_DAY_SECONDS = 86_400
_WINDOW_SECONDS = 600
_LONGEST_WINDOW_SECONDS = 3 * 3600
_WINDOW_PAUSES = 20  # so a pause leaves the window only when it has become 5% of it
_POINT_SECONDS = 5
_STEADY_POINTS = 5


class RateWindow:
    """Steps a second over ten minutes, or longer if evaluations and checkpoints make long pauses."""

    def __init__(self) -> None:
        self._points: deque[tuple[float, int]] = deque()
        self._longest_pause = 0.0
        self._paused_at = 0.0

    @property
    def seconds(self) -> float:
        return self._points[-1][0] - self._points[0][0] if self._points else 0

    def add(self, time: float, position: int) -> None:
        points = self._points
        if points and position < points[-1][1]:  # it went back to a checkpoint
            points.clear()
        if points and position == points[-1][1]:
            return
        pause = time - points[-1][0] if points else 0
        if not points or pause >= self._longest_pause or self._paused_at <= points[0][0]:
            self._longest_pause, self._paused_at = pause, time
        if len(points) > 1 and points[-1][0] - points[-2][0] < _POINT_SECONDS:
            points.pop()
        points.append((time, position))
        self._drop_skipped_steps()
        window = min(_WINDOW_PAUSES * self._longest_pause, _LONGEST_WINDOW_SECONDS)
        while len(points) > 2 and time - points[1][0] >= max(window, _WINDOW_SECONDS):
            points.popleft()

    def _drop_skipped_steps(self) -> None:
        """A resumed job may race through the steps that it has done before."""
        if len(self._points) < _STEADY_POINTS + 2:
            return
        last = [self._points[place] for place in range(-_STEADY_POINTS - 2, 0)]
        rates = [(b - a) / max(end - start, 1) for (start, a), (end, b) in zip(last, last[1:])]
        if max(rates[:2]) > max(rates[2:]) * SKIPPING_FACTOR:
            self._points.clear()
            self._points.extend(last[2:])

    def rate(self, now: float = 0) -> float | None:
        """A pause that is still going on counts once it is longer than any before."""
        if self.seconds <= 0:
            return None
        (start, first), (end, last) = self._points[0], self._points[-1]
        return (last - first) / (max(end, now - self._longest_pause) - start)


class StepCounter:
    def __init__(self, first: Mention, rank: int | None, file: Hashable, is_whole: bool) -> None:
        """`is_whole` says that nothing of the file has been left out so far."""
        self.latest = first
        self.file = file
        self.rank = rank  # the one that is followed, where several print it
        self.first_step = first.step if is_whole else None
        self.is_training = first.is_training
        self.is_inner = first.is_nested  # it runs its course between two steps of another
        self.is_per_epoch: bool | None = None  # until an epoch's end has shown it
        self.advances = 0
        self.repeats = 0  # advances with the same words. Stages differ: "Step 2: load the data".
        self.restarts = 0
        self.passes = 0  # its advances since the job's own counter last moved
        self._passed: tuple[StepCounter, int] | None = None
        self.by_clock = RateWindow()  # by the times in its own lines
        self._earlier_steps = 0  # of the epochs before this one
        self._stride = 1  # the longest
        self._doubted: list[Mention] = []
        self.is_after_a_gap = False
        self._clock = 0
        self._note_clock(first, first)

    @property
    def position(self) -> int:
        return self._earlier_steps + self.latest.step

    @property
    def is_of_epochs(self) -> bool:
        return self.latest.name == EPOCH

    @property
    def counts_batches(self) -> bool:
        return self.latest.name in (BAR, BATCH)

    @property
    def is_near_its_end(self) -> bool:
        """The last step is often not printed."""
        total = self.latest.total
        return total is not None and self.latest.step + self._stride >= total

    @property
    def expected_seconds(self) -> float:
        """How long a bar takes from end to end; 0 if it does not say."""
        latest = self.latest
        return (latest.elapsed or 0) * (latest.total or latest.step) / max(latest.step, 1)

    def note_gap(self) -> None:
        self.is_after_a_gap = True
        self.rank = None

    def note_passing(self, own: StepCounter | None) -> None:
        passed = (own, own.advances) if own else None
        self.passes = self.passes + 1 if passed == self._passed else 1
        self._passed = passed

    def take(self, new: Mention, rank: int | None) -> bool:
        """Whether it advanced."""
        if rank is not None:
            if self.rank is not None and rank > self.rank:
                return False
            self.rank = rank
        self.is_training |= new.is_training
        self.is_inner |= new.is_nested
        old = self.latest
        epochs_passed = 0.0
        if new.epoch is not None and old.epoch is not None:
            epochs_passed = new.epoch - old.epoch
        if self._starts_again(new, epochs_passed):
            self._earlier_steps += (old.total or old.step) * max(int(epochs_passed), 1)
            self.restarts += 1
            self.is_per_epoch = True
        elif new.step == old.step and epochs_passed <= 0:
            self.latest = new if epochs_passed == 0 else old
            self.is_after_a_gap = False
            return False
        elif new.step < old.step or epochs_passed < 0 or self._is_a_straggler(new):
            if not self._is_believed(new):
                return False
        elif not self.is_after_a_gap:
            self._stride = max(self._stride, new.step - old.step)
            if epochs_passed and not self.restarts:
                self.is_per_epoch = False
        self._advance_to(new)
        return True

    def _starts_again(self, new: Mention, epochs_passed: float) -> bool:
        old = self.latest
        if self.is_of_epochs or epochs_passed < 0:
            return False
        if epochs_passed >= 1:
            return new.step <= old.step or bool(self.is_per_epoch)
        if self.is_after_a_gap:
            return new.step < old.step and bool(self.is_per_epoch) and new.epoch is None
        return new.epoch is None and self.is_near_its_end and 2 * new.step < old.step

    def _is_a_straggler(self, new: Mention) -> bool:
        """A rank that ends the last epoch after another has begun this one."""
        jump = new.step - self.latest.step
        is_far = jump > max((new.total or jump) / 2, 4 * self._stride)
        return is_far and self.restarts > 0 and not self.is_after_a_gap

    def _is_believed(self, new: Mention) -> bool:
        """One step back is a slow rank or a torn line. A job that went back goes on from there."""
        if self._doubted and new.step < self._doubted[-1].step:
            self._doubted.clear()
        if not self._doubted or new.step > self._doubted[-1].step:
            self._doubted.append(new)
        return self.is_after_a_gap or len(self._doubted) > _RISES_TO_BELIEVE_A_FALL

    def _advance_to(self, new: Mention) -> None:
        old, self.latest = self.latest, new
        if self.first_step == 0 and not self.advances and new.name == BAR:
            self.first_step = new.step  # a resumed bar is drawn empty, and then jumps
        if self.is_after_a_gap:
            self.by_clock = RateWindow()
        self.advances += 1
        self.repeats += new.wording == old.wording
        self._doubted.clear()
        self.is_after_a_gap = False
        self._note_clock(old, new)

    def _note_clock(self, old: Mention, new: Mention) -> None:
        if old.clock is None or new.clock is None:
            return
        passed = (new.clock - old.clock) % _DAY_SECONDS
        if passed > _DAY_SECONDS / 2:  # the clock was put back, or is another host's
            self.by_clock = RateWindow()
        self._clock += passed
        self.by_clock.add(self._clock, self.position)


def takes_over(new: StepCounter, own: StepCounter | None) -> bool:
    """Whether a counter that has just advanced is the job's own, rather than the one taken for it."""
    if new.latest.is_aside:
        return False
    fewest_repeats = 1 if new.latest.name == BAR else 2
    if not new.is_training and (new.is_inner or new.repeats < fewest_repeats):
        return False
    if own is None:
        return True
    if new.is_of_epochs != own.is_of_epochs:
        if own.is_of_epochs:
            return new.is_training
        is_over = own.is_near_its_end and not own.restarts
        return (is_over or own.is_after_a_gap) and new.passes > 1
    if new.is_training != own.is_training:
        has_outlasted = (new.latest.elapsed or 0) > max(own.expected_seconds, _LASTING_SECONDS)
        return new.is_training or (has_outlasted and own.is_near_its_end)
    if new.is_inner and not own.is_inner:
        return False
    return _outranks_its_like(new, own)


def _outranks_its_like(new: StepCounter, own: StepCounter) -> bool:
    old, latest = own.latest, new.latest
    if old.epoch is not None and (latest.epoch or 0) > old.epoch and latest.name == old.name:
        return latest.total is not None  # epochs may differ in length
    if latest.total and not old.total:
        return True
    if new.expected_seconds > own.expected_seconds > 0:  # the job's own spans the others
        return True
    if own.is_near_its_end and not own.restarts and latest.elapsed is not None:
        return latest.elapsed > min(own.expected_seconds, _LASTING_SECONDS)
    is_between_epochs = old.epoch is not None and latest.epoch is None and own.is_near_its_end
    if is_between_epochs or (old.total and not latest.total and not own.is_near_its_end):
        return new.passes > _MOST_PASSES
    return new.passes > min(max(own.advances, _FEWEST_PASSES), _MOST_PASSES) or own.is_after_a_gap
