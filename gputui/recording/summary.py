"""What one file holds, in brief, so that a month can be listed without reading its samples."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, starmap
from typing import Annotated, Optional

from msgspec import Meta, Struct

from gputui.base.clock import Instant
from gputui.base.secrets import mask_command
from gputui.model import thresholds
from gputui.model.ending import Ending
from gputui.model.gpu import Gpu
from gputui.model.job import JobGpu, Stay, computes, gpus_at_once
from gputui.model.process import Process
from gputui.model.query import Query
from gputui.model.snapshot import VERSION, Snapshot
from gputui.recording.format import Header

_MOST_PIDS = 2000
_LONGEST_COMMAND = 1000
_Sum = Annotated[float, Meta(ge=0, le=1e18)]


def person_id(user: str, host: str) -> str:
    """Of one person's work outside jobs, in a form that --job takes."""
    name = re.sub(r"[^\w.@-]", "-", user)
    return f"node:{name}@{host}"


def person_of(process: Process, snapshot: Snapshot) -> str | None:
    """The id of the work outside jobs that it is part of. A desktop's programs are nobody's."""
    if process.job or not process.user:
        return None
    is_work = any(gpu.index == process.gpu and computes(process, gpu) for gpu in snapshot.gpus)
    return person_id(process.user, snapshot.host) if is_work else None


class Entry(Struct):
    """A job, a run outside any job, a node's processes that have no job, or one person's of those."""

    id: str
    start: Instant
    end: Instant
    array_job: Optional[str] = None
    command: Optional[str] = None
    users: dict[str, Optional[int]] = {}  # with their uids
    hosts: set[str] = set()
    gpus: dict[str, tuple[int, Optional[str]]] = {}  # by UUID: index and bus id
    stays: dict[str, list[Stay]] = {}  # by UUID
    pids: set[int] = set()
    gpu_seconds: _Sum = 0.0
    utilization_integral: _Sum = 0.0
    memory_peak_bytes: Optional[Annotated[int, Meta(ge=0, le=2**62)]] = None
    ending: Optional[Ending] = None  # worked out from all its files, for the list

    def __post_init__(self) -> None:
        """Older summaries hold commands as they were typed, and no stays."""
        self.command = mask_command(self.command)
        for key in self.gpus:
            self.stays.setdefault(key, [(self.start, self.end)])

    @property
    def name(self) -> str:
        """As its user knows it."""
        return self.array_job or self.id

    @property
    def is_node(self) -> bool:
        return self.id.startswith("node:")

    @property
    def people(self) -> set[str]:
        """The ids that its users' work outside jobs would have."""
        return {person_id(user, host) for user in self.users for host in self.hosts}

    @property
    def is_person(self) -> bool:
        return self.is_node and self.id in self.people

    @property
    def gpu_count(self) -> int:
        return gpus_at_once(self.stays.values())

    @property
    def utilization_mean(self) -> float | None:
        if not self.gpu_seconds:
            return None
        return self.utilization_integral / self.gpu_seconds

    def matches(self, query: Query) -> bool:
        stand_in = Process(0, 0, job=self.id, array_job=self.array_job)
        if query.jobs and not any(map(stand_in.in_job, query.jobs)):
            return False
        if query.users and not any(starmap(query.admits_user, self.users.items())):
            return False
        knows_every_pid = len(self.pids) < _MOST_PIDS
        if query.pids and knows_every_pid and self.pids.isdisjoint(query.pids):
            return False
        gpus = (Gpu(index, uuid, bus_id=bus_id) for uuid, (index, bus_id) in self.gpus.items())
        return not query.gpus or any(map(query.admits_gpu, gpus))

    def absorb(self, other: Entry) -> None:
        self.start = min(self.start, other.start)
        self.end = max(self.end, other.end)
        self.array_job = self.array_job or other.array_job
        self.command = self.command or other.command
        self.users.update(other.users)
        self.hosts |= other.hosts
        self.pids.update(islice(other.pids - self.pids, max(_MOST_PIDS - len(self.pids), 0)))
        self.gpus.update(other.gpus)
        for key, stays in other.stays.items():
            self.stays.setdefault(key, []).extend(stays)
        self.gpu_seconds += other.gpu_seconds
        self.utilization_integral += other.utilization_integral
        self.note_memory(other.memory_peak_bytes)

    def note_process(self, process: Process) -> None:
        if len(self.pids) < _MOST_PIDS:
            self.pids.add(process.pid)
        if process.user:
            self.users[process.user] = process.uid
        self.array_job = self.array_job or process.array_job
        self.command = self.command or process.short_command[:_LONGEST_COMMAND] or None

    def note_gpu(self, gpu: Gpu, span: float, processes: Sequence[Process]) -> None:
        """Of a split or a shared GPU, only the part of its own `processes` counts."""
        self.gpus[gpu.key] = (gpu.index, gpu.bus_id)
        self._note_stay(gpu.key, span)
        held = JobGpu("", gpu, processes)
        uses = list(map(self._use_of, held.slices() or [held]))
        for utilization, _ in uses:
            if utilization is not None:
                self.gpu_seconds += span
                self.utilization_integral += span * utilization
        if sizes := [memory for _, memory in uses if memory is not None]:
            self.note_memory(sum(sizes))

    def _note_stay(self, key: str, span: float) -> None:
        now, stays = float(self.end), self.stays.setdefault(key, [])
        goes_on = stays and now - span - stays[-1][1] <= thresholds.GPU_CHANGE_SECONDS
        first = stays.pop()[0] if goes_on else now
        stays.append((first, now))

    def _use_of(self, held: JobGpu) -> tuple[float | None, int | None]:
        """Its utilization and memory."""
        utilization, memory = held.gpu.utilization_percent, held.gpu.memory_used_bytes
        is_shared = held.is_shared and held.processes
        if is_shared and (self.is_person or not self.is_node):  # a node is reported whole
            memory = held.memory_bytes or memory
            if held.utilization_percent is not None:
                utilization = held.utilization_percent
        return utilization, memory

    def note_memory(self, used: int | None) -> None:
        if used is not None and used >= (self.memory_peak_bytes or 0):
            self.memory_peak_bytes = used


