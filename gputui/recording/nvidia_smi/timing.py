"""Gives each round of a log a time, puts them in order, and works out the interval between them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice
from operator import attrgetter
from typing import IO, NamedTuple

from gputui.base.clock import Instant
from gputui.model.snapshot import Snapshot
from gputui.recording.nvidia_smi.sample import Doubts, Round, UnusableLog
from gputui.recording.nvidia_smi.values import DAY, midnight_before
from gputui.recording.spool import Spool

_HOUR = 3600
_UNDATED = 10 * 365 * DAY  # a smaller time counts from the log's start, or from its first midnight
_NEIGHBORS = 8  # on each side of a round, to judge its interval by
_LONGEST_ROUND_SECONDS = 60
_GIVE_INTERVAL = "Give the seconds between its samples, such as -n 5."


class TimedRound(NamedTuple):
    time: float
    arrival: int
    round: Round


class HostRounds:
    """The rounds of one host, from anywhere in the file."""

    def __init__(self, file: IO[bytes], interval: float | None, doubts: Doubts) -> None:
        self._rounds: Spool[TimedRound] = Spool(file, order=attrgetter("time", "arrival"))
        self._interval = interval
        self._doubts = doubts
        self._has_times = False
        self._latest = 0.0

    def add(self, rounds: Iterator[Round]) -> None:
        clock = _SummerTime()
        for time, each in self._with_times(rounds):
            timed = TimedRound(clock.corrected(time), self._rounds.count, each)
            self._latest = max(self._latest, timed.time)
            self._rounds.append(timed)
        self._rounds.flush()

    def in_order(self, written_at: float) -> Iterator[TimedRound]:
        shift = self._start(written_at)
        for time, arrival, each in self._rounds.in_order():
            yield TimedRound(time + shift, arrival, each)

    def _with_times(self, rounds: Iterator[Round]) -> Iterator[tuple[float, Round]]:
        """A round with no time comes one interval after the one before."""
        head = list(islice(rounds, 2))  # the first may have lost its time to a cut
        if head and all(each.time is None for each in head):
            if self._interval is None:
                raise UnusableLog(f"has no times. {_GIVE_INTERVAL}")
            head[0] = head[0]._replace(time=0)
        elif head:
            self._has_times = True
        time, used, skipped = None, 0, 0
        for each in chain(head, rounds):
            if each.time is not None:
                time = each.time
            elif time is not None and self._interval:
                time += self._interval
            else:
                skipped += 1
                continue
            used += 1
            yield time, each
        if skipped > max(used / 4, 1):
            raise UnusableLog(f"has a date, but no time for each sample. {_GIVE_INTERVAL}")
        self._doubts.untimed_rounds += skipped

    def _start(self, written_at: float) -> float:
        """What the times count from. A log with no dates ends when its file was last written."""
        if self._latest > _UNDATED:
            return 0
        if not self._has_times:
            return max(written_at - self._latest, 1)
        start = midnight_before(written_at) - self._latest // DAY * DAY
        if start + self._latest > written_at + _HOUR:  # a file server's clock may differ a little
            start -= DAY
        return max(start, 0)


class _SummerTime:
    """Local time repeats an hour in autumn. Any other step back is a part of the log out of order."""

    def __init__(self) -> None:
        self._start = 0.0  # of the stretch in which time has only gone forward
        self._previous = 0.0
        self._step = 0.0
        self._offset = 0.0

    def corrected(self, time: float) -> float:
        step, self._previous = time - self._previous, time
        if 0 <= step < _HOUR:
            self._step = step
        elif self._is_repeated_hour(time, step):
            self._offset = _HOUR
        else:
            self._start, self._offset = time, 0
        return time + self._offset

    def _is_repeated_hour(self, time: float, step: float) -> bool:
        slack = min(2 * self._step + 2, _HOUR / 2)
        if not 0 < step + _HOUR <= slack:
            return False
        repeats_here = datetime.fromtimestamp(time).replace(fold=1).timestamp() > time
        # The log may be from another zone. Parts that were joined go back to their start or beyond.
        return repeats_here or time > self._start + slack


def snapshots_of(rounds: Iterable[TimedRound], host: str) -> Iterator[Snapshot]:
    waiting: deque[TimedRound] = deque()
    steps: deque[float] = deque(maxlen=2 * _NEIGHBORS)
    for timed in _joined(rounds):
        if waiting:
            # History takes only one sample for each time, and some logs count in whole seconds.
            if timed.time < (earliest := waiting[-1].time + 0.001):
                timed = timed._replace(time=earliest)
            steps.append(timed.time - waiting[-1].time)
        waiting.append(timed)
        if len(waiting) > _NEIGHBORS:
            yield _snapshot(waiting.popleft(), _interval(steps), host)
    for timed in waiting:
        yield _snapshot(timed, _interval(steps), host)


def _joined(rounds: Iterable[TimedRound]) -> Iterator[TimedRound]:
    """Loggers that each watch other GPUs make one round together."""
    held = None
    for timed in rounds:
        if held is None:
            held = timed
        elif timed.time - held.time < _LONGEST_ROUND_SECONDS and _is_of_other_gpus(held, timed):
            gpus = sorted(held.round.gpus + timed.round.gpus, key=attrgetter("index"))
            processes = held.round.processes + timed.round.processes
            held = held._replace(round=held.round._replace(gpus=tuple(gpus), processes=processes))
        else:
            yield held
            held = timed
    if held:
        yield held


def _is_of_other_gpus(one: TimedRound, other: TimedRound) -> bool:
    index = attrgetter("index")
    return set(map(index, one.round.gpus)).isdisjoint(map(index, other.round.gpus))


def _interval(steps: Iterable[float]) -> float | None:
    """One of the longer steps, since several loggers of one GPU make the others short."""
    ordered = sorted(steps)
    if not ordered:
        return None
    # The longest of all may be a break.
    shortest = min(ordered[-2:][0] / 10, 0.9)
    ordered = [step for step in ordered if step >= shortest]
    return max(round(ordered[(len(ordered) - 1) * 3 // 4], 2), 0.01)


def _snapshot(timed: TimedRound, interval: float | None, host: str) -> Snapshot:
    return Snapshot(
        time=Instant(timed.time),
        host=host,
        driver=timed.round.driver,
        cuda=timed.round.cuda,
        interval_seconds=interval,
        gpus=timed.round.gpus,
        processes=timed.round.processes,
    )
