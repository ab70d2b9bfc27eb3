"""How much room a GPU has for more work."""

from __future__ import annotations

from gputui.base import units
from gputui.history.gpu import GpuHistory
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu

_MEAN_SECONDS = 60


def room_for_more(track: GpuHistory, gpu: Gpu, moment: float) -> str:
    """The room in memory and in compute, whatever the findings."""
    free = gpu.memory_free_bytes
    memory = "Free memory is unknown" if free is None else f"{units.size(free)} of memory is free"
    room = f"{memory}, and {_compute_room(track, gpu, moment)}."
    verdict = _verdict(track, gpu, moment)
    return f"{room} {verdict}" if verdict else room


def _verdict(track: GpuHistory, gpu: Gpu, moment: float) -> str | None:
    """On one more job like those that are there."""
    start = moment - _MEAN_SECONDS
    busy = track.series.between(metrics.SM_ACTIVITY, start, moment).mean
    if busy is None:
        busy = track.series.between(metrics.UTILIZATION, start, moment).mean
    free, used = gpu.memory_free_bytes, gpu.memory_used_bytes
    if busy is None or free is None or not used or not gpu.process_count or track.spun_at(moment):
        return None
    if free < used / gpu.process_count:
        return "Another process of this size would not fit in memory."
    verdict = "Another process of this size would fit"
    if busy >= thresholds.HALF_UTILIZATION_PERCENT:
        verdict += ", though they may slow each other"
    if gpu.compute_mode and gpu.compute_mode != "default":
        return f"{verdict}; the compute mode is {gpu.compute_mode}, so it needs MPS."
    return verdict + "."


def _compute_room(track: GpuHistory, gpu: Gpu, moment: float) -> str:
    def mean(metric: metrics.Metric) -> float | None:
        return track.series.between(metric, moment - _MEAN_SECONDS, moment).mean

    utilization, sm_activity = mean(metrics.UTILIZATION), mean(metrics.SM_ACTIVITY)
    if utilization is None or gpu.utilization_percent is None:
        return "how much compute is in use cannot be read"
    if track.spun_at(moment):
        return "its compute is taken up by a kernel that only waits"
    if sm_activity is not None:
        return f"about {100 - sm_activity:.0f}% of the compute is unused, going by SM activity"
    watts, limit = mean(metrics.POWER), gpu.power_limit_watts
    room = f"no kernel runs for {100 - utilization:.0f}% of the time"
    if watts is not None and limit:
        room += f", at {watts / limit:.0%} of the power limit"
    return room
