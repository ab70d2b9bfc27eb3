"""What limits a busy GPU, and how many more processes like its own it could take."""

from __future__ import annotations

import math
from typing import NamedTuple

from msgspec import Struct

from gputui.base import units
from gputui.base.text import counted
from gputui.findings.rules.throttled import is_held_back
from gputui.findings.window import Means
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu


class Bottleneck(Struct, frozen=True):
    """Field names are the JSON keys."""

    kind: str
    message: str


class _Pipe(NamedTuple):
    kind: str
    name: str
    highest_percent: float  # that real programs reach


_PIPES = {
    metrics.TENSOR_ACTIVITY: _Pipe("tensor", "its tensor cores", thresholds.HIGHEST_MATH_PERCENT),
    metrics.DRAM_ACTIVITY: _Pipe("memory", "memory bandwidth", thresholds.HIGHEST_DRAM_PERCENT),
    metrics.FP32_ACTIVITY: _Pipe("fp32", "FP32 arithmetic", thresholds.HIGHEST_MATH_PERCENT),
    metrics.FP64_ACTIVITY: _Pipe("fp64", "FP64 arithmetic", thresholds.HIGHEST_MATH_PERCENT),
}


def bottleneck(means: Means, gpu: Gpu) -> Bottleneck | None:
    """None for a GPU that is not busy, and where the evidence is unclear."""
    if found := _copies(means):
        return found
    if (means.of(metrics.UTILIZATION) or 0) < thresholds.HIGH_UTILIZATION_PERCENT:
        return None
    if means.of(metrics.TENSOR_ACTIVITY) is None:
        return _memory_traffic(means) or _small_kernels(means, gpu) or _power(means, gpu)
    return _busiest_pipe(means) or _small_kernels(means, gpu)


def _copies(means: Means) -> Bottleneck | None:
    """A copy is no kernel, so utilization may be low meanwhile."""
    pcie, sm_activity = means.of(metrics.PCIE_ACTIVITY), means.of(metrics.SM_ACTIVITY)
    if pcie is None or sm_activity is None:
        return None
    if pcie < thresholds.LIMITING_PERCENT or sm_activity >= thresholds.LIMITING_PERCENT:
        return None
    figures = f"the link is {pcie:.0f}% full, and the SMs are {sm_activity:.0f}% active"
    return Bottleneck("pcie", f"Limited by copies over PCIe: {figures}.")


def _busiest_pipe(means: Means) -> Bottleneck | None:
    percents = {metric: means.of(metric) or 0 for metric in _PIPES}
    loads = {metric: 100 * percents[metric] / _PIPES[metric].highest_percent for metric in _PIPES}
    if (memory_load := means.memory_load) is None:
        return None
    loads[metrics.DRAM_ACTIVITY] = memory_load
    first, second, *_ = sorted(loads, key=loads.__getitem__, reverse=True)
    if loads[first] < loads[second] * thresholds.CLEAR_LEAD_FACTOR:
        return None
    if means.of(first) is None:
        return _memory_traffic(means)
    if percents[first] < thresholds.LIMITING_PERCENT:
        return None
    pipe = _PIPES[first]
    figures = f"{percents[first]:.0f}% in use, where programs reach about {pipe.highest_percent}%"
    return Bottleneck(pipe.kind, f"Limited by {pipe.name}: {figures}.")


def _memory_traffic(means: Means) -> Bottleneck | None:
    traffic = means.of(metrics.MEMORY_BUSY) or 0
    if traffic < thresholds.LIMITING_TRAFFIC_PERCENT:
        return None
    figures = f"memory is busy {traffic:.0f}% of the time"
    return Bottleneck("memory", f"Probably limited by memory bandwidth: {figures}.")


def _small_kernels(means: Means, gpu: Gpu) -> Bottleneck | None:
    memory_load = means.memory_load or 0
    # With no memory traffic it may be a kernel that only waits.
    if means.spins or memory_load <= thresholds.STILL_MEMORY_PERCENT:
        return None
    if memory_load > thresholds.LIGHT_MEMORY_PERCENT:
        return None
    cause = "kernels too small to fill it"
    if (sm_activity := means.of(metrics.SM_ACTIVITY)) is not None:
        if sm_activity > thresholds.LOW_SM_ACTIVITY_PERCENT:
            return None
        figures = f"only {sm_activity:.0f}% of its SMs are active"
        return Bottleneck("small_kernels", f"Limited by {cause}: {figures}.")
    watts, limit = means.of(metrics.POWER), gpu.power_limit_watts
    if not watts or not limit or watts > limit * thresholds.LOW_POWER_SHARE or is_held_back(gpu):
        return None
    figures = f"it draws {units.watts(watts)} of {units.watts(limit)}, and moves little memory"
    return Bottleneck("small_kernels", f"Probably limited by {cause}: {figures}.")


def _power(means: Means, gpu: Gpu) -> Bottleneck | None:
    watts, limit = means.of(metrics.POWER), gpu.power_limit_watts
    if not watts or not limit or watts < limit * thresholds.LIMITING_POWER_SHARE:
        return None
    figures = f"it draws {units.watts(watts)} of {units.watts(limit)}"
    return Bottleneck("power", f"Limited by power: {figures}.")


class Room(Struct, frozen=True):
    """How many more processes like those that are there would fit. Field names are the JSON keys."""

    count: int  # in memory and in compute
    count_in_memory: int
    message: str


def room_beside(means: Means, gpu: Gpu, used_bytes: float, processes: int) -> Room | None:
    """None where the load or the memory is unknown."""
    utilization, total = means.of(metrics.UTILIZATION), gpu.memory_total_bytes
    if not utilization or not total or not used_bytes or not processes or means.spins:
        return None
    free = max(total - used_bytes - (gpu.memory_reserved_bytes or 0), 0)
    in_memory = int(free // (used_bytes / processes))
    if not in_memory:
        return Room(0, 0, "Another process of this size would not fit in memory.")

    def more_at(percent: float) -> int:
        in_compute = math.floor(processes * 100 / max(percent, 1)) - processes
        return min(max(in_compute, 0), in_memory)

    # Processes take turns. Under MPS they share the SMs, and the bandwidth of memory and of PCIe.
    count = in_turns = more_at(utilization)
    if (sm_activity := means.of(metrics.SM_ACTIVITY)) is not None:
        pcie = means.of(metrics.PCIE_ACTIVITY) or 0
        count = more_at(max(sm_activity, means.memory_load or 0, pcie))
    message = f"{counted(count or in_memory, 'more process')} of this size would fit"
    if not count:
        message += " in memory, though they may slow each other"
    if gpu.compute_mode and gpu.compute_mode != "default":
        message += f"; the compute mode is {gpu.compute_mode}, so that needs MPS"
    elif count > in_turns:
        message += ", with MPS"
    return Room(count, in_memory, message + ".")
