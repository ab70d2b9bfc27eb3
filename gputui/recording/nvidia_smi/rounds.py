"""Groups a CSV's rows into rounds of the logging loop, and tells which GPU each row is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median

from gputui.recording.nvidia_smi.rows import LogRow
from gputui.recording.nvidia_smi.sample import MOST_GPUS, Doubts, Round, UnusableLog

_STUDIED_ROWS = 2000
_MOST_IN_TURN = 16  # GPUs in one machine
_SAME_ROUND_SECONDS = 0.025  # rows this close are always of one round
_LONGEST_ROW_SECONDS = 1.0  # a GPU that has to wake up is slow to give its row


class GpuNumbers:
    """One host's GPUs, numbered as the log has them unless that number is taken."""

    def __init__(self) -> None:
        self._indices: dict[object, int] = {}
        self._taken: set[int] = set()

    def of(self, row: LogRow) -> int:
        identity = row.identity
        if identity not in self._indices:
            if len(self._indices) == MOST_GPUS:
                raise UnusableLog(f"has more than the limit of {MOST_GPUS:,} GPUs on one host.")
            index = row.stated_index or 0
            while index in self._taken:
                index += 1
            self._indices[identity] = index
            self._taken.add(index)
        return self._indices[identity]


def rounds_of(rows: Iterator[LogRow], numbers: GpuNumbers, doubts: Doubts) -> Iterator[Round]:
    head = list(islice(rows, _STUDIED_ROWS))
    if not head:
        return
    every_row = chain(head, rows)
    if head[0].identity is not None:
        yield from _by_identity(every_row, numbers, _pause_among_named(head))
        return
    pause = _pause_among_unnamed(head)
    gpu_count = _gpus_in_turn(head, pause)
    if gpu_count == 1 and _is_mostly_unmarked(head):
        doubts.assumed_one_gpu = True
    for whole_round in _by_turns(every_row, gpu_count, pause, doubts):
        yield _round(dict(enumerate(whole_round)))


def _round(rows: dict[int, LogRow]) -> Round:
    first = next(iter(rows.values()))
    gpus = [rows[index].gpu(index) for index in sorted(rows)]
    return Round(first.time, tuple(gpus), driver=first.driver)


def _seconds_between(one: LogRow, other: LogRow) -> float:
    if one.time is None or other.time is None:
        return 0
    return abs(other.time - one.time)


def _pause_among_named(rows: Sequence[LogRow]) -> float:
    """Rows further apart than this are of different rounds: most of the time between one GPU's rows."""
    latest: dict[object, LogRow] = {}
    periods = []
    for row in rows:
        if row.identity in latest:
            periods.append(_seconds_between(latest[row.identity], row))
        latest[row.identity] = row
    if not periods:
        return _LONGEST_ROW_SECONDS
    return max(0.6 * median(periods), _LONGEST_ROW_SECONDS)


def _by_identity(rows: Iterable[LogRow], numbers: GpuNumbers, pause: float) -> Iterator[Round]:
    current: dict[int, LogRow] = {}
    previous = None
    for row in rows:
        index = numbers.of(row)
        if previous and (index in current or _seconds_between(previous, row) > pause):
            yield _round(current)
            current = {}
        current[index] = previous = row
    yield _round(current)


def _pause_among_unnamed(rows: Sequence[LogRow]) -> float:
    """Half of the loop's sleep, which is among the longest twentieth of the steps from row to row."""
    steps = sorted(map(_seconds_between, rows, rows[1:]))
    if not steps:
        return _SAME_ROUND_SECONDS
    sleep = steps[len(steps) * 19 // 20]
    return min(max(sleep / 2, _SAME_ROUND_SECONDS), _LONGEST_ROW_SECONDS)


def _bursts(rows: Iterable[LogRow], pause: float, longest: int) -> Iterator[list[LogRow]]:
    burst: list[LogRow] = []
    for row in rows:
        follows_pause = bool(burst) and _seconds_between(burst[-1], row) > pause
        if burst and (follows_pause or row.begins_round or len(burst) == longest):
            yield burst
            burst = []
        burst.append(row)
    yield burst


def _is_unmarked(row: LogRow) -> bool:
    """Nothing says whether it is the next GPU or the next round."""
    return row.time is None and not row.begins_round


def _is_mostly_unmarked(rows: Sequence[LogRow]) -> bool:
    return sum(map(_is_unmarked, rows)) > len(rows) / 2


def _gpus_in_turn(rows: Sequence[LogRow], pause: float) -> int:
    """The size of the bursts that most rows come in.

    One GPU's rows come in bursts only by chance.
    """
    if all(map(_is_unmarked, rows[1:])):
        return 1
    rows_by_size: Counter[int] = Counter()
    for burst in _bursts(rows, pause, len(rows)):
        rows_by_size[len(burst)] += len(burst)
    size, covered = rows_by_size.most_common(1)[0]
    if size > _MOST_IN_TURN or covered <= len(rows) / 2:
        return 1
    return size


def _is_torn(rows: Iterable[LogRow]) -> bool:
    return any(row.follows_loss for row in rows)


def _by_turns(
    rows: Iterable[LogRow], gpu_count: int, pause: float, doubts: Doubts
) -> Iterator[list[LogRow]]:
    """Only whole rounds, since a missing row would give those after it to the wrong GPUs."""
    partial: list[LogRow] = []
    for burst in _bursts(rows, pause, gpu_count):
        # A slow GPU can split a round in two. The remains of two torn rounds must not pass for
        # that.
        joined = partial + burst
        if partial and (len(joined) > gpu_count or _is_torn(joined)):
            doubts.unplaced_rows += len(partial)
            partial = []
        partial += burst
        if len(partial) == gpu_count:
            yield partial
            partial = []
    if _is_torn(partial):
        doubts.unplaced_rows += len(partial)
    elif partial:  # the log ends in the middle of a round
        yield partial
