"""The course of one run of a job: its start-up, work, waits and pauses."""

from __future__ import annotations

import math
from collections import deque

from msgspec import Struct

from gputui.history.activity import Activity
from gputui.history.moment import Moment
from gputui.history.startup import StartUp
from gputui.history.totals import Account, Times, Totals
from gputui.model import thresholds


class Pause(Struct, gc=False):
    """An unbroken stretch in which no GPU of the job worked."""

    start: float
    samples: int = 0
    seconds: float = 0
    spun_seconds: float = 0
    load_integral: float = 0

    @property
    def spins(self) -> bool:
        return self.spun_seconds > self.seconds / 2


class Wait(Struct, gc=False):
    """An unbroken stretch in which most GPUs waited for a few."""

    start: float
    samples: int = 0
    seconds: float = 0


class Progress:
    def __init__(self, now: float, patience: float) -> None:
        self.patience = patience
        self.first_seen = self.last_seen = now
        self.is_seen_from_start = True
        # Unlike a notebook or a server, whose pauses are not part of its work.
        self.is_meant_to_work = True
        self.has_peers = False
        self.began_at: float | None = None
        self.set_up_until = -math.inf  # when that became clear
        self.account = Account(now, patience)
        self.times = Times()
        self.pause: Pause | None = None
        self.wait: Wait | None = None
        self.wait_starts: deque[float] = deque(maxlen=200)
        self.longest_wait_seconds = 0.0
        self.stalled_seconds: float = 0  # in pauses that are over, and are left out of the account
        self._start_up = StartUp(patience)
        self._busy_seconds = 0.0
        self._stalled_samples = 0
        self._quiet_samples = 0
        self._longest_pause_seconds = 0.0
        self._long_pauses = 0

    @property
    def has_only_warmed_up(self) -> bool:
        is_brief = self._busy_seconds < self.patience * thresholds.WARM_UP_PATIENCES
        return is_brief and not self._long_pauses

    @property
    def works_in_rare_bursts(self) -> bool:
        return self._long_pauses >= 2 and self._is_mostly_paused()

    def is_stopped(self) -> bool:
        """Whether the present pause is longer than this job's own rhythm, or chance, explains."""
        pause = self.pause
        if pause is None:
            return False
        if pause.seconds < self.patience or pause.samples < thresholds.LEAST_SAMPLES:
            return False
        if self.began_at is None:
            return True
        is_usual = pause.seconds < self._longest_pause_seconds * thresholds.UNUSUAL_PAUSE_FACTOR
        if is_usual and self._is_mostly_paused():
            return False
        # Samples of a starved job often miss its bursts.
        quiet_share = (self._quiet_samples + 1) / (self.account.whole.samples + 2)
        return pause.samples * math.log(quiet_share) < math.log(thresholds.CHANCE_OF_A_FALSE_STALL)

    def add(self, now: float, span: float, moment: Moment, is_loading: bool) -> None:
        self.last_seen = now
        activity = moment.activity
        if activity is Activity.UNKNOWN or not span:
            self.pause = self.wait = None
            if activity is Activity.UNKNOWN:
                return
        if activity is not Activity.WORKING:
            self._add_to_pause(now, span, moment)
            return
        if self.pause:
            self._end_pause(self.pause)
        if moment.laggards:
            self._add_to_wait(now, span, moment)
        else:
            self.wait = None
        self.times.working += span * (1 - moment.lost_share)
        self._busy_seconds += span
        self.account.whole.add(1, span, span * moment.load)
        if self.began_at is None:
            self._look_for_work(now, span, moment, is_loading)

    def _is_mostly_paused(self) -> bool:
        busy = self._busy_seconds
        mean_burst = busy / (self._long_pauses + 1)
        if not self.is_meant_to_work or mean_burst > self.patience * thresholds.BURST_PATIENCES:
            return False
        seconds = self.account.whole.seconds + self.stalled_seconds
        return busy < seconds * thresholds.RARE_BURSTS_SHARE

    def _add_to_pause(self, now: float, span: float, moment: Moment) -> None:
        self.wait = None
        self._start_up.rest()
        pause = self.pause = self.pause or Pause(now)
        pause.samples += 1
        pause.seconds += span
        pause.load_integral += span * moment.load
        if moment.activity is Activity.SPINNING:
            pause.spun_seconds += span
            self.times.waiting += span
        else:
            self.times.idle += span

    def _end_pause(self, pause: Pause) -> None:
        """A pause counts towards the means only once it is known not to be a stall."""
        was_stopped = self.is_stopped()
        self.pause = None
        if not self._busy_seconds:
            return  # nothing came before it
        began_in_view = self.began_at is not None and self.is_seen_from_start
        if was_stopped and began_in_view and self.has_only_warmed_up:
            self.began_at = None  # what looked like work was part of the set-up
            self._start_up.forget_work()
        self._longest_pause_seconds = max(self._longest_pause_seconds, pause.seconds)
        if pause.seconds >= self.patience:
            self._long_pauses += 1
        if was_stopped:
            self.stalled_seconds += pause.seconds
            self._stalled_samples += pause.samples
        else:
            self._count(pause)
        if self.stalled_seconds and self.works_in_rare_bursts:
            self._count(Pause(pause.start, self._stalled_samples, self.stalled_seconds))
            self.stalled_seconds = self._stalled_samples = 0

    def _count(self, pause: Pause) -> None:
        whole = self.account.whole
        whole.add(pause.samples, pause.seconds, pause.load_integral)
        self._quiet_samples += pause.samples
        if pause.spins and self.has_peers:
            whole.waited_seconds += pause.spun_seconds
            whole.waits += 1
            self.wait_starts.append(pause.start)

    def _add_to_wait(self, now: float, span: float, moment: Moment) -> None:
        whole = self.account.whole
        if self.wait is None or moment.lost_share < 1:
            whole.waits += 1
        if self.wait is None:
            self.wait = Wait(now)
            self.wait_starts.append(now)
        lost = span * moment.lost_share
        whole.waited_seconds += lost
        self.times.waiting += lost
        if moment.lost_share == 1:
            self.wait.samples += 1
            self.wait.seconds += span
        if self.wait.samples >= thresholds.LEAST_SAMPLES:
            self.longest_wait_seconds = max(self.longest_wait_seconds, self.wait.seconds)

    def _look_for_work(self, now: float, span: float, moment: Moment, is_loading: bool) -> None:
        if moment.laggards and not any(seat.load for seat in moment.laggards):
            self._start_up.rest()  # the others spin at a barrier, while one prepares the data
            return
        start_up = self._start_up
        start_up.add(now, span, moment, is_loading)
        if start_up.burst and start_up.is_real_work():
            self._forget_start_up(start_up.burst)
            self._begin(start_up.burst.start, now)
        elif start_up.keeps_coming(now):
            self.account.date_from(start_up.first_burst_at)
            self._begin(start_up.first_burst_at, now)

    def _forget_start_up(self, burst: Totals) -> None:
        """Start-up is not the job, so the means start afresh with the first real work."""
        self.account = Account(burst.start, self.patience)
        self.account.whole = burst
        self.stalled_seconds = self.longest_wait_seconds = 0
        self._quiet_samples = self._stalled_samples = 0
        self._busy_seconds = burst.seconds

    def _begin(self, began_at: float, now: float) -> None:
        self.began_at = began_at
        self.set_up_until = now
        if not self.is_seen_from_start:
            return
        since_then = min(now - began_at, self.times.total)
        busy = min(self._busy_seconds, since_then)
        self.times = Times(idle=since_then - busy, starting=self.times.total - since_then)
        if self.wait:
            self.times.waiting = busy
        else:
            self.times.working = busy
