"""Faults that the driver reports: `hardware`. One incident on a GPU is one finding."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.text import counted
from gputui.findings import xids
from gputui.findings.remedies import advice_for, advice_for_the_driver
from gputui.findings.verdict import Verdict, finding
from gputui.findings.xids import Step
from gputui.history.hosts import HostHistory
from gputui.history.incidents import Incident
from gputui.history.tracks import GpuTrack
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import DRIVER_NOT_RESPONDING, NO_PERMISSION, NOT_RESPONDING


class _Fault(NamedTuple):
    """A lasting state of a GPU, as opposed to an Xid."""

    predicate: str  # of a sentence about the GPU
    is_critical: bool = False
    step: Step = Step.RESET_GPU


_RECOVERIES = {
    "drain_and_reset": _Fault("needs a reset once its jobs have ended, the driver says"),
    "reset": _Fault("needs a reset, the driver says", True),
    "reboot": _Fault("needs a restart of the machine, the driver says", True, Step.RESTART_MACHINE),
}
_OTHER_RECOVERY = _Fault("needs a recovery, the driver says", True, Step.REPORT)


def hardware(host: HostHistory, patience: float) -> Iterator[Verdict]:
    stuck = _held_by_the_driver(host)
    if stuck:
        yield "driver", _driver_finding(host, stuck)
    # A GPU that a filter has dropped, since its process died, still has its Xids.
    for track in host.every_gpu():
        gpu = track.gpu
        if track.incidents.count or gpu.error or gpu.has_memory_fault or gpu.needs_recovery:
            faults = []
            if track in host.gpus and track not in stuck:
                faults = list(_faults(track))
            yield from _of_one_gpu(host, track, faults)


def _held_by_the_driver(host: HostHistory) -> list[GpuTrack]:
    if not host.gpus:
        return []
    error = host.gpus[0].gpu.error
    if error == DRIVER_NOT_RESPONDING:
        return host.gpus
    # Recordings and hosts from before that error existed blame each GPU.
    if error == NOT_RESPONDING and len(host.gpus) > 1 and _all_have(error, host):
        return host.gpus
    return []


def _all_have(error: str, host: HostHistory) -> bool:
    return all(track.gpu.error == error for track in host.gpus)


def _driver_finding(host: HostHistory, tracks: list[GpuTrack]) -> Finding:
    since = max(_unread_since(host, track) for track in tracks)
    message = "The NVIDIA driver is not responding, so no GPU can be read."
    advice = advice_for_the_driver(host.snapshot)
    return finding("hardware", "critical", host, tracks, since, message, advice)


def _faults(track: GpuTrack) -> Iterator[_Fault]:
    gpu = track.gpu
    if gpu.error and gpu.error != NO_PERMISSION:  # that is someone else's GPU, not a sick one
        yield _Fault(f"cannot be read: {gpu.error}", is_critical=True)
    if errors := gpu.ecc_uncorrected:
        new = errors - (track.first_ecc_uncorrected or 0)
        if new > 0 and track.first_ecc_uncorrected is not None:
            count = counted(new, "new uncorrected ECC error")
            yield _Fault(f"has {count}, so results may be wrong", is_critical=True)
        else:
            count = counted(errors, "uncorrected ECC error")
            yield _Fault(f"has {count} from before gputui started, so jobs on it may fail")
    if gpu.remap_failed:
        yield _Fault("failed to remap a faulty memory row", is_critical=True)
    elif gpu.remap_pending:
        yield _Fault("has a faulty memory row, whose remap is pending until a reset")
    if gpu.retirement_pending:
        yield _Fault("has a faulty memory page, whose retirement is pending until a reset")
    if gpu.needs_recovery:
        yield _RECOVERIES.get(gpu.recovery_action or "", _OTHER_RECOVERY)


def _of_one_gpu(host: HostHistory, track: GpuTrack, faults: list[_Fault]) -> Iterator[Verdict]:
    index = track.gpu.index
    for incident in reversed(track.incidents.latest):
        own_faults = []
        if faults and _explains(incident, track):
            own_faults, faults = faults, []
        if own_faults or _is_recent(incident, host.snapshot.time):
            yield (index, incident.number), _finding(host, track, incident, own_faults)
    if any(fault.is_critical for fault in faults):
        # Its Xids may be yet to come. They will have this number, and so join this finding.
        yield (index, track.incidents.count), _finding(host, track, None, faults)
    elif faults:
        yield (index, "earlier"), _finding(host, track, None, faults)


def _explains(incident: Incident, track: GpuTrack) -> bool:
    """Whether the GPU is in its faulty state because of this incident."""
    if track.gpu.needs_recovery and xids.RECOVERY_XID in incident.xids:
        return True
    if not track.gpu.error:
        return not xids.MEMORY_XIDS.isdisjoint(incident.xids)
    went_on_for = track.last_seen - incident.last_at
    if _is_of_the_gpu(incident):
        return went_on_for <= thresholds.HARDWARE_XID_SECONDS
    return went_on_for <= thresholds.INCIDENT_SECONDS


def _is_of_the_gpu(incident: Incident) -> bool:
    return any(map(xids.is_fault_of_the_gpu, incident.xids))


def _is_recent(incident: Incident, now: float) -> bool:
    age = now - incident.last_at
    if _is_of_the_gpu(incident):
        return age <= thresholds.HARDWARE_XID_SECONDS
    return age <= thresholds.APPLICATION_XID_SECONDS


def _finding(
    host: HostHistory, track: GpuTrack, incident: Incident | None, faults: list[_Fault]
) -> Finding:
    predicates = []
    step = Step.NOTHING
    since = _unread_since(host, track)
    if incident:
        predicates.append(_raised(incident.xids))
        step = xids.step_for(incident.xids, track.gpu.recovery_action)
        since = incident.since
    severity = _severity(step, faults)
    if faults:
        predicates += [fault.predicate for fault in faults]
        step = max(step, *(fault.step for fault in faults))
    message = f"GPU {track.gpu.index} {'. It '.join(predicates)}."
    advice = advice_for(step, host.snapshot)
    found = finding("hardware", severity, host, [track], since, message, advice)
    if incident is None:
        return found
    pids = set(incident.pids)
    if faults:
        pids.update(found.pids)
    return replace(found, pids=tuple(sorted(pids)))


def _raised(codes: list[int]) -> str:
    worst = xids.worst(codes)
    text = f"raised Xid {worst}: {xids.look_up(worst).meaning}"
    if len(codes) == 1:
        return text
    return f"{text} (Xids {', '.join(map(str, codes))} in all)"


def _severity(step: Step, faults: list[_Fault]) -> str:
    if step >= Step.REPORT or any(fault.is_critical for fault in faults):
        return "critical"
    if faults or step > Step.NOTHING:
        return "warning"
    return "note"


def _unread_since(host: HostHistory, track: GpuTrack) -> float:
    return max(host.snapshot.time - (track.gpu.stale_seconds or 0), 0)
