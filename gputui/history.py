"""What has been seen of each host, GPU and process, in bounded memory."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from gputui.model import Gpu, Process, ProcessKey, Snapshot
from gputui.series import Series, Tally

# The metrics of a series. GPUs and processes share the first two.
UTILIZATION, MEMORY, POWER, SM_ACTIVITY = range(4)
CPU, HOST_MEMORY = 2, 3
RECENT_SAMPLES = 3
_LAST_WORK_SECONDS = 600
_ENDED_KEPT = 200
_EVENTS_KEPT = 2000


class Depth(NamedTuple):
    gpu_samples: int
    process_samples: int
    seconds: float
    exact: bool = False


LIVE = Depth(7200, 1000, 86400)
REPLAY = Depth(20_000, 4000, math.inf)
REPORT = Depth(2400, 1400, math.inf, exact=True)


class Event(NamedTuple):
    time: float
    host: str
    started: bool
    process: Process


class ProcessTrack:
    def __init__(self, process: Process, now: float, depth: Depth) -> None:
        self.process = process
        self.first_seen = self.last_seen = now
        self.grew_at = -math.inf
        self.ended = False
        # Uneven capacities keep a thousand series from all being thinned on the same tick.
        self.series = Series(4, depth.process_samples + process.pid % 200, depth.seconds, depth.exact)

    def add(self, process: Process, now: float, span: float) -> None:
        memory = process.gpu_memory_bytes
        if memory and (before := self.process.gpu_memory_bytes) and memory > before:
            self.grew_at = now
        self.process, self.last_seen = process, now
        self.series.add(
            now, span, [process.utilization_percent, memory, process.cpu_percent, process.host_memory_bytes]
        )


class GpuTrack:
    def __init__(self, gpu: Gpu, now: float, depth: Depth) -> None:
        self.gpu = gpu
        self.series = Series(4, depth.gpu_samples, depth.seconds, depth.exact)
        self.processes: list[ProcessTrack] = []
        self.recent: deque[tuple[float, Gpu]] = deque(maxlen=RECENT_SAMPLES)
        self.last_seen = -math.inf
        self.span = 0.0  # the time that the latest sample stands for
        self.occupied_at = -math.inf
        self.known_since: float | None = None  # utilization, without a gap
        self.active_since: float | None = None  # the first work since then
        self.quiet_since: float | None = None  # no kernels and no video work
        self.last_work = Tally()  # just before that, kept here because the series gets thinned
        self.left_at = -math.inf  # when a process last did
        self.xids: dict[int, tuple[float, list[ProcessTrack]]] = {}  # when each was last raised, and who was there
        self.first_ecc_uncorrected: int | None = None

    def add(self, gpu: Gpu, now: float, gap_seconds: float) -> None:
        self.gpu = gpu
        for xid in gpu.xids:
            self.xids[xid] = (now, self.processes)
        if gpu.error or gpu.stale_seconds:
            return
        span, self.last_seen = now - self.last_seen, now
        utilization = gpu.utilization_percent
        if span > gap_seconds:
            span = 0
            self.recent.clear()
        if not span or utilization is None:
            self.known_since = self.active_since = self.quiet_since = None
        if utilization is not None:
            if self.known_since is None:
                self.known_since = now
            if utilization or gpu.encoder_percent or gpu.decoder_percent:
                self.quiet_since = None
                self.active_since = self.active_since or now
            elif self.quiet_since is None:
                self.quiet_since = now
                arrival = min((track.first_seen for track in self.processes), default=now)
                self.last_work = self.series.between(UTILIZATION, max(arrival, now - _LAST_WORK_SECONDS), now)
        errors = gpu.ecc_uncorrected
        if errors is not None and (self.first_ecc_uncorrected is None or errors < self.first_ecc_uncorrected):
            self.first_ecc_uncorrected = errors
        self.span = span
        self.recent.append((now, gpu))
        self.series.add(now, span, [utilization, gpu.memory_used_bytes, gpu.power_watts, gpu.sm_activity_percent])


class HostHistory:
    def __init__(self, snapshot: Snapshot, depth: Depth, events: deque[Event]) -> None:
        self.snapshot = snapshot
        self.samples = 0
        self.gpus: list[GpuTrack] = []  # those of the latest snapshot
        self.processes: dict[ProcessKey, ProcessTrack] = {}
        self._every_gpu: dict[str, GpuTrack] = {}
        self._ended: dict[ProcessKey, ProcessTrack] = {}
        self._depth = depth
        self._events = events

    def gpu(self, key: str) -> GpuTrack | None:
        return self._every_gpu.get(key)

    def process(self, key: ProcessKey) -> ProcessTrack | None:
        return self.processes.get(key) or self._ended.get(key)

    def add(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if snapshot.error:
            return
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        by_index = {}
        for gpu in snapshot.gpus:
            track = self._every_gpu.get(gpu.key)
            if track is None:
                track = self._every_gpu[gpu.key] = GpuTrack(gpu, now, self._depth)
            track.add(gpu, now, gap_seconds)
            track.processes = []
            by_index[gpu.index] = track
        self.gpus = list(by_index.values())
        self._add_processes(snapshot, by_index)
        self.samples += 1

    def _add_processes(self, snapshot: Snapshot, gpus: dict[int, GpuTrack]) -> None:
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        before, self.processes = self.processes, {}
        for process in snapshot.processes:
            key = process.key
            track = before.pop(key, None) or self._begin(process, now)
            self.processes[key] = track
            if gpu := gpus.get(process.gpu):
                gpu.processes.append(track)
                gpu.occupied_at = now
                if gpu.last_seen < now:
                    continue  # its figures are as old as its GPU's
            span = now - track.last_seen
            track.add(process, now, span if span <= gap_seconds else 0)
        for key, track in before.items():
            track.ended = True
            if gpu := gpus.get(track.process.gpu):
                gpu.left_at = now
            self._ended[key] = track
            self._events.append(Event(now, snapshot.host, False, track.process))
        while len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]

    def _begin(self, process: Process, now: float) -> ProcessTrack:
        if self.samples:
            self._events.append(Event(now, self.snapshot.host, True, process))
        track = self._ended.pop(process.key, None) or ProcessTrack(process, now, self._depth)
        track.ended = False
        return track


class History:
    def __init__(self, depth: Depth = LIVE) -> None:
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
        self.start, self.now = min(self.start, snapshot.time), max(self.now, snapshot.time)
        return host
