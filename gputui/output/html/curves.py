"""The curves of a page, gathered while its report is worked out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Optional

from msgspec import Struct

from gputui.history.activity import Activity
from gputui.history.hosts import HostHistory
from gputui.history.tracks import GpuTrack
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.output.html.curve import Curve


class GpuCurves:
    def __init__(self) -> None:
        self.utilization = Curve()
        self.spinning = Curve()  # utilization while it spins, and otherwise 0
        self.memory = Curve()
        self.power = Curve()
        self.power_limit: float | None = None

    def add(self, track: GpuTrack) -> None:
        gpu, now, span = track.gpu, track.last_seen, track.span
        self.utilization.add(now, span, gpu.utilization_percent)
        if track.activity is Activity.SPINNING:
            self.spinning.add(now, span, gpu.utilization_percent)
        elif gpu.utilization_percent is not None:
            self.spinning.add(now, span, 0)
        self.memory.add(now, span, gpu.memory_used_bytes)
        self.power.add(now, span, gpu.power_watts)
        self.power_limit = gpu.power_limit_watts or self.power_limit


class _Job(Struct):
    """What the processes of one job on one host use, and may use."""

    cores: Optional[float] = None
    own_memory: Optional[int] = None  # without their workers'
    memory: Optional[int] = None
    core_limit: Optional[float] = None
    memory_limit: Optional[int] = None

    def add(self, process: Process) -> None:
        if process.cpu_percent is not None:
            percent = process.cpu_percent + (process.worker_cpu_percent or 0)
            self.cores = (self.cores or 0) + percent / 100
        if process.host_memory_bytes is not None:
            self.own_memory = (self.own_memory or 0) + process.host_memory_bytes
        if process.job:
            self.memory = process.job_memory_bytes or self.memory
        self.core_limit = process.job_cores or self.core_limit
        self.memory_limit = process.job_memory_limit_bytes or self.memory_limit


class HostCurves:
    def __init__(self) -> None:
        self.cores = Curve()
        self.memory = Curve()
        self.core_limit: float | None = None
        self.memory_limit: int | None = None
        self._latest = 0.0

    def add(self, snapshot: Snapshot) -> None:
        span, self._latest = snapshot.time - self._latest, snapshot.time
        if span > snapshot.gap_seconds:
            span = 0
        jobs: dict[str | None, _Job] = defaultdict(_Job)
        once_each = {process.pid: process for process in snapshot.processes}
        for process in once_each.values():
            jobs[process.job].add(process)
        self.cores.add(snapshot.time, span, _sum(job.cores for job in jobs.values()))
        memory = _sum(job.memory or job.own_memory for job in jobs.values())
        self.memory.add(snapshot.time, span, memory)
        if len(jobs) == 1:
            (job,) = jobs.values()
            self.core_limit, self.memory_limit = job.core_limit, job.memory_limit
        elif jobs:
            self.core_limit = self.memory_limit = None


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return sum(known)


class Curves:
    def __init__(self) -> None:
        self.hosts: dict[str, HostCurves] = defaultdict(HostCurves)
        self._gpus: dict[tuple[str, str], GpuCurves] = defaultdict(GpuCurves)
        self._latest: dict[str, float] = {}

    def add(self, host: HostHistory) -> None:
        """After each snapshot that the history has been given."""
        snapshot = host.snapshot
        if snapshot.error or snapshot.time == self._latest.get(snapshot.host):
            return
        self._latest[snapshot.host] = snapshot.time
        self.hosts[snapshot.host].add(snapshot)
        for track in host.gpus:
            if track.last_seen == snapshot.time:
                self._gpus[snapshot.host, track.gpu.key].add(track)

    def of_gpu(self, host: str, uuid: str | None, index: int) -> GpuCurves:
        return self._gpus[host, uuid or f"#{index}"]
