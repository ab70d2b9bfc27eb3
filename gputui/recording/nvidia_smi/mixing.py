"""Notices several machines in a log that does not say which line is whose.

Two loggers that watch one GPU agree with each other. Those on two machines do not.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from gputui.base.units import MIB
from gputui.model.gpu import Gpu
from gputui.recording.nvidia_smi.sample import Doubts, Round, UnusableLog
from gputui.recording.nvidia_smi.timing import TimedRound

_WINDOW = 48  # rounds that are judged together
_MOST_MIXED = 0.05  # of the windows. Jobs that follow each other may overlap for a moment.
_MOST_CONTRADICTIONS = 0.125  # as from one node in sixteen that differs from the others
_MOST_LOGGERS = 12  # that a window can show taking turns
_SAME_MOMENT_SECONDS = 0.9  # under the shortest interval of `nvidia-smi -l`
_MEMORY = "memory_used_bytes"
_READINGS = (_MEMORY, "utilization_percent", "power_watts", "temperature_celsius")

_Pair = tuple[Gpu, Gpu]


def of_one_machine(rounds: Iterable[TimedRound], doubts: Doubts) -> Iterator[TimedRound]:
    """Passes on rounds that are in order of time, and raises after the last if they are mixed."""
    windows = mixed = 0
    window: deque[TimedRound] = deque(maxlen=_WINDOW)
    for count, timed in enumerate(rounds, 1):
        window.append(timed)
        if count % _WINDOW == 0:
            windows += 1
            mixed += _is_mixed(list(window), doubts)
        yield timed
    windows += 1
    mixed += _is_mixed(list(window), doubts)
    if mixed <= _MOST_MIXED * windows:
        return
    if doubts.assumed_one_gpu:
        raise UnusableLog("seems to hold several GPUs, and has no index to tell them apart by.")
    raise UnusableLog(
        "seems to mix several nodes: the readings of one GPU contradict each other. "
        "Log each node to a file of its own, use `srun --label`, or add a column named host."
    )


def _is_mixed(window: Sequence[TimedRound], doubts: Doubts) -> bool:
    twins = _twins(window)
    if len(twins) >= max(len(window) / 3, 3):
        doubts.has_several_loggers = True
        contradictions = sum(any(map(_contradict, pairs)) for pairs in twins)
        if contradictions >= len(twins) * _MOST_CONTRADICTIONS:
            return True
    elif doubts.headers_in_a_row < 2:
        # With no other sign of a second logger, only memory tells. The load may rise and fall
        # in step with the sampling.
        return len(window) >= _WINDOW / 2 and _takes_turns(window, 2, _MEMORY)
    loggers = min(max(doubts.headers_in_a_row, 2), _MOST_LOGGERS)
    return any(_takes_turns(window, loggers, reading) for reading in _READINGS)


def _twins(window: Sequence[TimedRound]) -> list[list[_Pair]]:
    """The GPUs of neighbors in time that one logger did not write one after the other."""
    neighbors = list(zip(window, window[1:]))
    if not neighbors:
        return []
    steps = sorted(later.time - earlier.time for earlier, later in neighbors)
    interval = steps[len(steps) * 15 // 16]
    twins = []
    for earlier, later in neighbors:
        step = later.time - earlier.time
        is_rounded = step == 0 and interval <= 1  # a fast logger that counts in whole seconds
        is_too_soon = step < min(interval / 10, _SAME_MOMENT_SECONDS) and not is_rounded
        is_elsewhere_in_the_file = abs(later.arrival - earlier.arrival) != 1
        if is_too_soon or is_elsewhere_in_the_file:
            twins.append(_same_gpus(earlier.round, later.round))
    return list(filter(None, twins))


def _same_gpus(one: Round, other: Round) -> list[_Pair]:
    """Those with a UUID are left out, since they cannot be mistaken."""
    by_index = {gpu.index: gpu for gpu in one.gpus if not gpu.uuid}
    return [(by_index[gpu.index], gpu) for gpu in other.gpus if gpu.index in by_index]


def _contradict(pair: _Pair) -> bool:
    one, other = pair
    if (one.name, one.bus_id) != (other.name, other.bus_id):
        return True
    return _difference(pair, _MEMORY) > 16 * MIB


def _difference(pair: _Pair, reading: str) -> float:
    one, other = getattr(pair[0], reading), getattr(pair[1], reading)
    if one is None or other is None:
        return 0
    return float(abs(one - other))


def _takes_turns(window: Sequence[TimedRound], loggers: int, reading: str) -> bool:
    """Whether a reading keeps jumping, and keeps coming back once each logger has had its turn."""
    if len(window) < 4 * loggers:
        return False
    jumps = _changes(window, 1, reading)
    # One machine that differs from the others gives two jumps in each turn.
    if sum(map(bool, jumps)) < 0.9 * len(jumps) * 2 / loggers:
        return False
    return fmean(jumps) > 4 * fmean(_changes(window, loggers, reading))


def _changes(window: Sequence[TimedRound], apart: int, reading: str) -> list[float]:
    changes = []
    for earlier, later in zip(window, window[apart:]):
        pairs = _same_gpus(earlier.round, later.round)
        changes.append(sum(_difference(pair, reading) for pair in pairs))
    return changes
