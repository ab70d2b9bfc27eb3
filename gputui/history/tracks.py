"""What has been seen of one GPU, or of one process."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from gputui.history.activity import Activity, ActivityReader, PowerRange
from gputui.history.incidents import Incidents
from gputui.history.series import Series
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu
from gputui.model.process import Process


class Depth(NamedTuple):
    gpu_samples: int
    process_samples: int
    seconds: float
    exact: bool = False
    process_seconds: float = math.inf  # where that is less


LIVE = Depth(7200, 1000, 86400)
REPLAY = Depth(20_000, 4000, math.inf)
REPORT = Depth(2400, 1400, math.inf, exact=True)


class ProcessTrack:
    def __init__(self, process: Process, now: float, depth: Depth) -> None:
        self.process = process
        self.first_seen = self.last_seen = now
        self.grew_at = -math.inf
        self.blocked_share = 0.0  # of its latest samples, in which it waited for I/O
        self.ended = False
        # Uneven capacities keep a thousand series from all being thinned on the same tick.
        capacity = depth.process_samples + process.pid % 200
        horizon = min(depth.seconds, depth.process_seconds)
        self.series = Series(metrics.OF_PROCESSES, capacity, horizon, depth.exact)

    def add(self, process: Process, now: float, span: float) -> None:
        before = self.process.gpu_memory_bytes
        if before and (process.gpu_memory_bytes or 0) > before:
            self.grew_at = now
        is_blocked = process.state == "disk-sleep"
        if is_blocked or self.blocked_share:
            self.blocked_share += (is_blocked - self.blocked_share) / (2 * thresholds.LEAST_SAMPLES)
        self.process = process
        self.last_seen = now
        self.series.add(now, span, process)


class GpuTrack:
    def __init__(self, gpu: Gpu, depth: Depth, power: PowerRange) -> None:
        self.gpu = gpu
        self.series = Series(metrics.OF_GPUS, depth.gpu_samples, depth.seconds, depth.exact)
        self.processes: list[ProcessTrack] = []
        self.recent: deque[tuple[float, Gpu]] = deque(maxlen=thresholds.LEAST_SAMPLES)
        self.last_seen = -math.inf
        self.span = 0.0  # the time that the latest sample stands for
        self.reader = ActivityReader(power)
        self.measured = Activity.UNKNOWN  # from the GPU's readings alone
        self.activity = Activity.UNKNOWN  # the same, or STARTING while its job is
        self.incidents = Incidents()
        self.first_ecc_uncorrected: int | None = None
        self._spinning: Series | None = None  # most GPUs never spin
        self._depth = depth

    @property
    def spins(self) -> bool:
        return self.measured is Activity.SPINNING

    def add(self, gpu: Gpu, now: float, gap_seconds: float) -> None:
        self.gpu = gpu
        if gpu.xids:
            present = [track.process.pid for track in self.processes if track.process.type != "G"]
            self.incidents.add(gpu.xids, now, present)
        if gpu.error or gpu.stale_seconds:
            if gpu.error or now - self.last_seen > gap_seconds:  # one late reading changes nothing
                self.activity = self.measured = Activity.UNKNOWN
            return
        span = now - self.last_seen
        if span > gap_seconds:
            span = 0
            self.recent.clear()
        self.last_seen = now
        self.span = span
        if gpu.ecc_uncorrected != self.first_ecc_uncorrected:
            self._note_ecc_errors(gpu.ecc_uncorrected)
        self.recent.append((now, gpu))
        self.series.add(now, span, gpu)
        self.activity = self.measured = self.reader.read(gpu)
        if self._spinning is None and self.measured is Activity.SPINNING:
            depth = self._depth
            self._spinning = Series((metrics.SPINNING,), depth.gpu_samples, depth.seconds)
        if self._spinning is not None:
            self._spinning.add(now, span, self)

    def spun_at(self, moment: float) -> bool:
        sample = None if self._spinning is None else self._spinning.at(metrics.SPINNING, moment)
        return sample is not None and sample[1] >= 0.5

    def spinning_shares(self, end: float, seconds: float, columns: int) -> list[float | None]:
        """For each column of a graph, the share of its time spent spinning. None counts as none."""
        if self._spinning is None:
            return [None] * columns
        return self._spinning.columns(metrics.SPINNING, end, seconds, columns)

    def _note_ecc_errors(self, errors: int | None) -> None:
        """The count falls when the GPU is reset."""
        first = self.first_ecc_uncorrected
        if errors is not None and (first is None or errors < first):
            self.first_ecc_uncorrected = errors
