"""One of a job's GPUs that differs from the rest, and so sets their pace: `straggler`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from gputui.base.text import listed
from gputui.findings.rules.throttled import has_administrators, is_held_back, is_loaded
from gputui.findings.wording import finding, gpu_named, gpus_named
from gputui.history.assignment import Assignment, frozen
from gputui.history.job import JobHistory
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


def straggler(job: JobHistory) -> Finding | None:
    if not job.key.has_ranks or len({_compared(member.gpu) for member in job.occupied}) < 2:
        return None
    by_model = defaultdict(list)
    for member in job.occupied:
        # One that spins runs at a higher clock than one that works.
        is_loaded = (member.gpu.utilization_percent or 0) >= thresholds.LOADED_PERCENT
        if is_loaded and not member.history.spins:
            by_model[member.gpu.name].append(member)
    for team in by_model.values():
        usual = _usual([member.gpu for member in team])
        odd = {
            member: reasons for member in team if (reasons := _lasting_differences(member, usual))
        }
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


def _lasting_differences(member: Assignment, usual: _Usual) -> list[str]:
    found = _differences(member.gpu, usual)
    if not found or not is_loaded(member.history):
        return []
    earlier = [_differences(reading, usual) for _, reading in member.history.recent]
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


def _finding(job: JobHistory, odd: dict[Assignment, list[str]], other_count: int) -> Finding:
    gpus = frozen(list(odd))
    first, reasons = gpu_named(gpus[0], job), listed(next(iter(odd.values())))
    others = "the other GPU" if other_count == 1 else f"the other {other_count} GPUs"
    whose = f"job {job.id}" if job.id else job.name
    message = f"{first} differs from {others} of {whose}: {reasons}."
    if len(gpus) > 1:
        message = f"{gpus_named(gpus)} differ from {others} of {whose}. On {first}, {reasons}."
    advice = "Ranks that wait for each other run at the pace of the slowest. Compare a run without this GPU"
    if has_administrators(gpus[0]):
        advice += ", and tell the administrators if that is faster"
    since = min(each.history.recent[0][0] for each in odd)
    return finding("straggler", "warning", gpus, message, advice + ".", since)
