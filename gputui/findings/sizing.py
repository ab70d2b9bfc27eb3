"""GPUs that are bigger than their work: `underused` and `shallow`."""

from __future__ import annotations

import math
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.findings.speed import is_held_back
from gputui.findings.starvation import starvation
from gputui.findings.verdict import job_finding
from gputui.findings.wording import agreeing, gpus_named, sentences
from gputui.history.activity import Activity
from gputui.history.grouping import Role
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat
from gputui.history.totals import Totals, mean_of
from gputui.model import metrics, thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.mig import smaller_gpu

_BURSTS_ADVICE = (
    "It works in bursts, so look at what it does between them: input, CPU work or communication."
)
_SERVER_ADVICE = "It has room for more requests at once."


class _Shallowness(NamedTuple):
    seat: Seat
    sm_activity: float | None
    watts: float | None


def _recent_work(job: JobTrack) -> Totals | None:
    """The window leaves out start-up and a present pause, which would only drag the mean down."""
    progress = job.progress
    if progress.began_at is None or not job.seats or progress.is_stopped() or job.is_breaking_up():
        return None
    if not progress.account.is_telling:
        return None
    return progress.account.recent


def _in_use(job: JobTrack, recent: Totals) -> list[Seat]:
    return [seat for seat in job.seats if seat.worked_at >= recent.start] or job.seats


def _utilization_peak(seats: list[Seat], start: float) -> float:
    peak = 0.0
    for seat in seats:
        tally = seat.track.series.between(metrics.UTILIZATION, start, seat.track.last_seen)
        peak = max(peak, tally.peak or 0)
    return peak


def _memory_peak(seats: list[Seat], start: float) -> float | None:
    peaks = [seat.memory_peak_since(start) for seat in seats]
    return max((peak for peak in peaks if peak is not None), default=None)


def underused(job: JobTrack, patience: float) -> Finding | None:
    recent = _recent_work(job)
    half = thresholds.HALF_UTILIZATION_PERCENT
    if recent is None or recent.mean_load >= half:
        return None
    seats = _in_use(job, recent)
    if any(seat.track.gpu.encoder_percent or seat.track.gpu.decoder_percent for seat in seats):
        return None
    whole = job.progress.account.whole
    totals = whole if whole.mean_load < half else recent
    mean = f"{totals.mean_load:.0f}%" if totals.mean_load >= 1 else "under 1%"
    peak = _utilization_peak(seats, recent.start)
    message = f"{gpus_named(seats)} {agreeing(seats, 'averages', 'average')} {mean} utilization (peak {peak:.0f}%)"
    memory = _memory_peak(seats, job.progress.first_seen)
    total = seats[0].track.gpu.memory_total_bytes
    if memory is not None and total:
        message += f", and memory peaked at {units.size(memory)} of {units.size(total)}"
    since = job.progress.account.onset(lambda totals: half * totals.seconds - totals.load_integral)
    cause = None if job.role is Role.SERVER else starvation(job, min(recent.seconds, 2 * patience))
    if cause:
        message, advice = f"{message}. {cause.evidence}", cause.advice
    else:
        message, advice = f"{message}.", _sizing_advice(job, totals.mean_load, peak, memory)
    found = job_finding(
        "underused", "note", job, seats, since, message, advice, with_neighbours=True
    )
    return replace(found, cause=cause and cause.cause)


def is_bursty(mean: float, peak: float) -> bool:
    """Such a job is starved, and would be as starved on a smaller GPU."""
    return peak >= thresholds.BURST_PERCENT or mean < thresholds.RESTING_PERCENT


def _sizing_advice(job: JobTrack, mean: float, peak: float, memory: float | None) -> str:
    if job.role is Role.SERVER:
        return _SERVER_ADVICE
    if is_bursty(mean, peak):
        return _BURSTS_ADVICE
    if len(job.seats) > 1:
        return "Check that its input keeps up, and compare a run on fewer GPUs."
    seat = job.seats[0]
    gpu = seat.track.gpu
    total = gpu.memory_total_bytes
    if memory is None or not total or memory * thresholds.HEADROOM > total:
        return "Check that its input keeps up, and profile a step to see what the GPU waits for."
    advice = "Check that its input keeps up, and try a larger batch."
    smaller = smaller_gpu(gpu, memory, total, mean)
    may_be_starved = any(job.known("workers_active"))
    if smaller and not may_be_starved and not seat.host.snapshot.is_workstation:
        advice += f" As it is, it would fit {smaller}."
    return advice


