"""Faults that the driver reports: `hardware`. One incident on a GPU is one finding."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.text import counted
from gputui.findings import xids
from gputui.findings.wording import finding, with_everyone
from gputui.findings.xids import Step
from gputui.history.gpu import GpuHistory, Incident
from gputui.history.host import HostHistory
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.gpu import DRIVER_NOT_RESPONDING, NO_PERMISSION, NOT_RESPONDING
from gputui.model.snapshot import Snapshot

# The subject tells one finding from another, from one sample to the next.
_Subject = tuple[Hashable, Finding]


class _Advice(NamedTuple):
    cluster: str
    workstation: str

    def on(self, snapshot: Snapshot) -> str:
        if snapshot.is_workstation:
            return self.workstation
        return self.cluster


_NOTHING = "Nothing needs doing, unless a program failed or this keeps happening."
_DEBUG = "The program is the usual cause: check its log, and rerun it under compute-sanitizer."
_RESTART = "Restart the program if it failed. If this keeps happening,"
_LOOK_UP = "Look it up in NVIDIA's Xid catalogue."
_LEAVE = (
    "Save your work, move to another GPU, and send this and the GPU's UUID to the administrators"
)
_IF_AGAIN = "If it comes back, update the driver and check the card's power and cooling."
_BY_STEP = {
    Step.NOTHING: _Advice(_NOTHING, _NOTHING),
    Step.DEBUG_PROGRAM: _Advice(_DEBUG, _DEBUG),
    Step.RESTART_PROGRAM: _Advice(
        cluster=f"{_RESTART} tell the administrators.",
        workstation=f"{_RESTART} update the driver.",
    ),
    Step.LOOK_UP: _Advice(
        cluster=f"{_LOOK_UP} If a program failed, tell the administrators.",
        workstation=f"{_LOOK_UP} The kernel's log has its details.",
    ),
    Step.REPORT: _Advice(
        cluster=f"{_LEAVE}.",
        workstation="Save your work, and send the output of nvidia-bug-report.sh to the vendor.",
    ),
    Step.RESET_GPU: _Advice(
        cluster=f"{_LEAVE}, who can reset it.",
        workstation=f"Save your work and restart the machine. {_IF_AGAIN}",
    ),
    Step.RESTART_MACHINE: _Advice(
        cluster=f"{_LEAVE}: the node needs a restart.",
        workstation=f"Save your work, then switch the machine off and on. {_IF_AGAIN}",
    ),
}
_FOR_THE_DRIVER = _Advice(
    cluster="If it is not back within minutes, tell the administrators: the node needs a restart.",
    workstation="If it is not back within minutes, restart the machine.",
)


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


def hardware(host: HostHistory) -> Iterator[_Subject]:
    stuck = _held_by_the_driver(host)
    if stuck:
        yield "driver", _driver_finding(host, stuck)
    # A GPU that a filter has dropped, since its process died, still has its Xids.
    for history in host.every_gpu():
        gpu = history.gpu
        if history.incident_count or gpu.error or gpu.has_fault:
            faults = []
            if history in host.gpus and history not in stuck:
                faults = list(_faults(history))
            yield from _of_one_gpu(host, history, faults)


def _held_by_the_driver(host: HostHistory) -> list[GpuHistory]:
    if not host.gpus:
        return []
    error = host.gpus[0].gpu.error
    if error == DRIVER_NOT_RESPONDING:
        return host.gpus
    # Recordings from before that error existed blame each GPU.
    if error == NOT_RESPONDING and len(host.gpus) > 1 and _all_have(error, host):
        return host.gpus
    return []


def _all_have(error: str, host: HostHistory) -> bool:
    return all(history.gpu.error == error for history in host.gpus)


def _driver_finding(host: HostHistory, gpus: list[GpuHistory]) -> Finding:
    since = max(_unread_since(host, history) for history in gpus)
    message = "The NVIDIA driver is not responding, so no GPU can be read."
    advice = _FOR_THE_DRIVER.on(host.snapshot)
    return finding("hardware", "critical", with_everyone(host, gpus), message, advice, since)


def _faults(history: GpuHistory) -> Iterator[_Fault]:
    gpu = history.gpu
    if gpu.error and gpu.error != NO_PERMISSION:  # that is someone else's GPU, not a sick one
        yield _Fault(f"cannot be read: {gpu.error}", is_critical=True)
    if errors := gpu.ecc_uncorrected:
        new = errors - (history.first_ecc_uncorrected or 0)
        if new > 0 and history.first_ecc_uncorrected is not None:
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


def _of_one_gpu(host: HostHistory, history: GpuHistory, faults: list[_Fault]) -> Iterator[_Subject]:
    index = history.gpu.index
    for incident in reversed(history.incidents):
        own_faults = []
        if faults and _explains(incident, history):
            own_faults, faults = faults, []
        if own_faults or _is_recent(incident, host.snapshot.time):
            yield (index, incident.number), _finding(host, history, incident, own_faults)
    if any(fault.is_critical for fault in faults):
        # Its Xids may be yet to come. They will have this number, and so join this finding.
        yield (index, history.incident_count), _finding(host, history, None, faults)
    elif faults:
        yield (index, "earlier"), _finding(host, history, None, faults)


def _explains(incident: Incident, history: GpuHistory) -> bool:
    """Whether the GPU is in its faulty state because of this incident."""
    if history.gpu.needs_recovery and xids.RECOVERY_XID in incident.xids:
        return True
    if not history.gpu.error:
        return not xids.MEMORY_XIDS.isdisjoint(incident.xids)
    went_on_for = history.last_seen - incident.last_at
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
    host: HostHistory, history: GpuHistory, incident: Incident | None, faults: list[_Fault]
) -> Finding:
    predicates = []
    step = Step.NOTHING
    since = _unread_since(host, history)
    if incident:
        predicates.append(_raised(incident.xids))
        step = xids.step_for(incident.xids, history.gpu.recovery_action)
        since = incident.since
    severity = _severity(step, faults)
    if faults:
        predicates += [fault.predicate for fault in faults]
        step = max(step, *(fault.step for fault in faults))
    message = f"GPU {history.gpu.index} {'. It '.join(predicates)}."
    advice = _BY_STEP[step].on(host.snapshot)
    found = finding("hardware", severity, with_everyone(host, [history]), message, advice, since)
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


def _unread_since(host: HostHistory, history: GpuHistory) -> float:
    return max(host.snapshot.time - (history.gpu.stale_seconds or 0), 0)
