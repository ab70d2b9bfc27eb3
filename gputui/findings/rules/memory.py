"""Memory that keeps growing: `memory`."""

from __future__ import annotations

import math
from typing import NamedTuple

from gputui.base import units
from gputui.findings.wording import finding, gpu_named
from gputui.history.assignment import Assignment, frozen
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.job import JobHistory
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.metrics import PROCESS_MEMORY, UTILIZATION

_A_MINUTE = 60
_ADVICE = (
    "Save a checkpoint before then. Check for tensors that are kept from step to step, "
    "such as a loss added to a list, and for a cache without a limit."
)


class _Leak(NamedTuple):
    assignment: Assignment
    pid: int
    since: float
    bytes_per_second: float
    seconds_left: float | None


def memory(job: JobHistory) -> Finding | None:
    leaks = []
    for assignment in job.occupied:
        for history in assignment.processes:
            if history.grew_at > 0 and (leak := _leak(assignment, history, job.patience)):
                leaks.append(leak)
    if not leaks:
        return None
    worst = min(leaks, key=lambda leak: leak.seconds_left or math.inf)
    gpus = frozen(list(dict.fromkeys(leak.assignment for leak in leaks)))
    gain = units.size(worst.bytes_per_second * _A_MINUTE)
    message = f"PID {worst.pid} gains {gain} of memory a minute on {gpu_named(worst.assignment.frozen(), job)}"
    if worst.seconds_left is not None:
        message += f"; at that rate it will be full in {units.duration(worst.seconds_left)}"
    if len(gpus) > 1:
        message += f". Memory grows on {len(gpus)} of the job's GPUs"
    since = min(leak.since for leak in leaks)
    return finding("memory", "warning", gpus, message + ".", _ADVICE, since)


def _leak(assignment: Assignment, history: ProcessHistory, patience: float) -> _Leak | None:
    for patiences in thresholds.GROWTH_PATIENCES:
        seconds = patience * patiences
        rate = _steady_rate(history, seconds)
        if not rate or _may_be_loading(assignment.history, seconds, patience):
            continue
        room = assignment.history.gpu.memory_free_bytes
        seconds_left = None if room is None else room / rate
        seconds_to_double = (history.process.gpu_memory_bytes or 0) / rate
        deadline = seconds_to_double if seconds_left is None else seconds_left
        if deadline <= thresholds.GROWTH_FULL_WITHIN_SECONDS:
            since = history.last_seen - seconds
            return _Leak(assignment, history.process.pid, since, rate, seconds_left)
    return None


def _steady_rate(history: ProcessHistory, seconds: float) -> float | None:
    """Bytes a second over the last `seconds`, if every part of that time had its share of the growth."""
    now = history.last_seen
    part_seconds = seconds / thresholds.GROWTH_PARTS
    if now - history.first_seen < seconds or now - history.grew_at > part_seconds:
        return None
    points = []
    for parts_back in range(thresholds.GROWTH_PARTS, -1, -1):
        point = history.series.at(PROCESS_MEMORY, now - part_seconds * parts_back)
        if point is None or point in points:
            return None  # too few samples
        points.append(point)
    (start, first), (_, last) = points[0], points[-1]
    if last - first < thresholds.GROWTH_LEAST_BYTES:
        return None
    rate = (last - first) / (now - start)
    for (earlier, before), (later, after) in zip(points, points[1:]):
        if (after - before) / (later - earlier) < rate * thresholds.GROWTH_EVENNESS:
            return None
    has_gap = (
        history.series.between(PROCESS_MEMORY, start, now).seconds
        < (now - start) * thresholds.GROWTH_SEEN_SHARE
    )
    return None if has_gap else rate


def _may_be_loading(gpu: GpuHistory, seconds: float, patience: float) -> bool:
    """Growth that began before the GPU computed much is a model being loaded."""
    start = gpu.last_seen - seconds
    work = gpu.series.between(UTILIZATION, start, start + seconds / 2).mean
    if work is None:  # then only its length tells
        return seconds <= patience
    return work < thresholds.RESTING_PERCENT
