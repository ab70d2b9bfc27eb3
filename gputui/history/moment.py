"""What a job is doing at one moment, from what each of its GPUs is doing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gputui.history.activity import Activity
from gputui.history.seats import Seat
from gputui.history.totals import mean_of
from gputui.model import thresholds


class Moment(NamedTuple):
    activity: Activity  # SPINNING or IDLE only if no GPU works and none is waited for
    load: float = 0  # the mean utilization of the GPUs in use
    laggards: Sequence[Seat] = ()  # the few that the others wait for
    lost_share: float = 0  # of the others' time


UNKNOWN = Moment(Activity.UNKNOWN)
IDLE = Moment(Activity.IDLE)


def read_moment(seats: Sequence[Seat], now: float, used_after: float, in_step: bool) -> Moment:
    """A GPU that has not worked since `used_after` is left out of the load: it is idle, not slow."""
    known = spinning = working = in_use = 0
    total: float = 0
    lowest: float = 100
    for seat in seats:
        activity = seat.read()
        if activity is Activity.WORKING:
            working += 1
            seat.worked_at = now
        elif activity is Activity.SPINNING:
            spinning += 1
            seat.worked_at = now
        elif activity is Activity.UNKNOWN:
            continue
        known += 1
        if seat.worked_at > used_after:
            in_use += 1
            total += seat.load
            if seat.load < lowest:
                lowest = seat.load
    if not known:
        return UNKNOWN
    if not working and not spinning:
        return IDLE
    load = total / in_use
    if known > spinning >= known / 2:
        elsewhere = [seat for seat in seats if seat.activity in (Activity.WORKING, Activity.IDLE)]
        return Moment(Activity.WORKING, load, elsewhere, 1)
    if not working:
        return Moment(Activity.SPINNING, load)
    if in_step and lowest <= thresholds.SLOW_RANK_PERCENT and load > lowest:
        return _held_to_the_slowest(seats, load)
    return Moment(Activity.WORKING, load)


def _held_to_the_slowest(seats: Sequence[Seat], load: float) -> Moment:
    """Waits within each step are too short to see. The ranks that read 100% then draw no more than the slow one."""
    unhindered = Moment(Activity.WORKING, load)
    fast = [seat for seat in seats if seat.load >= thresholds.FAST_RANK_PERCENT]
    if len(fast) < len(seats) / 2:
        return unhindered
    slow = [seat for seat in seats if 0 < seat.load <= thresholds.SLOW_RANK_PERCENT]
    fast_watts, slow_watts = _mean_watts(fast), _mean_watts(slow)
    if not fast_watts or not slow_watts:
        return unhindered
    if fast_watts > slow_watts * thresholds.SAME_WORK_POWER_FACTOR:
        return unhindered
    limit = fast[0].track.gpu.power_limit_watts
    if limit and fast_watts > limit * thresholds.AT_THE_LIMIT_SHARE:
        return unhindered  # there, equal power does not mean equal work
    lost_share = 1 - mean_of(seat.load for seat in slow) / mean_of(seat.load for seat in fast)
    return Moment(Activity.WORKING, load, slow, lost_share)


def _mean_watts(seats: Sequence[Seat]) -> float | None:
    readings = [seat.track.gpu.power_watts or 0 for seat in seats]
    if not readings or 0 in readings:
        return None
    return mean_of(readings)
