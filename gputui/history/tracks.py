"""What has been seen of one GPU, or of one process."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from gputui.history.activity import Activity, ActivityReader, PowerRange
from gputui.history.series import Series, Tally
from gputui.model import metrics
from gputui.model.gpu import Gpu
from gputui.model.process import Process

RECENT_SAMPLES = 3
_LAST_WORK_SECONDS = 600


class Depth(NamedTuple):
    gpu_samples: int
    process_samples: int
    seconds: float
    exact: bool = False


LIVE = Depth(7200, 1000, 86400)
REPLAY = Depth(20_000, 4000, math.inf)
REPORT = Depth(2400, 1400, math.inf, exact=True)


class ProcessTrack:
    def __init__(self, process: Process, now: float, depth: Depth) -> None:
        self.process = process
        self.first_seen = self.last_seen = now
        self.grew_at = -math.inf
        self.ended = False
        # Uneven capacities keep a thousand series from all being thinned on the same tick.
        self.series = Series(
            metrics.OF_PROCESSES, depth.process_samples + process.pid % 200, depth.seconds, depth.exact
        )

    def add(self, process: Process, now: float, span: float) -> None:
        memory = process.gpu_memory_bytes
        if memory and (before := self.process.gpu_memory_bytes) and memory > before:
            self.grew_at = now
        self.process, self.last_seen = process, now
        self.series.add(now, span, process)


class GpuTrack:
    def __init__(self, gpu: Gpu, depth: Depth, power: PowerRange) -> None:
        self.gpu = gpu
        self.activity = Activity.UNKNOWN
        self.spins = False
        self.reader = ActivityReader(power)
        self._spinning = Series((metrics.SPINNING,), depth.gpu_samples, depth.seconds)
        self.series = Series(metrics.OF_GPUS, depth.gpu_samples, depth.seconds, depth.exact)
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
            self.activity = Activity.UNKNOWN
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
                self.last_work = self.series.between(metrics.UTILIZATION, max(arrival, now - _LAST_WORK_SECONDS), now)
        errors = gpu.ecc_uncorrected
        if errors is not None and (self.first_ecc_uncorrected is None or errors < self.first_ecc_uncorrected):
            self.first_ecc_uncorrected = errors
        self.span = span
        self.recent.append((now, gpu))
        self.series.add(now, span, gpu)
        self.activity = self.reader.read(gpu)
        self.spins = self.activity is Activity.SPINNING
        if self.spins or self._spinning:  # most GPUs never spin, and so keep no such series
            self._spinning.add(now, span, self)

    def spinning_shares(self, end: float, seconds: float, columns: int) -> list[float | None]:
        """For each column of a graph, the share of its time spent spinning. None counts as none."""
        if not self._spinning:
            return [None] * columns
        return self._spinning.columns(metrics.SPINNING, end, seconds, columns)