class Summary(Struct):
    version: int = VERSION
    file_bytes: int = 0  # a summary of any other size of file is out of date
    header: Optional[Header] = None
    entries: dict[str, Entry] = {}
    latest: dict[str, Instant] = {}  # by host
    ending: Optional[Ending] = None
    has_people: bool = False  # older summaries have no entry for each person

    @property
    def start(self) -> float:
        return min(entry.start for entry in self.entries.values())

    def add(self, snapshot: Snapshot) -> None:
        now = snapshot.time
        span = now - self.latest.get(snapshot.host, 0)
        if not 0 < span <= snapshot.gap_seconds:
            span = 0
        self.latest[snapshot.host] = now
        self.has_people = True
        run_id = self.header and self.header.run_id
        node_id = f"node:{snapshot.host}"
        gpus_of = {run_id or node_id: {gpu.index for gpu in snapshot.gpus}}
        for gpu in snapshot.gpus:
            if gpu.allocated_to and not run_id:
                gpus_of.setdefault(gpu.allocated_to, set()).add(gpu.index)
        processes_of = defaultdict(list)  # by entry and GPU
        for process in snapshot.processes:
            names = [run_id or process.job or node_id]
            if not run_id and (person := person_of(process, snapshot)):
                names.append(person)
            for name in names:
                gpus_of.setdefault(name, set()).add(process.gpu)
                processes_of[name, process.gpu].append(process)
                self._entry(name, now).note_process(process)
        for name, indices in gpus_of.items():
            entry = self._entry(name, now)
            entry.end = max(entry.end, now)
            entry.hosts.add(snapshot.host)
            for gpu in snapshot.gpus:
                if gpu.index in indices and not gpu.error:
                    entry.note_gpu(gpu, span, processes_of[name, gpu.index])

    def _entry(self, name: str, now: Instant) -> Entry:
        if name in self.entries:
            return self.entries[name]
        entry = self.entries[name] = Entry(name, now, now)
        if self.header and self.header.run_id:
            entry.command = self.header.command
            entry.array_job = self.header.array_job
            if self.header.user:
                entry.users[self.header.user] = None
        return entry
