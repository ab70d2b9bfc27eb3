"""Memory that keeps growing: `memory`."""

from __future__ import annotations

from collections.abc import Iterator

from gputui.base import units
from gputui.findings import thresholds
from gputui.findings.verdict import Verdict, finding, readable
from gputui.history.hosts import HostHistory
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model.metrics import PROCESS_MEMORY, UTILIZATION


def _steady_rate(track: ProcessTrack, seconds: float) -> float | None:
    """Bytes a second over the last `seconds`, if every part of that time had its share of the growth."""
    now, parts = track.last_seen, thresholds.GROWTH_PARTS
    if now - track.first_seen < seconds or now - track.grew_at > seconds / parts:
        return None
    marks = [track.series.at(PROCESS_MEMORY, now - seconds * back / parts) for back in range(parts, -1, -1)]
    points = list(dict.fromkeys(filter(None, marks)))
    if None in marks or len(points) < 3:
        return None
    (start, first), (_, last) = points[0], points[-1]
    if last - first < thresholds.GROWTH_LEAST_BYTES:
        return None
    rate = (last - first) / (now - start)
    steps = zip(points, points[1:])
    even = all((b - a) / (t1 - t0) >= rate * thresholds.GROWTH_EVENNESS for (t0, a), (t1, b) in steps)
    return rate if even and track.series.between(PROCESS_MEMORY, start, now).seconds >= (now - start) * 0.99 else None


def _may_be_loading(gpu: GpuTrack, seconds: float, patience: float) -> bool:
    """Growth that began before the GPU computed much is a model being loaded. Under MIG only its length tells."""
    work = gpu.series.between(UTILIZATION, gpu.last_seen - seconds, gpu.last_seen - seconds / 2).mean
    return seconds <= patience if work is None else work < thresholds.LOADING_PERCENT


def _room(gpu: GpuTrack, track: ProcessTrack) -> int | None:
    for instance in gpu.gpu.instances:
        if instance.index == track.process.instance:
            used, total = instance.memory_used_bytes, instance.memory_total_bytes
            return None if used is None or total is None else max(total - used, 0)
    return gpu.gpu.memory_free_bytes


def memory(host: HostHistory, patience: float) -> Iterator[Verdict]:
    now = host.snapshot.time
    for gpu in readable(host):
        for track in gpu.processes:
            for seconds in (patience * times for times in thresholds.GROWTH_PATIENCES if track.grew_at > 0):
                rate = _steady_rate(track, seconds)
                if not rate or _may_be_loading(gpu, seconds, patience):
                    continue
                room, process = _room(gpu, track), track.process
                if room is not None and room / rate > thresholds.GROWTH_FULL_WITHIN_SECONDS:
                    continue
                message = f"PID {process.pid} gains {units.size(rate * 60)} of memory a minute on GPU {process.gpu}"
                if room is not None:
                    message += f"; at that rate it will be full in {units.duration(room / rate)}"
                advice = (
                    "Save a checkpoint before then. Check for tensors that are kept from step to step, "
                    "such as a loss added to a list, and for a cache without a limit."
                )
                since = now - seconds
                yield process.key, finding("memory", "warning", host, [gpu], since, message + ".", advice, [track])
                break
