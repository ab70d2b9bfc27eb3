"""How a job used its GPUs, worked out from its samples. Field names are the JSON keys."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Optional

from msgspec import Struct

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.errors import BadUsage
from gputui.findings import thresholds
from gputui.findings.analysis import Analysis
from gputui.findings.sizing import smaller_gpu
from gputui.history.series import Series
from gputui.history.tracks import REPORT, GpuTrack, ProcessTrack
from gputui.model.finding import Finding
from gputui.model.metrics import (
    CPU,
    HOST_MEMORY,
    MEMORY,
    OF_GPUS,
    POWER,
    PROCESS_MEMORY,
    PROCESS_UTILIZATION,
    UTILIZATION,
)
from gputui.model.process import ProcessKey
from gputui.model.snapshot import VERSION, Snapshot

_RELIABLE_SECONDS = 60
MOST_PROCESSES = 500
MOST_INTERVAL_ROWS = 200_000


class GpuUse(Struct):
    host: str
    index: int
    uuid: Optional[str]
    name: Optional[str]
    start: Instant
    end: Instant
    observed_seconds: float
    utilization_mean_percent: Optional[float]
    utilization_peak_percent: Optional[int]
    memory_peak_bytes: Optional[int]
    memory_total_bytes: Optional[int]
    idle_seconds: Optional[float]
    power_mean_watts: Optional[float]
    energy_joules: Optional[float]
    shared_seconds: float


class ProcessUse(Struct):
    host: str
    pid: int
    gpu: int
    user: Optional[str]
    job: Optional[str]
    command: Optional[str]
    start: Instant
    end: Instant
    utilization_mean_percent: Optional[float]
    gpu_memory_peak_bytes: Optional[int]
    cpu_mean_percent: Optional[float]
    host_memory_peak_bytes: Optional[int]


class Report(Struct, kw_only=True):
    version: int = VERSION
    job: Optional[str]
    start: Instant
    end: Instant
    gpus: list[GpuUse]
    processes: list[ProcessUse]
    findings: list[Finding]
    advice: list[str]
    intervals: list[GpuUse]


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


class _Account:
    """One GPU over a stretch of time."""

    def __init__(self, host: str, track: GpuTrack, start: float, series: Series) -> None:
        self.host = host
        self.gpu = track.gpu
        self.start = self.end = start
        self.series = series
        self.observed = self.idle = self.shared = 0.0
        self.own_memory: tuple[int, int | None] = (0, None)  # the peak, and the size of what held it

    def add(self, track: GpuTrack) -> None:
        self.gpu, self.end = track.gpu, track.last_seen
        self.observed += track.span
        if track.quiet_since is not None:
            self.idle += track.span
        gpu = track.gpu
        own, total = gpu.memory_used_bytes or 0, gpu.memory_total_bytes
        shared = (gpu.process_count or 0) > len(track.processes)
        if shared:
            self.shared += track.span
        if shared or gpu.instances:
            own = sum(each.process.gpu_memory_bytes or 0 for each in track.processes)
            held = {each.process.instance for each in track.processes}
            total = sum(part.memory_total_bytes or 0 for part in gpu.instances if part.index in held) or total
        if own > self.own_memory[0]:
            self.own_memory = (own, total)

    def use(self) -> GpuUse:
        gpu = self.gpu
        busy, memory, power = (self.series.total(metric) for metric in (UTILIZATION, MEMORY, POWER))
        return GpuUse(
            self.host,
            gpu.index,
            gpu.uuid,
            gpu.name,
            Instant(self.start),
            Instant(self.end),
            round(self.observed, 1),
            _tenths(busy.mean),
            _whole(busy.peak),
            _whole(memory.peak),
            gpu.memory_total_bytes,
            None if busy.peak is None else round(self.idle, 1),
            _tenths(power.mean),
            None if power.peak is None else round(power.integral, 1),
            round(self.shared, 1),
        )


class Reporter:
    def __init__(self, patience: float, every: float | None = None) -> None:
        self.analysis = Analysis(patience, REPORT)
        self._every = every
        self._start = self._end = 0.0
        self._accounts: dict[GpuTrack, _Account] = {}
        self._open_intervals: dict[GpuTrack, _Account] = {}
        self._intervals: list[GpuUse] = []
        self._processes: dict[str, dict[ProcessKey, ProcessTrack]] = {}

    def add(self, snapshot: Snapshot) -> None:
        if not self.analysis.add(snapshot) or snapshot.error or not snapshot.gpus:
            return
        host = self.analysis.history.hosts[snapshot.host]
        self._start, self._end = self._start or snapshot.time, snapshot.time
        for track in host.gpus:
            account = self._accounts.get(track)
            if account is None:
                account = self._accounts[track] = _Account(snapshot.host, track, snapshot.time, track.series)
            if track.last_seen == snapshot.time:
                account.add(track)
                if self._every:
                    self._add_to_interval(snapshot.host, track, self._every)
        tracks = self._processes.setdefault(snapshot.host, {})
        tracks.update(host.processes)
        if len(tracks) > len(host.processes) + 2 * MOST_PROCESSES:
            longest = sorted(tracks.items(), key=lambda item: item[1].first_seen - item[1].last_seen)
            self._processes[snapshot.host] = dict(longest[:MOST_PROCESSES])

    def _add_to_interval(self, host: str, track: GpuTrack, every: float) -> None:
        middle = track.last_seen - track.span / 2
        start = round(middle - (middle + time.localtime(middle).tm_gmtoff) % every, 3)
        account = self._open_intervals.get(track)
        if account is None or start > account.start:
            self._intervals += [account.use()] if account else []
            account = self._open_intervals[track] = _Account(host, track, start, Series(OF_GPUS, 1000, exact=True))
            if len(self._intervals) > MOST_INTERVAL_ROWS:
                raise BadUsage(f"that is more than {MOST_INTERVAL_ROWS:,} rows. Use a longer --every, or --since.")
        gpu = track.gpu
        account.add(track)
        account.series.add(track.last_seen, track.span, gpu)

    def _sorted_accounts(self) -> list[_Account]:
        # A GPU that was slow to wake was first seen without its UUID.
        named = {(account.host, account.gpu.index) for account in self._accounts.values() if account.gpu.uuid}
        real = (a for a in self._accounts.values() if a.gpu.uuid or (a.host, a.gpu.index) not in named)
        return sorted(real, key=lambda account: (account.host, account.gpu.index))

    def series(self) -> list[Series]:
        """In the order of the report's GPUs."""
        return [account.series for account in self._sorted_accounts()]

    def report(self, job: str | None) -> Report | None:
        if not self._accounts:
            return None
        accounts = self._sorted_accounts()
        gpus = [account.use() for account in accounts]
        intervals = [*self._intervals, *(account.use() for account in self._open_intervals.values())]
        return Report(
            job=job,
            start=Instant(self._start),
            end=Instant(self._end),
            gpus=gpus,
            processes=[_process_use(host, t) for host, tracks in self._processes.items() for t in tracks.values()],
            findings=self.analysis.ledger.all(),
            advice=list(_advice(gpus, [account.own_memory for account in accounts])),
            intervals=sorted(intervals, key=lambda use: (use.start, use.host, use.index)),
        )


