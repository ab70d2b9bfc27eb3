"""GPUs that run slower than they should: `throttled` and `straggler`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Optional

from gputui.base.text import listed
from gputui.findings import thresholds
from gputui.findings.verdict import Verdict, finding, readable, workload
from gputui.history.hosts import History, HostHistory
from gputui.history.tracks import RECENT_SAMPLES, GpuTrack, ProcessTrack
from gputui.model.gpu import Gpu

_SLOWDOWNS = {
    "software_thermal": "heat",
    "hardware_thermal": "heat",
    "power_brake": "a power brake",
    "hardware_slowdown": "a hardware slowdown",
}


def slowdowns(gpu: Gpu) -> list[str]:
    causes = list(dict.fromkeys(_SLOWDOWNS[reason] for reason in gpu.clock_reasons or () if reason in _SLOWDOWNS))
    # The driver sets its general flag beside the specific one.
    return [cause for cause in causes if cause != "a hardware slowdown"] or causes


def _loaded(gpu: GpuTrack) -> bool:
    loads = [reading.utilization_percent or 0 for _, reading in gpu.recent]
    return len(loads) == RECENT_SAMPLES and min(loads) >= thresholds.LOADED_PERCENT


def _held_back(gpu: Gpu) -> bool:
    if not gpu.clock_reasons or not slowdowns(gpu):
        return False
    if gpu.clock_mhz is None or not gpu.clock_max_mhz:
        return True
    return gpu.clock_mhz < gpu.clock_max_mhz * thresholds.THROTTLED_CLOCK_SHARE


def throttled(host: HostHistory, patience: float) -> Iterator[Verdict]:
    for track in readable(host):
        gpu = track.gpu
        if not (_held_back(gpu) and _loaded(track) and all(_held_back(reading) for _, reading in track.recent)):
            continue
        causes = slowdowns(gpu)
        message = f"GPU {gpu.index} is held back by {listed(causes)}"
        if "heat" in causes and gpu.temperature_celsius is not None:
            message += f" at {gpu.temperature_celsius:.0f}°C"
        if gpu.clock_mhz is not None and gpu.clock_max_mhz:
            message += f": it runs at {gpu.clock_mhz} of {gpu.clock_max_mhz} MHz"
        part = "cooling" if "heat" in causes else "power supply"
        advice = f"Ask the administrators to check this GPU's {part}, and use another GPU meanwhile."
        yield gpu.key, finding("throttled", "warning", host, [track], track.recent[0][0], message + ".", advice)


_Member = tuple[HostHistory, GpuTrack, list[ProcessTrack]]
_Reading = Callable[[Gpu], Optional[float]]
_COMPARED: dict[str, _Reading] = {
    "clock": lambda gpu: gpu.clock_mhz,
    "limit": lambda gpu: gpu.power_limit_watts,
    "width": lambda gpu: gpu.pcie_width,
    "generation": lambda gpu: gpu.pcie_generation,
    "undisplayed": lambda gpu: None if gpu.display_active is None else not gpu.display_active,
    "unshared": lambda gpu: None if gpu.compute_user_count is None else gpu.compute_user_count < 2,
}


def _differences(gpu: Gpu, usual: dict[str, float]) -> dict[str, str]:
    def below(name: str, share: float = 1) -> bool:
        value = _COMPARED[name](gpu)
        return value is not None and name in usual and value < usual[name] * share

    found = {}
    capped = "power_cap" in (gpu.clock_reasons or ())
    if below("limit", thresholds.STRAGGLER_POWER_LIMIT_SHARE):
        found["limit"] = f"its power limit is {gpu.power_limit_watts:.0f}W against {usual['limit']:.0f}W"
    elif below("clock", thresholds.STRAGGLER_CLOCK_SHARE) and not capped and not slowdowns(gpu):
        found["clock"] = f"its clock is {gpu.clock_mhz} MHz against {usual['clock']:.0f} MHz"
    # A link at its own maximum is simply wired that way.
    if below("width") and gpu.pcie_width != gpu.pcie_width_max:
        found["width"] = f"its PCIe link has {gpu.pcie_width} lanes against {usual['width']:.0f}"
    if below("generation") and gpu.pcie_generation != gpu.pcie_generation_max:
        found["generation"] = f"its PCIe link is generation {gpu.pcie_generation} against {usual['generation']:.0f}"
    if below("undisplayed"):
        found["undisplayed"] = "a display is attached to it"
    if below("unshared"):
        found["unshared"] = "another user's process runs on it"
    return found


def _teams(history: History) -> Iterator[list[_Member]]:
    """Like GPUs, under load, that serve one workload. Only a job ties hosts together."""
    teams: dict[object, list[_Member]] = {}
    for name, host in history.hosts.items():
        if history.now - host.snapshot.time > host.snapshot.gap_seconds:
            continue
        for gpu in filter(_loaded, readable(host)):
            ranks: dict[object, list[ProcessTrack]] = {}
            for track in gpu.processes:
                if track.process.type != "G":
                    ranks.setdefault(track.process.job or (name, workload(track.process)), []).append(track)
            for work, tracks in ranks.items():
                teams.setdefault((work, gpu.gpu.name), []).append((host, gpu, tracks))
    return (team for team in teams.values() if len(team) > 1)


def straggler(history: History) -> Iterator[Verdict]:
    for team in _teams(history):
        usual = {}
        for name, read in _COMPARED.items():
            values = [value for _, track, _ in team if (value := read(track.gpu)) is not None]
            if values and min(values) < (middle := sorted(values)[len(values) // 2]):
                usual[name] = middle
        for host, track, ranks in team if usual else ():
            found = _differences(track.gpu, usual)
            lasting = [
                text for name, text in found.items() if all(name in _differences(r, usual) for _, r in track.recent)
            ]
            if lasting:
                others = "the other GPU" if len(team) == 2 else f"the other {len(team) - 1} GPUs"
                work = f"job {job}" if (job := ranks[0].process.job) else ranks[0].process.program[:60]
                message = f"GPU {track.gpu.index} differs from {others} of {work}: {listed(lasting)}."
                advice = (
                    "Ranks that wait for each other run at the pace of the slowest. "
                    "Compare a run without this GPU, and tell the administrators if that is faster."
                )
                since = track.recent[0][0]
                yield track.gpu.key, finding("straggler", "warning", host, [track], since, message, advice, ranks)