def shallow(job: JobTrack, patience: float) -> Finding | None:
    if not any(map(_may_be_shallow, job.seats)):
        return None
    recent = _recent_work(job)
    if recent is None or recent.mean_load < thresholds.HIGH_UTILIZATION_PERCENT:
        return None
    # Spinning draws little, and so would pass for shallow work.
    if job.progress.pause or recent.waiting_share > thresholds.PASSING_SHARE / 2:
        return None
    in_use = _in_use(job, recent)
    if any(seat.activity is Activity.SPINNING or is_held_back(seat.track.gpu) for seat in in_use):
        return None
    found = list(filter(None, (_shallowness(seat, recent) for seat in in_use)))
    if len(found) < len(in_use) / 2:
        return None
    seats = [each.seat for each in found]
    message = f"{gpus_named(seats)} {agreeing(seats, 'shows', 'show')} {recent.mean_load:.0f}% utilization"
    message += f", but {_evidence(found)}."
    fullest = min((seat.track.gpu for seat in seats), key=lambda gpu: gpu.memory_free_bytes or 0)
    advice = _packing_advice(fullest)
    since = recent.start
    return job_finding("shallow", "note", job, seats, since, message, advice, with_neighbours=True)


def _may_be_shallow(seat: Seat) -> bool:
    """From the latest sample alone, which clears a healthy GPU at little cost."""
    gpu = seat.track.gpu
    if gpu.sm_activity_percent is not None:
        return gpu.sm_activity_percent <= 2 * thresholds.LOW_SM_ACTIVITY_PERCENT
    return (gpu.power_watts or 0) < (gpu.power_limit_watts or 0) * 1.5 * thresholds.LOW_POWER_SHARE


def _shallowness(seat: Seat, recent: Totals) -> _Shallowness | None:
    track, start = seat.track, recent.start
    bandwidths = [reading.memory_bandwidth_percent or 0 for _, reading in track.recent]
    if not bandwidths or mean_of(bandwidths) >= thresholds.MEMORY_BOUND_PERCENT:
        return None
    sm_activity = track.series.between(metrics.SM_ACTIVITY, start, track.last_seen).mean
    if sm_activity is not None:
        if sm_activity > thresholds.LOW_SM_ACTIVITY_PERCENT:
            return None
        return _Shallowness(seat, sm_activity, None)
    power = track.series.between(metrics.POWER, start, track.last_seen)
    limit = track.gpu.power_limit_watts
    if not power.mean or not power.peak or not limit:
        return None
    # Power swings widely, so the mean of a few samples is unsure.
    doubt = (power.peak - power.mean) / math.sqrt(recent.samples)
    if power.mean + doubt > limit * thresholds.LOW_POWER_SHARE:
        return None
    return _Shallowness(seat, None, power.mean)


def _evidence(found: list[_Shallowness]) -> str:
    activities = [each.sm_activity for each in found if each.sm_activity is not None]
    if activities:
        return f"{agreeing(found, 'its', 'their')} SMs are only {mean_of(activities):.0f}% active"
    watts = mean_of(each.watts or 0 for each in found)
    limit = found[0].seat.track.gpu.power_limit_watts
    return f"{agreeing(found, 'it draws', 'each draws')} only {units.watts(watts)} of {units.watts(limit)}"


def _packing_advice(gpu: Gpu) -> str:
    meaning = (
        "Utilization is the share of time in which any kernel ran, not how much of the GPU is used."
    )
    free, used = gpu.memory_free_bytes, gpu.memory_used_bytes
    if free is None or used is None:
        return sentences(meaning, "Try a larger batch, if memory allows.")
    if free < used * (thresholds.HEADROOM - 1):
        advice = f"Only {units.size(free)} of memory is free, so try fusing kernels or CUDA graphs."
        return sentences(meaning, advice)
    if free < used:
        return sentences(meaning, f"{units.size(free)} of memory is free, so try a larger batch.")
    advice = f"{units.size(free)} of memory is free, so more work may fit."
    return sentences(meaning, advice, _second_process(gpu))


def _second_process(gpu: Gpu) -> str:
    if gpu.compute_mode == "default":
        return "The compute mode allows a second process; with MPS their kernels can overlap."
    if gpu.compute_mode:
        return f"The compute mode is {gpu.compute_mode}, so a second process needs MPS."
    return "The compute mode is unknown; if it is exclusive, a second process needs MPS."
