"""GPUs that run slower than they can: `throttled`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gputui.base.text import listed
from gputui.findings.wording import agreeing, finding, gpus_that, with_everyone, with_neighbours
from gputui.history.assignment import frozen
from gputui.history.gpu import GpuHistory
from gputui.history.host import HostHistory
from gputui.history.index import JobIndex
from gputui.history.job import JobHistory
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.job import JobGpu, is_scheduled

_SLOWDOWNS = {
    "software_thermal": "heat",
    "hardware_thermal": "heat",
    "power_brake": "a power brake",
    "hardware_slowdown": "a hardware slowdown",
}


def slowdowns(gpu: Gpu) -> list[str]:
    causes = []
    for reason in gpu.clock_reasons or ():
        cause = _SLOWDOWNS.get(reason)
        if cause and cause not in causes:
            causes.append(cause)
    if len(causes) > 1 and "a hardware slowdown" in causes:
        # The driver sets its general flag beside the specific one.
        causes.remove("a hardware slowdown")
    return causes


def is_held_back(gpu: Gpu) -> bool:
    share = _clock_share(gpu)
    if share is not None and share >= thresholds.THROTTLED_CLOCK_SHARE:
        return False
    if gpu.clock_reasons and slowdowns(gpu):
        return True
    is_loaded = (gpu.utilization_percent or 0) >= thresholds.STUCK_CLOCK_LOAD_PERCENT
    return is_loaded and share is not None and share < thresholds.STUCK_CLOCK_SHARE


def is_loaded(history: GpuHistory) -> bool:
    """In each of its latest samples."""
    if len(history.recent) < thresholds.LEAST_SAMPLES or history.gpu is not history.recent[-1][1]:
        return False
    lowest = min(reading.utilization_percent or 0 for _, reading in history.recent)
    return lowest >= thresholds.LOADED_PERCENT


def _is_throttled(history: GpuHistory) -> bool:
    if not is_held_back(history.gpu) or not is_loaded(history):
        return False
    return all(is_held_back(reading) for _, reading in history.recent)


def throttled(job: JobHistory) -> Finding | None:
    held_back = [each for each in job.occupied if _is_throttled(each.history)]
    if not held_back:
        return None
    return _finding(with_neighbours(frozen(held_back)), held_back[0].history)


def throttled_graphics(jobs: JobIndex, host: HostHistory) -> Iterator[Finding]:
    """GPUs that are under load with no job on them. A game may keep a low clock, so a reason must be set."""
    for history in host.gpus:
        if (
            not history.gpu.clock_reasons
            or not slowdowns(history.gpu)
            or not _is_throttled(history)
        ):
            continue
        if not any(each.history is history for job in jobs.on(host) for each in job.occupied):
            yield _finding(with_everyone(host, [history]), history)


def _finding(gpus: Sequence[JobGpu], first: GpuHistory) -> Finding:
    since, _ = first.recent[0]
    return finding("throttled", "warning", gpus, _message(gpus), _advice(gpus), since)


def _clock_share(gpu: Gpu) -> float | None:
    if not gpu.clock_mhz or not gpu.clock_max_mhz:
        return None
    return gpu.clock_mhz / gpu.clock_max_mhz


def _slowest(gpus: Sequence[JobGpu]) -> Gpu:
    return min((each.gpu for each in gpus), key=lambda gpu: gpu.clock_mhz or 0)


def _message(gpus: Sequence[JobGpu]) -> str:
    gpu = _slowest(gpus)
    causes = slowdowns(gpu)
    message = f"{gpus_that(gpus, 'is', 'are')} held back"
    if causes:
        message += f" by {listed(causes)}"
    elif "power_cap" in (gpu.clock_reasons or ()):
        message += " by a power cap"
    else:
        message += " under load"
    if "heat" in causes and gpu.temperature_celsius is not None:
        message += f" at {gpu.temperature_celsius:.0f}°C"
    if gpu.clock_mhz and gpu.clock_max_mhz:
        message += f": {agreeing(gpus, 'it', 'the slowest')} runs at {gpu.clock_mhz} of {gpu.clock_max_mhz} MHz"
    return message + "."


def _advice(gpus: Sequence[JobGpu]) -> str:
    causes = slowdowns(_slowest(gpus))
    if "heat" in causes:
        what = "the cooling"
    elif causes:
        what = "the power supply and its cables"
    else:
        what = (
            "the power supply, the power limit and locked clocks (`nvidia-smi -q -d CLOCK,POWER`)"
        )
    if has_administrators(gpus[0]):
        return f"Ask the administrators to check {what}, and use another GPU meanwhile."
    return f"Check {what}."


def has_administrators(gpu: JobGpu) -> bool:
    """Only a scheduler shows that they are someone other than the user."""
    process = gpu.main_process
    return is_scheduled(gpu.gpu.allocated_to or (process and process.job) or None)
