"""GPUs that are bigger than their work: `underused` and `shallow`."""

from __future__ import annotations

from collections.abc import Iterator

from gputui.base import units
from gputui.findings import thresholds
from gputui.findings.speed import slowdowns
from gputui.findings.verdict import Verdict, finding, readable, tenants
from gputui.history.hosts import HostHistory
from gputui.history.tracks import GpuTrack
from gputui.model.gpu import Gpu
from gputui.model.metrics import CPU, MEMORY, POWER, SM_ACTIVITY, UTILIZATION


def smaller_gpu(peak_bytes: float, total_bytes: float) -> str | None:
    """The smallest common card or slice that holds the peak with headroom, if it is smaller than this one."""
    needed = peak_bytes * thresholds.MEMORY_HEADROOM
    return next((name for size, name in thresholds.SIZES if needed <= size < total_bytes * 0.9), None)


def _working(host: HostHistory, patience: float) -> Iterator[tuple[GpuTrack, float, float, float]]:
    """GPUs with enough work to judge: the tenants' arrival, and the start and end of the window.

    The window leaves out start-up and a present pause, which would only drag the mean down.
    """
    now = host.snapshot.time
    for gpu in readable(host):
        if gpu.active_since is None or not (present := tenants(gpu)):
            continue
        end = now if gpu.quiet_since is None else gpu.quiet_since - 1e-3
        arrival = max(min(track.first_seen for track in present), gpu.active_since)
        if end - arrival >= patience and now - end < patience:
            yield gpu, arrival, max(arrival, end - thresholds.MEAN_PATIENCES * patience), end


def underused(host: HostHistory, patience: float) -> Iterator[Verdict]:
    for gpu, arrival, start, end in _working(host, patience):
        if gpu.series.stays_above(UTILIZATION, start, end, thresholds.HALF_UTILIZATION_PERCENT):
            continue
        use = gpu.series.between(UTILIZATION, start, end)
        video = gpu.gpu.encoder_percent or gpu.gpu.decoder_percent
        if use.mean is None or use.mean >= thresholds.HALF_UTILIZATION_PERCENT or video or not use.peak:
            continue
        if use.mean < thresholds.LOADING_PERCENT and any(end - t.grew_at < patience / 2 for t in tenants(gpu)):
            continue  # still loading, so its peak is yet to come
        peak, total = gpu.series.between(MEMORY, arrival - 1e-3, gpu.last_seen).peak, gpu.gpu.memory_total_bytes
        small = peak is not None and total and peak < total * thresholds.HALF_MEMORY
        if not small and use.mean >= thresholds.LOW_UTILIZATION_PERCENT:
            continue
        message = f"GPU {gpu.gpu.index} averages {use.mean:.0f}% utilization (peak {use.peak:.0f}%)"
        advice = "Try a larger batch, or more work on this GPU at once."
        if peak is not None and total:
            message += f" and its memory peaked at {units.size(peak)} of {units.size(total)}"
            if fitting := smaller_gpu(peak, total):
                advice = f"That peak fits {fitting} with headroom: ask for one next time, or try a larger batch."
        low, high = thresholds.ONE_CORE_PERCENT
        pinned = [t.process.pid for t in tenants(gpu) if low <= (t.series.between(CPU, start, end).mean or 0) <= high]
        if pinned:
            advice += f" PID {pinned[0]} is pinned at one full core, so the CPU or the input may be the limit."
        yield gpu.gpu.key, finding("underused", "note", host, [gpu], arrival, message + ".", advice)


def _shallow_evidence(gpu: GpuTrack, start: float, end: float) -> str | None:
    if gpu.series.stays_above(SM_ACTIVITY, start, end, thresholds.LOW_SM_ACTIVITY_PERCENT):
        return None
    activity = gpu.series.between(SM_ACTIVITY, start, end).mean
    if activity is not None:
        return f"its SMs are only {activity:.0f}% active" if activity <= thresholds.LOW_SM_ACTIVITY_PERCENT else None
    power, limit = gpu.series.between(POWER, start, end).mean, gpu.gpu.power_limit_watts
    if power is not None and limit and power <= limit * thresholds.LOW_POWER_SHARE:
        return f"it draws only {power:.0f}W of {limit:.0f}W"
    return None


def _packing_advice(gpu: Gpu) -> str:
    advice = "Utilization is the share of time in which any kernel ran, not how much of the GPU is used."
    if gpu.memory_free_bytes is not None:
        advice += f" {units.size(gpu.memory_free_bytes)} of memory is free, so more work may fit."
    if gpu.compute_mode == "default":
        return advice + " The compute mode allows a second process; with MPS their kernels can overlap."
    if gpu.compute_mode:
        return advice + f" The compute mode is {gpu.compute_mode}, so a second process needs MPS."
    return advice + " The compute mode is unknown; if it is exclusive, a second process needs MPS."


def shallow(host: HostHistory, patience: float) -> Iterator[Verdict]:
    for gpu, arrival, start, end in _working(host, patience):
        evidence = _shallow_evidence(gpu, start, end)
        if not evidence or slowdowns(gpu.gpu):
            continue
        mean = gpu.series.between(UTILIZATION, start, end).mean or 0
        if mean >= thresholds.HIGH_UTILIZATION_PERCENT:
            message = f"GPU {gpu.gpu.index} shows {mean:.0f}% utilization, but {evidence}."
            yield gpu.gpu.key, finding("shallow", "note", host, [gpu], arrival, message, _packing_advice(gpu.gpu))
