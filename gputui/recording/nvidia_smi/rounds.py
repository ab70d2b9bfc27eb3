"""Groups a CSV's rows into rounds of the logging loop, and tells which GPU each row is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median

from gputui.recording.nvidia_smi.rows import Row
from gputui.recording.nvidia_smi.sample import Losses, Sample

_STUDIED_ROWS = 2000
_MOST_IN_TURN = 16  # GPUs in one machine
_SAME_ROUND_SECONDS = 0.025  # rows this close are always of one round
_LONGEST_ROW_SECONDS = 1.0  # a GPU that has to wake up is slow to give its row


def rounds_of(rows: Iterator[Row], losses: Losses) -> Iterator[Sample]:
    head = list(islice(rows, _STUDIED_ROWS))
    if not head:
        return
    every_row = chain(head, rows)
    if head[0].identity is not None:
        yield from _by_identity(every_row, _pause_among_named(head))
        return
    pause = _pause_among_unnamed(head)
    gpu_count = _gpus_in_turn(head, pause)
    losses.assumed_one_gpu = _shows_no_rounds(head)
    for whole_round in _by_turns(every_row, gpu_count, pause, losses):
        yield _sample(dict(enumerate(whole_round)))


def _sample(rows: dict[int, Row]) -> Sample:
    first = next(iter(rows.values()))
    gpus = [rows[index].gpu(index) for index in sorted(rows)]
    return Sample(first.time, tuple(gpus), driver=first.driver)


def _seconds_between(one: Row, other: Row) -> float:
    if one.time is None or other.time is None:
        return 0
    return abs(other.time - one.time)


def _pause_among_named(rows: Sequence[Row]) -> float:
    """Rows further apart than this are of different rounds: most of the time between one GPU's rows."""
    latest: dict[object, Row] = {}
    periods = []
    for row in rows:
        if row.identity in latest:
            periods.append(_seconds_between(latest[row.identity], row))
        latest[row.identity] = row
    if not periods:
        return _LONGEST_ROW_SECONDS
    return 0.6 * median(periods)


def _by_identity(rows: Iterable[Row], pause: float) -> Iterator[Sample]:
    indices: dict[object, int] = {}
    current: dict[int, Row] = {}
    previous = None
    for row in rows:
        index = indices.get(row.identity)
        if index is None:
            index = row.stated_index or 0
            while index in indices.values():
                index += 1
            indices[row.identity] = index
        if previous and (index in current or _seconds_between(previous, row) > pause):
            yield _sample(current)
            current = {}
        current[index] = previous = row
    yield _sample(current)


def _pause_among_unnamed(rows: Sequence[Row]) -> float:
    """Half of the loop's sleep, which is among the longest twentieth of the steps from row to row."""
    steps = sorted(map(_seconds_between, rows, rows[1:]))
    if not steps:
        return _SAME_ROUND_SECONDS
    sleep = steps[len(steps) * 19 // 20]
    return min(max(sleep / 2, _SAME_ROUND_SECONDS), _LONGEST_ROW_SECONDS)


def _bursts(rows: Iterable[Row], pause: float, longest: int) -> Iterator[list[Row]]:
    burst: list[Row] = []
    for row in rows:
        follows_pause = bool(burst) and _seconds_between(burst[-1], row) > pause
        if burst and (follows_pause or row.begins_round or len(burst) == longest):
            yield burst
            burst = []
        burst.append(row)
    yield burst


def _shows_no_rounds(rows: Sequence[Row]) -> bool:
    return rows[0].time is None and not any(row.begins_round for row in rows[1:])


def _gpus_in_turn(rows: Sequence[Row], pause: float) -> int:
    """The size of the bursts that most rows come in.

    One GPU's rows come in bursts only by chance.
    """
    if _shows_no_rounds(rows):
        return 1
    rows_by_size: Counter[int] = Counter()
    for burst in _bursts(rows, pause, len(rows)):
        rows_by_size[len(burst)] += len(burst)
    size, covered = rows_by_size.most_common(1)[0]
    if size > _MOST_IN_TURN or covered <= len(rows) / 2:
        return 1
    return size


def _is_torn(rows: Iterable[Row]) -> bool:
    return any(row.follows_loss for row in rows)


def _by_turns(
    rows: Iterable[Row], gpu_count: int, pause: float, losses: Losses
) -> Iterator[list[Row]]:
    """Only whole rounds, since a missing row would give those after it to the wrong GPUs."""
    partial: list[Row] = []
    for burst in _bursts(rows, pause, gpu_count):
        # A slow GPU can split a round in two. The remains of two torn rounds must not pass for
        # that.
        joined = partial + burst
        if partial and (len(joined) > gpu_count or _is_torn(joined)):
            losses.unplaced_rows += len(partial)
            partial = []
        partial += burst
        if len(partial) == gpu_count:
            yield partial
            partial = []
    if _is_torn(partial):
        losses.unplaced_rows += len(partial)
    elif partial:  # the log ends in the middle of a round
        yield partial
