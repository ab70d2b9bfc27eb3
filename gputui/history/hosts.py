"""What has been seen of each host: its GPUs, and the processes that came and went."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from gputui.history.activity import Activity, ActivityReader, PowerRange
from gputui.history.roster import Roster
from gputui.history.tracks import LIVE, Depth, GpuTrack, ProcessTrack
from gputui.model.gpu import Gpu
from gputui.model.process import Process, ProcessKey
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import PATIENCE_SECONDS

_ENDED_KEPT = 200
_EVENTS_KEPT = 2000


class Event(NamedTuple):
    time: float
    host: str
    started: bool
    process: Process


class HostHistory:
    def __init__(self, snapshot: Snapshot, depth: Depth, events: deque[Event]) -> None:
        self.snapshot = snapshot
        self.samples = 0
        self.changed_at_sample = 0  # when a GPU or a process last came or went
        self.gpus: list[GpuTrack] = []  # those of the latest snapshot
        self.processes: dict[ProcessKey, ProcessTrack] = {}
        self._every_gpu: dict[str, GpuTrack] = {}
        self._ended: dict[ProcessKey, ProcessTrack] = {}
        self._holdings: dict[int, int] | None = None
        self._power_by_model: dict[str | None, PowerRange] = defaultdict(PowerRange)
        self._depth = depth
        self._events = events

    def gpu(self, key: str) -> GpuTrack | None:
        return self._every_gpu.get(key)

    def every_gpu(self) -> Iterable[GpuTrack]:
        """Also those that are no longer in the snapshot."""
        return self._every_gpu.values()

    def process(self, key: ProcessKey) -> ProcessTrack | None:
        return self.processes.get(key) or self._ended.get(key)

    def ended_since(self, moment: float) -> list[ProcessTrack]:
        """The processes that have ended, and were last seen at `moment` or later."""
        return [track for track in self._ended.values() if track.last_seen >= moment]

    def largest_holding(self, pid: int) -> int:
        """The most memory that a process has on any one GPU."""
        if self._holdings is None:
            by_size = list(self.snapshot.processes)
            by_size.sort(key=lambda process: process.gpu_memory_bytes or 0)
            self._holdings = {process.pid: process.gpu_memory_bytes or 0 for process in by_size}
        return self._holdings.get(pid, 0)

    def add(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._holdings = None
        if snapshot.error:
            for lost in self.gpus:
                lost.activity = lost.measured = Activity.UNKNOWN
            return
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        by_index = {}
        for gpu in snapshot.gpus:
            track = self._every_gpu.get(gpu.key) or self._begin_gpu(gpu)
            track.add(gpu, now, gap_seconds)
            track.processes = []
            by_index[gpu.index] = track
        gpus = list(by_index.values())
        if gpus != self.gpus:
            self.gpus = gpus
            self.changed_at_sample = self.samples
        self._add_processes(snapshot, by_index)
        self.samples += 1

    def _begin_gpu(self, gpu: Gpu) -> GpuTrack:
        power = self._power_by_model[gpu.name]
        # A GPU that was slow to wake was first seen without its UUID.
        track = self._every_gpu.pop(Gpu(gpu.index).key, None)
        if track is None:
            track = GpuTrack(gpu, self._depth, power)
        else:
            track.reader = ActivityReader(power)
        self._every_gpu[gpu.key] = track
        return track

    def _add_processes(self, snapshot: Snapshot, gpus: dict[int, GpuTrack]) -> None:
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        before, self.processes = self.processes, {}
        for process in snapshot.processes:
            key = process.key
            track = before.pop(key, None) or self._begin(process, now)
            self.processes[key] = track
            if gpu := gpus.get(process.gpu):
                gpu.processes.append(track)
                if gpu.last_seen < now:
                    continue  # its figures are as old as its GPU's
            span = now - track.last_seen
            track.add(process, now, span if span <= gap_seconds else 0)
        for key, track in before.items():
            track.ended = True
            self.changed_at_sample = self.samples
            self._ended[key] = track
            self._events.append(Event(now, snapshot.host, False, track.process))
        while len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]

    def _begin(self, process: Process, now: float) -> ProcessTrack:
        self.changed_at_sample = self.samples
        if self.samples:
            self._events.append(Event(now, self.snapshot.host, True, process))
        track = self._ended.pop(process.key, None) or ProcessTrack(process, now, self._depth)
        track.ended = False
        return track


class History:
    def __init__(self, depth: Depth = LIVE, patience: float = PATIENCE_SECONDS) -> None:
        self.roster = Roster(patience)
        self.hosts: dict[str, HostHistory] = {}
        self.events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self.start = math.inf
        self.now = 0.0
        self._depth = depth

    def add(self, snapshot: Snapshot) -> HostHistory | None:
        """Returns None, and changes nothing, for a snapshot no newer than its host's latest."""
        host = self.hosts.get(snapshot.host)
        if host is None:
            host = self.hosts[snapshot.host] = HostHistory(snapshot, self._depth, self.events)
        elif snapshot.time <= host.snapshot.time:
            return None
        host.add(snapshot)
        self.roster.add(host)
        self.start, self.now = min(self.start, snapshot.time), max(self.now, snapshot.time)
        return host
