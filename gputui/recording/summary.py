"""What one file holds, in brief, so that a month can be listed without reading its samples."""

from __future__ import annotations

from typing import Annotated, Optional

from msgspec import Meta, Struct

from gputui.base.clock import Instant
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.query import Query
from gputui.model.snapshot import VERSION, Snapshot
from gputui.recording.format import Header

_MOST_PIDS = 2000
_Sum = Annotated[float, Meta(ge=0, le=1e18)]


class Entry(Struct):
    """A job, a run outside any job, or a node's processes that have no job."""

    id: str
    start: Instant
    end: Instant
    array_job: Optional[str] = None
    command: Optional[str] = None
    users: dict[str, Optional[int]] = {}  # with their uids
    hosts: set[str] = set()
    gpus: dict[str, tuple[int, Optional[str]]] = {}  # by UUID: index and bus id
    pids: set[int] = set()
    gpu_seconds: _Sum = 0.0
    utilization_integral: _Sum = 0.0
    memory_peak_bytes: Optional[Annotated[int, Meta(ge=0, le=2**62)]] = None

    @property
    def is_node(self) -> bool:
        return self.id.startswith("node:")

    @property
    def utilization_mean(self) -> float | None:
        return self.utilization_integral / self.gpu_seconds if self.gpu_seconds else None

    def matches(self, query: Query) -> bool:
        stand_in = Process(0, 0, job=self.id, array_job=self.array_job)
        gpus = [Gpu(index, uuid, bus_id=bus_id) for uuid, (index, bus_id) in self.gpus.items()]
        return (
            (not query.jobs or any(map(stand_in.in_job, query.jobs)))
            and (not query.users or any(query.admits_user(*user) for user in self.users.items()))
            and (not query.pids or len(self.pids) >= _MOST_PIDS or not self.pids.isdisjoint(query.pids))
            and (not query.gpus or any(map(query.admits_gpu, gpus)))
        )

    def absorb(self, other: Entry) -> None:
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.array_job, self.command = self.array_job or other.array_job, self.command or other.command
        self.users.update(other.users)
        self.hosts |= other.hosts
        self.gpus.update(other.gpus)
        self.gpu_seconds += other.gpu_seconds
        self.utilization_integral += other.utilization_integral
        self.note_memory(other.memory_peak_bytes)

    def note_memory(self, used: int | None) -> None:
        if used is not None and used >= (self.memory_peak_bytes or 0):
            self.memory_peak_bytes = used


class Summary(Struct):
    version: int = VERSION
    file_bytes: int = 0  # a summary of any other size of file is out of date
    header: Optional[Header] = None
    entries: dict[str, Entry] = {}
    latest: dict[str, Instant] = {}  # by host

    @property
    def start(self) -> float:
        return min(entry.start for entry in self.entries.values())

    def add(self, snapshot: Snapshot) -> None:
        now, run_id, node_id = snapshot.time, self.header and self.header.run_id, f"node:{snapshot.host}"
        span = now - self.latest.get(snapshot.host, 0)
        span = span if 0 < span <= snapshot.gap_seconds else 0
        self.latest[snapshot.host] = now
        gpus_of: dict[str, set[int]] = {run_id or node_id: {gpu.index for gpu in snapshot.gpus}}
        for gpu in snapshot.gpus:
            if gpu.allocated_to and not run_id:
                gpus_of.setdefault(gpu.allocated_to, set()).add(gpu.index)
        for process in snapshot.processes:
            name = run_id or process.job or node_id
            gpus_of.setdefault(name, set()).add(process.gpu)
            entry = self._entry(name, now)
            if len(entry.pids) < _MOST_PIDS:
                entry.pids.add(process.pid)
            if process.user:
                entry.users[process.user] = process.uid
            entry.array_job = entry.array_job or process.array_job
            entry.command = entry.command or process.short_command[:200] or None
        for name, indices in gpus_of.items():
            entry = self._entry(name, now)
            entry.end = max(entry.end, now)
            entry.hosts.add(snapshot.host)
            for gpu in snapshot.gpus:
                if gpu.index in indices and not gpu.error:
                    entry.gpus[gpu.key] = (gpu.index, gpu.bus_id)
                    entry.note_memory(gpu.memory_used_bytes)
                    if gpu.utilization_percent is not None:
                        entry.gpu_seconds += span
                        entry.utilization_integral += span * gpu.utilization_percent

    def _entry(self, name: str, now: Instant) -> Entry:
        if name not in self.entries:
            entry = self.entries[name] = Entry(name, now, now)
            if self.header and self.header.run_id:
                entry.command = self.header.command
                entry.users = {self.header.user: None} if self.header.user else {}
        return self.entries[name]
