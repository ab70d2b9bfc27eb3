"""Faults that the driver reports: `hardware`."""

from __future__ import annotations

from collections.abc import Iterator

from gputui.base.text import counted
from gputui.findings import thresholds
from gputui.findings.verdict import Verdict, finding
from gputui.history.hosts import HostHistory
from gputui.history.tracks import GpuTrack

_APPLICATION_XIDS = {
    13: "an exception in a kernel",
    31: "an illegal memory access",
    43: "a channel reset after a program's fault",
    45: "clean-up after a program was killed",
}
_HARDWARE_XIDS = {
    48: "a double-bit memory error",
    63: "a memory page or row was retired",
    64: "a memory page or row could not be retired",
    74: "an NVLink error",
    79: "it fell off the bus",
    92: "a high rate of corrected memory errors",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware did not answer",
    120: "a firmware error",
}
_REPORT_IT = "Save your work, move to another GPU, and send this and the GPU's UUID to the administrators."
_DEBUG_IT = "Programs usually cause this one: check the job's log, and rerun it under compute-sanitizer."


def _faults(track: GpuTrack) -> Iterator[tuple[str, str]]:
    gpu = track.gpu
    if gpu.error:
        yield "error", f"cannot be read: {gpu.error}"
    if (new := (gpu.ecc_uncorrected or 0) - (track.first_ecc_uncorrected or 0)) > 0:
        yield "ecc", f"has {counted(new, 'new uncorrected ECC error')}, so results may be wrong"
    if gpu.remap_failed:
        yield "remap", "failed to remap a faulty memory row"
    elif gpu.remap_pending:
        yield "remap", "has a faulty memory row, whose remap is pending until a reset"


def hardware(host: HostHistory, patience: float) -> Iterator[Verdict]:
    now = host.snapshot.time
    for track in host.gpus:
        gpu = track.gpu
        if gpu.error == "no permission":
            continue  # someone else's GPU, not a sick one
        for xid, (raised, present) in track.xids.items():
            mild = xid in _APPLICATION_XIDS
            if now - raised <= (thresholds.APPLICATION_XID_SECONDS if mild else thresholds.HARDWARE_XID_SECONDS):
                meaning = _APPLICATION_XIDS.get(xid) or _HARDWARE_XIDS.get(xid, "see NVIDIA's Xid catalog")
                message = f"GPU {gpu.index} raised Xid {xid}: {meaning}."
                severity, advice = ("warning", _DEBUG_IT) if mild else ("critical", _REPORT_IT)
                yield (gpu.index, xid), finding("hardware", severity, host, [track], raised, message, advice, present)
        if gpu.error or gpu.ecc_uncorrected or gpu.remap_failed or gpu.remap_pending:
            for subject, fault in _faults(track):
                message, since = f"GPU {gpu.index} {fault}.", max(now - (gpu.stale_seconds or 0), 0)
                yield (gpu.index, subject), finding("hardware", "critical", host, [track], since, message, _REPORT_IT)
