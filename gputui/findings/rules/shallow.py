"""High utilization with little of the GPU at work: `shallow`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from gputui.base import units
from gputui.findings.rules.stalled import signs_of_spinning
from gputui.findings.window import Means, Spans, Stop, Window, in_use
from gputui.findings.wording import (
    agreeing,
    finding,
    gpus_that,
    log_is_alive,
    sentences,
    with_neighbours,
)
from gputui.history.assignment import Assignment
from gputui.history.job import JobHistory
from gputui.history.timeline import Segment
from gputui.model import metrics, thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.job import JobGpu, Role

_MEANING = (
    "Utilization is the share of time in which any kernel ran, not how much of the GPU is used."
)


class _Shallowness(NamedTuple):
    gpu: JobGpu
    sm_activity: float | None
    watts: float | None


def small_kernel(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    """It spins, but nothing else says that it hangs."""
    if stop.evidence.role is not Role.BATCH or not stop.evidence.spinning:
        return None
    gpus = stop.evidence.spinning
    message = f"{gpus_that(gpus, 'reads', 'read')} 100% with little sign of work"
    message += f", {signs_of_spinning(job, stop)}."
    advice = (
        "That may be a small kernel that runs for long, or a hang. See whether its output grows."
    )
    if stop.evidence.is_advancing or log_is_alive(stop.evidence, job.patience):
        advice = "Its log goes on, so these are probably small kernels that run for long."
    return finding("shallow", "note", gpus, message, advice, stop.since, stop.until)


def shallow(job: JobHistory, window: Window) -> Iterator[Finding]:
    total = window.total
    if not total.lasts(job.patience) or total.mean_load < thresholds.HIGH_UTILIZATION_PERCENT:
        return
    # Spinning draws little, and so would pass for shallow work.
    if total.waited_seconds + total.spun_seconds > total.seconds * thresholds.SHALLOW_WAITING_SHARE:
        return
    assignments = in_use(job, total.start, total.end)
    spans = window.spans_of_work()
    found = list(filter(None, (_shallowness(each, spans, total) for each in assignments)))
    if not found or len(found) < len(assignments) / 2:
        return
    gpus = [each.gpu for each in found]
    message = f"{gpus_that(gpus, 'shows', 'show')} {total.mean_load:.0f}% utilization"
    message += f", but {_evidence(found)}."
    advice = sentences(_MEANING, _packing_advice(gpus[0].gpu, total.peak_memory_bytes))
    until = None if window.is_at_work else total.end
    yield finding("shallow", "note", with_neighbours(gpus), message, advice, total.start, until)


def _shallowness(assignment: Assignment, spans: Spans, total: Segment) -> _Shallowness | None:
    means = Means.while_held([assignment], spans)
    # The job's mean leaves out a GPU while it rests, and the GPU's own means do not.
    if (means.of(metrics.UTILIZATION) or 0) < total.mean_load - thresholds.ANOTHER_PHASE_PERCENT:
        return None
    sm_activity = means.of(metrics.SM_ACTIVITY)
    watts = None
    if sm_activity is None:
        power, limit = means.tally(metrics.POWER), assignment.gpu.power_limit_watts
        if not power.mean or not power.peak or not limit:
            return None
        # Power swings widely, so the mean of a few samples is unsure.
        doubt = (power.peak - power.mean) / math.sqrt(total.samples)
        if power.mean + doubt > limit * thresholds.LOW_POWER_SHARE:
            return None
        watts = power.mean
    elif sm_activity > thresholds.LOW_SM_ACTIVITY_PERCENT:
        return None
    if (means.memory_load or 0) >= thresholds.MEMORY_BOUND_PERCENT:
        return None
    return _Shallowness(assignment.frozen(), sm_activity, watts)


def _evidence(found: list[_Shallowness]) -> str:
    activities = [each.sm_activity for each in found if each.sm_activity is not None]
    if activities:
        return f"{agreeing(found, 'its', 'their')} SMs are only {units.mean_of(activities):.0f}% active"
    watts = units.mean_of(each.watts or 0 for each in found)
    limit = found[0].gpu.gpu.power_limit_watts
    return f"{agreeing(found, 'it draws', 'each draws')} only {units.watts(watts)} of {units.watts(limit)}"


def _packing_advice(gpu: Gpu, used: int) -> str:
    if not used or not gpu.memory_total_bytes:
        return "Try a larger batch, if memory allows."
    free = max(gpu.memory_total_bytes - used - (gpu.memory_reserved_bytes or 0), 0)
    if free < used * (thresholds.HEADROOM - 1):
        return f"Only {units.size(free)} of memory is free, so try fusing kernels or CUDA graphs."
    if free < used:
        return f"{units.size(free)} of memory is free, so try a larger batch."
    return f"{units.size(free)} of memory is free, so more work may fit. {_second_process(gpu)}"


def _second_process(gpu: Gpu) -> str:
    if gpu.compute_mode == "default":
        return "The compute mode allows a second process; with MPS their kernels can overlap."
    if gpu.compute_mode:
        return f"The compute mode is {gpu.compute_mode}, so a second process needs MPS."
    return "The compute mode is unknown; if it is exclusive, a second process needs MPS."
