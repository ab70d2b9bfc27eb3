"""Memory that keeps growing: `memory`."""

from __future__ import annotations

import math
from typing import NamedTuple

from gputui.base import units
from gputui.findings.verdict import job_finding
from gputui.findings.wording import gpu_named
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.metrics import PROCESS_MEMORY, UTILIZATION

_ADVICE = (
    "Save a checkpoint before then. Check for tensors that are kept from step to step, "
    "such as a loss added to a list, and for a cache without a limit."
)


class _Leak(NamedTuple):
    seat: Seat
    pid: int
    since: float
    bytes_per_second: float
    seconds_left: float | None


def memory(job: JobTrack, patience: float) -> Finding | None:
    leaks = []
    for seat in job.seats:
        for track in seat.processes:
            if track.grew_at > 0 and (leak := _leak(seat, track, patience)):
                leaks.append(leak)
    if not leaks:
        return None
    worst = min(leaks, key=lambda leak: leak.seconds_left or math.inf)
    seats = list(dict.fromkeys(leak.seat for leak in leaks))
    gain = units.size(worst.bytes_per_second * 60)
    message = f"PID {worst.pid} gains {gain} of memory a minute on {gpu_named(worst.seat, job)}"
    if worst.seconds_left is not None:
        message += f"; at that rate it will be full in {units.duration(worst.seconds_left)}"
    if len(seats) > 1:
        message += f". Memory grows on {len(seats)} of the job's GPUs"
    since = min(leak.since for leak in leaks)
    return job_finding("memory", "warning", job, seats, since, message + ".", _ADVICE)


def _leak(seat: Seat, track: ProcessTrack, patience: float) -> _Leak | None:
    for patiences in thresholds.GROWTH_PATIENCES:
        seconds = patience * patiences
        rate = _steady_rate(track, seconds)
        if not rate or _may_be_loading(seat.track, seconds, patience):
            continue
        room = _room(seat.track, track)
        if room is None:
            return _Leak(seat, track.process.pid, track.last_seen - seconds, rate, None)
        if room / rate <= thresholds.GROWTH_FULL_WITHIN_SECONDS:
            return _Leak(seat, track.process.pid, track.last_seen - seconds, rate, room / rate)
    return None


def _steady_rate(track: ProcessTrack, seconds: float) -> float | None:
    """Bytes a second over the last `seconds`, if every part of that time had its share of the growth."""
    now = track.last_seen
    part_seconds = seconds / thresholds.GROWTH_PARTS
    if now - track.first_seen < seconds or now - track.grew_at > part_seconds:
        return None
    points = []
    for parts_back in range(thresholds.GROWTH_PARTS, -1, -1):
        point = track.series.at(PROCESS_MEMORY, now - part_seconds * parts_back)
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
    has_gap = track.series.between(PROCESS_MEMORY, start, now).seconds < (now - start) * 0.99
    return None if has_gap else rate


def _may_be_loading(gpu: GpuTrack, seconds: float, patience: float) -> bool:
    """Growth that began before the GPU computed much is a model being loaded. Under MIG only its length tells."""
    start = gpu.last_seen - seconds
    work = gpu.series.between(UTILIZATION, start, start + seconds / 2).mean
    if work is None:
        return seconds <= patience
    return work < thresholds.RESTING_PERCENT


def _room(gpu: GpuTrack, track: ProcessTrack) -> int | None:
    for instance in gpu.gpu.instances:
        if instance.index != track.process.instance:
            continue
        if instance.memory_used_bytes is None or instance.memory_total_bytes is None:
            return None
        return max(instance.memory_total_bytes - instance.memory_used_bytes, 0)
    return gpu.gpu.memory_free_bytes
