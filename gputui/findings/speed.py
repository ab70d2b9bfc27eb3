"""GPUs that run slower than they can: `throttled`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gputui.base.text import listed
from gputui.findings.verdict import Verdict, finding, job_finding
from gputui.findings.wording import agreeing, gpus_named
from gputui.history.grouping import is_scheduled
from gputui.history.hosts import HostHistory
from gputui.history.jobs import JobTrack
from gputui.history.roster import Roster
from gputui.history.seats import Seat
from gputui.history.tracks import GpuTrack
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu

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


def is_loaded(track: GpuTrack) -> bool:
    """In each of its latest samples."""
    if len(track.recent) < thresholds.LEAST_SAMPLES or track.gpu is not track.recent[-1][1]:
        return False
    lowest = min(reading.utilization_percent or 0 for _, reading in track.recent)
    return lowest >= thresholds.LOADED_PERCENT


def is_throttled(track: GpuTrack) -> bool:
    if not is_held_back(track.gpu) or not is_loaded(track):
        return False
    return all(is_held_back(reading) for _, reading in track.recent)


def throttled(job: JobTrack, patience: float) -> Finding | None:
    seats = [seat for seat in job.seats if is_throttled(seat.track)]
    if not seats:
        return None
    since = min(seat.track.recent[0][0] for seat in seats)
    return job_finding(
        "throttled",
        "warning",
        job,
        seats,
        since,
        _message(seats),
        _advice(seats),
        with_neighbours=True,
    )


def throttled_graphics(roster: Roster, host: HostHistory, patience: float) -> Iterator[Verdict]:
    """GPUs that are under load with no job on them. A game may keep a low clock, so a reason must be set."""
    for track in host.gpus:
        if not track.gpu.clock_reasons or not slowdowns(track.gpu) or not is_throttled(track):
            continue
        if any(seat.track is track for job in roster.on(host) for seat in job.seats):
            continue
        seats = [Seat(host, track)]
        since = track.recent[0][0]
        message, advice = _message(seats), _advice(seats)
        yield track.gpu.key, finding("throttled", "warning", host, [track], since, message, advice)


def _clock_share(gpu: Gpu) -> float | None:
    if not gpu.clock_mhz or not gpu.clock_max_mhz:
        return None
    return gpu.clock_mhz / gpu.clock_max_mhz


def _slowest(seats: Sequence[Seat]) -> Gpu:
    return min((seat.track.gpu for seat in seats), key=lambda gpu: gpu.clock_mhz or 0)


def _message(seats: Sequence[Seat]) -> str:
    gpu = _slowest(seats)
    causes = slowdowns(gpu)
    message = f"{gpus_named(seats)} {agreeing(seats, 'is', 'are')} held back"
    if causes:
        message += f" by {listed(causes)}"
    elif "power_cap" in (gpu.clock_reasons or ()):
        message += " by a power cap"
    else:
        message += " under load"
    if "heat" in causes and gpu.temperature_celsius is not None:
        message += f" at {gpu.temperature_celsius:.0f}°C"
    if gpu.clock_mhz and gpu.clock_max_mhz:
        message += f": {agreeing(seats, 'it', 'the slowest')} runs at {gpu.clock_mhz} of {gpu.clock_max_mhz} MHz"
    return message + "."


def _advice(seats: Sequence[Seat]) -> str:
    causes = slowdowns(_slowest(seats))
    if "heat" in causes:
        what = "the cooling"
    elif causes:
        what = "the power supply and its cables"
    else:
        what = (
            "the power supply, the power limit and locked clocks (`nvidia-smi -q -d CLOCK,POWER`)"
        )
    if has_administrators(seats[0]):
        return f"Ask the administrators to check {what}, and use another GPU meanwhile."
    return f"Check {what}."


def has_administrators(seat: Seat) -> bool:
    """Only a scheduler shows that they are someone other than the user."""
    process = seat.main_process
    return is_scheduled(seat.track.gpu.allocated_to or (process and process.job) or None)
