"""What a rule returns, and what several rules need to know."""

from __future__ import annotations

from collections.abc import Iterable

from gputui.base.clock import Instant
from gputui.history.hosts import HostHistory
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model.finding import Finding
from gputui.model.process import Process

# The subject tells one finding of a kind from another on the same host, from one sample to the next.
Verdict = tuple[object, Finding]


def finding(
    kind: str,
    severity: str,
    host: HostHistory,
    gpus: Iterable[GpuTrack],
    since: float,
    message: str,
    advice: str,
    processes: Iterable[ProcessTrack] | None = None,
) -> Finding:
    gpus = list(gpus)
    if processes is None:
        processes = (track for gpu in gpus for track in gpu.processes if track.process.type != "G")
    indices = tuple(gpu.gpu.index for gpu in gpus)
    pids = tuple(sorted({track.process.pid for track in processes}))
    return Finding(kind, severity, indices, pids, Instant(since), message, advice, host.snapshot.host)


def readable(host: HostHistory) -> list[GpuTrack]:
    """The GPUs that answered on the latest sample."""
    return [gpu for gpu in host.gpus if gpu.last_seen == host.snapshot.time]


def tenants(gpu: GpuTrack) -> list[ProcessTrack]:
    """The processes that are there to compute. None under MPS, where load is credited to the wrong one."""
    if any("M" in t.process.type or "nvidia-cuda-mps-server" in (t.process.command or "") for t in gpu.processes):
        return []
    return [track for track in gpu.processes if track.process.type == "C"]


def workload(process: Process) -> object:
    """What ties ranks together: their job, or else one user's one program."""
    return process.job or (process.user or process.pid, process.program)
