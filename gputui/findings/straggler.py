"""One of a job's GPUs that differs from the rest, and so sets their pace: `straggler`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from gputui.base.text import listed
from gputui.findings.speed import has_administrators, is_held_back, is_loaded
from gputui.findings.verdict import job_finding
from gputui.findings.wording import gpu_named, gpus_named
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu

_compared = attrgetter(
    "clock_mhz",
    "power_limit_watts",
    "pcie_width",
    "pcie_generation",
    "display_active",
    "compute_user_count",
)


class _Usual(NamedTuple):
    """What most of a job's GPUs of one model read; 0 where that is unknown."""

    clock_mhz: float
    power_limit_watts: float
    pcie_width: float
    pcie_generation: float
    has_no_display: bool
    is_unshared: bool


def straggler(job: JobTrack, patience: float) -> Finding | None:
    if not job.key.has_ranks or len({_compared(seat.track.gpu) for seat in job.seats}) < 2:
        return None
    by_model = defaultdict(list)
    for seat in job.seats:
        # One that spins runs at a higher clock than one that works.
        is_loaded = (seat.track.gpu.utilization_percent or 0) >= thresholds.LOADED_PERCENT
        if is_loaded and not seat.track.spins:
            by_model[seat.track.gpu.name].append(seat)
    for team in by_model.values():
        usual = _usual([seat.track.gpu for seat in team])
        odd = {seat: reasons for seat in team if (reasons := _lasting_differences(seat, usual))}
        if 0 < len(odd) < len(team):
            return _finding(job, odd, len(team) - len(odd))
    return None


def _usual(gpus: Sequence[Gpu]) -> _Usual:
    def middle(key: str) -> float:
        known: list[float] = sorted(filter(None, map(attrgetter(key), gpus))) or [0]
        return known[len(known) // 2]

    return _Usual(
        middle("clock_mhz"),
        middle("power_limit_watts"),
        middle("pcie_width"),
        middle("pcie_generation"),
        has_no_display=sum(gpu.display_active is False for gpu in gpus) >= len(gpus) / 2,
        is_unshared=sum(gpu.compute_user_count == 1 for gpu in gpus) >= len(gpus) / 2,
    )


def _lasting_differences(seat: Seat, usual: _Usual) -> list[str]:
    found = _differences(seat.track.gpu, usual)
    if not found or not is_loaded(seat.track):
        return []
    earlier = [_differences(reading, usual) for _, reading in seat.track.recent]
    return [text for name, text in found.items() if all(name in each for each in earlier)]


def _differences(gpu: Gpu, usual: _Usual) -> dict[str, str]:
    found = {}
    limit = gpu.power_limit_watts
    if limit and limit < usual.power_limit_watts * thresholds.STRAGGLER_POWER_LIMIT_SHARE:
        found["limit"] = f"its power limit is {limit:.0f}W against {usual.power_limit_watts:.0f}W"
    elif clock := _slow_clock(gpu, usual):
        found["clock"] = clock
    # A link at its own maximum is simply wired that way.
    width, generation = gpu.pcie_width, gpu.pcie_generation
    if width and width < usual.pcie_width and width != gpu.pcie_width_max:
        found["width"] = f"its PCIe link has {width} lanes against {usual.pcie_width:.0f}"
    if generation and generation < usual.pcie_generation and generation != gpu.pcie_generation_max:
        usual_generation = round(usual.pcie_generation)
        found["generation"] = f"its PCIe link is generation {generation} against {usual_generation}"
    if gpu.display_active and usual.has_no_display:
        found["display"] = "a display is attached to it"
    if (gpu.compute_user_count or 0) > 1 and usual.is_unshared:
        found["shared"] = "another user's process runs on it"
    return found


def _slow_clock(gpu: Gpu, usual: _Usual) -> str | None:
    clock = gpu.clock_mhz
    if not clock or clock >= usual.clock_mhz * thresholds.STRAGGLER_CLOCK_SHARE:
        return None
    if is_held_back(gpu):
        return None  # one that is held back is `throttled`
    against = f"{clock} MHz against {usual.clock_mhz:.0f} MHz"
    if "power_cap" not in (gpu.clock_reasons or ()):
        return f"its clock is {against}"
    if clock < usual.clock_mhz * thresholds.CAPPED_STRAGGLER_CLOCK_SHARE:
        return f"a power cap holds it to {against}"
    return None


def _finding(job: JobTrack, odd: dict[Seat, list[str]], other_count: int) -> Finding:
    seats = list(odd)
    first = seats[0]
    others = "the other GPU" if other_count == 1 else f"the other {other_count} GPUs"
    whose = f"job {job.name}" if job.id else job.name
    reasons = listed(odd[first])
    message = f"{gpu_named(first, job)} differs from {others} of {whose}: {reasons}."
    if len(seats) > 1:
        message = f"{gpus_named(seats)} differ from {others} of {whose}. On {gpu_named(first, job)}, {reasons}."
    advice = "Ranks that wait for each other run at the pace of the slowest. Compare a run without this GPU"
    if has_administrators(first):
        advice += ", and tell the administrators if that is faster"
    since = min(seat.track.recent[0][0] for seat in seats)
    return job_finding("straggler", "warning", job, seats, since, message, advice + ".")
