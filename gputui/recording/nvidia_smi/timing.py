"""Puts a log's samples in order of time, and works out the interval that nvidia-smi does not state."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.base.clock import Instant, Steady
from gputui.model.snapshot import Snapshot
from gputui.recording.nvidia_smi.sample import Losses, Sample

# Jobs that share a file write late by less than this. The end of summer time steps back further.
_LATEST_WRITE_SECONDS = 1800
_HELD_GPU_SAMPLES = 8000
_NEIGHBORS = 8  # on each side of a sample, to judge its interval by


class Timed(NamedTuple):
    time: float
    arrival: int
    sample: Sample


def in_order(samples: Iterable[Timed], losses: Losses) -> Iterator[Timed]:
    """Small steps back are sorted.

    After a larger one, time carries on as if a clock had been set back.
    """
    steady, latest = Steady(), 0.0
    for timed in _sorted_nearby(samples, losses):
        # History takes only one sample for each time, and some logs count in whole seconds.
        latest = max(steady(timed.time), latest + 0.001)
        yield Timed(latest, timed.arrival, timed.sample)


def _sorted_nearby(samples: Iterable[Timed], losses: Losses) -> Iterator[Timed]:
    held: list[Timed] = []
    previous = 0.0
    for timed in samples:
        if timed.time < previous:
            losses.steps_back += 1
        if timed.time < previous - _LATEST_WRITE_SECONDS:
            yield from sorted(held)
            held = []
        previous = timed.time
        heapq.heappush(held, timed)
        if len(held) * len(timed.sample.gpus) > _HELD_GPU_SAMPLES:
            yield heapq.heappop(held)
    yield from sorted(held)


def snapshots_of(samples: Iterable[Timed], host: str) -> Iterator[Snapshot]:
    waiting: deque[Timed] = deque()
    steps: deque[float] = deque(maxlen=2 * _NEIGHBORS)
    for timed in samples:
        if waiting:
            steps.append(timed.time - waiting[-1].time)
        waiting.append(timed)
        if len(waiting) > _NEIGHBORS:
            yield _snapshot(waiting.popleft(), _interval(steps), host)
    for timed in waiting:
        yield _snapshot(timed, _interval(steps), host)


def _interval(steps: Iterable[float]) -> float | None:
    """One of the longer steps, since the rounds of two writers make every other step short."""
    ordered = sorted(steps)
    if not ordered:
        return None
    return max(round(ordered[(len(ordered) - 1) * 3 // 4], 2), 0.01)


def _snapshot(timed: Timed, interval: float | None, host: str) -> Snapshot:
    sample = timed.sample
    return Snapshot(
        time=Instant(timed.time),
        host=host,
        driver=sample.driver,
        cuda=sample.cuda,
        interval_seconds=interval,
        gpus=sample.gpus,
        processes=sample.processes,
    )