def _process_use(host: str, track: ProcessTrack) -> ProcessUse:
    process, total = track.process, track.series.total
    return ProcessUse(
        host,
        process.pid,
        process.gpu,
        process.user,
        process.job,
        process.command,
        Instant(track.first_seen),
        Instant(track.last_seen),
        _tenths(total(PROCESS_UTILIZATION).mean),
        _whole(total(PROCESS_MEMORY).peak),
        _tenths(total(CPU).mean),
        _whole(total(HOST_MEMORY).peak),
    )


def _advice(gpus: list[GpuUse], own_memory: list[tuple[int, int | None]]) -> Iterator[str]:
    """What to ask for next time. Memory that others held on a shared GPU does not count."""
    observed = max(gpu.observed_seconds for gpu in gpus)
    if observed < _RELIABLE_SECONDS:
        yield f"Only {units.duration(observed)} was observed, so a longer run may need more than this one."
    used = [
        (memory, gpu)
        for memory, gpu in zip(own_memory, gpus)
        if gpu.utilization_peak_percent != 0 or gpu.idle_seconds != gpu.observed_seconds  # video work has no kernels
    ]
    if not used:
        yield "No GPU did any work in the time observed. Check that the program uses one."
        return
    if len(used) < len(gpus):
        yield f"Only {len(used)} of these {len(gpus)} GPUs did any work: ask for {len(gpus) - len(used)} fewer."
    (peak, total), fullest = max(used, key=lambda pair: pair[0][0])
    if not peak or not total:
        return
    whose = "Its own memory" if fullest.shared_seconds else "Memory"
    peaked = f"{whose} peaked at {units.size(peak)} of {units.size(total)}"
    fitting = smaller_gpu(peak, total)
    busiest = max((gpu.utilization_mean_percent or 0) for _, gpu in used)
    if not fitting:
        yield f"{peaked}, which no smaller common GPU holds with headroom: ask for this size again."
    elif busiest < thresholds.HALF_UTILIZATION_PERCENT:
        yield f"{peaked}: ask for {fitting}, which holds that with headroom."
    else:
        yield f"{peaked}, which fits {fitting}; but at {busiest:.0f}% mean utilization a smaller GPU may be slower."
