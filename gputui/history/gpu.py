"""What has been seen of one GPU, and of one process on it."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from typing import NamedTuple

from gputui.history.activity import SPINNING, Activity, ActivityReader, PowerRange
from gputui.history.series import Series
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu
from gputui.model.process import Process

_INCIDENTS_KEPT = 16
_SLICES_KEPT = 32  # a GPU may be divided anew for each job
_UNEVENNESS = 200
_STATES = {
    "disk-sleep": "blocked on I/O",
    "stopped": "stopped",
    "zombie": "dead but not yet reaped",
}


class Depth(NamedTuple):
    """How much is kept."""

    gpu_samples: int
    process_samples: int
    seconds: float
    exact: bool = False  # in double precision
    ranges: bool = False  # old samples of a GPU keep their lowest and highest
    ended_jobs: int = 0  # of a scheduler, which may come back to their GPUs


LIVE = Depth(7200, 1000, 86400)
REPLAY = Depth(20_000, 4000, math.inf)
REPORT = Depth(2400, 1400, math.inf, exact=True, ended_jobs=50)
PAGE = REPORT._replace(gpu_samples=8000, ranges=True)


class ProcessHistory:
    def __init__(self, process: Process, now: float, depth: Depth) -> None:
        self.process = process
        self.last_read = process  # a sample that falls just after its end has none of its limits
        self.first_seen = self.last_seen = now
        self.grew_at = self._alive_at = -math.inf
        self.blocked_share = 0.0  # of its latest samples, in which it waited for I/O
        self.ended = False
        # Uneven capacities keep a thousand series from all being thinned on the same tick.
        capacity = depth.process_samples + process.pid % _UNEVENNESS
        self.series = Series(metrics.OF_PROCESSES, capacity, depth.seconds, depth.exact)

    def add(self, process: Process, now: float, gap_seconds: float) -> None:
        before = self.process.gpu_memory_bytes
        if before and (process.gpu_memory_bytes or 0) > before:
            self.grew_at = now
        is_blocked = process.state == "disk-sleep"
        if is_blocked or self.blocked_share:
            self.blocked_share += (is_blocked - self.blocked_share) / thresholds.BLOCKED_SAMPLES
        span = now - self.last_seen
        self.process = process
        if process.state != "zombie":
            self._alive_at = now
        if not process.error:
            self.last_read = process
        self.last_seen = now
        self.series.add(now, span if span <= gap_seconds else 0, process)

    def doing(self, seconds: float) -> str | None:
        """In words, over its last `seconds`."""
        process = self.process
        # Every process is a zombie for a moment at its end, which explains nothing.
        has_just_died = process.state == "zombie" and self.last_seen - self._alive_at < seconds
        if process.state in _STATES and not has_just_died:
            return _STATES[process.state]
        if process.workers_blocked and process.workers_blocked == process.workers_active:
            return "blocked on I/O"
        cpu = self.series.between(metrics.CPU, self.last_seen - seconds, self.last_seen).mean
        if cpu is None:
            return None
        if cpu >= thresholds.SPINNING_CPU_PERCENT:
            return "spinning on a CPU"
        if cpu < thresholds.ASLEEP_CPU_PERCENT:
            return "asleep"
        return "lightly busy"


class Incident:
    """The Xids that one fault raised."""

    def __init__(self, number: int, now: float) -> None:
        self.number = number
        self.since = now
        self.last_at = now
        self.xids: list[int] = []  # in the order of their first coming
        self.pids: set[int] = set()  # that were on the GPU

    def takes(self, xids: tuple[int, ...], now: float) -> bool:
        pause = now - self.last_at
        if set(xids).issubset(self.xids):
            return pause <= thresholds.REPEATED_XID_SECONDS
        return pause <= thresholds.INCIDENT_SECONDS


class GpuHistory:
    def __init__(self, gpu: Gpu, depth: Depth, power: PowerRange) -> None:
        self.gpu = gpu
        self.series = self._new_series(metrics.KEPT_OF_GPUS, depth)
        self.spinning: Series | None = None  # from its first spin on, since most GPUs never do
        self.processes: list[ProcessHistory] = []
        self.recent: deque[tuple[float, Gpu]] = deque(maxlen=thresholds.LEAST_SAMPLES)
        self.last_seen = -math.inf
        self.span = 0.0  # the time that the latest sample stands for
        self.reader = ActivityReader(power)
        self.activity = Activity.UNKNOWN
        self.incidents: deque[Incident] = deque(maxlen=_INCIDENTS_KEPT)  # oldest first
        self.incident_count = 0
        self.first_ecc_uncorrected: int | None = None
        self.slices: dict[str, GpuHistory] = {}  # by key, also those that are gone
        self._depth = depth

    @staticmethod
    def _new_series(kept: tuple[metrics.Metric, ...], depth: Depth) -> Series:
        return Series(kept, depth.gpu_samples, depth.seconds, depth.exact, depth.ranges)

    @property
    def spins(self) -> bool:
        return self.activity is SPINNING

    def add(self, gpu: Gpu, now: float, gap_seconds: float) -> None:
        self.gpu = gpu
        if gpu.instances or self.slices:
            self._add_slices(now, gap_seconds)
        if gpu.xids:
            self._add_xids(gpu.xids, now)
        span = now - self.last_seen
        if gpu.error or gpu.stale_seconds:
            if gpu.error or span > gap_seconds:  # one late reading changes nothing
                self.activity = Activity.UNKNOWN
            return
        if span > gap_seconds:
            span = 0
            self.recent.clear()
        self.last_seen = now
        self.span = span
        if gpu.ecc_uncorrected != self.first_ecc_uncorrected:
            self._note_ecc_errors(gpu.ecc_uncorrected)
        self.recent.append((now, gpu))
        self.series.add(now, span, gpu)
        self.activity = self.reader.read(gpu)
        if self.spinning is None:
            if self.activity is not SPINNING:
                return
            self.spinning = self._new_series((metrics.SPINNING,), self._depth)
        self.spinning.add(now, span, self)

    def _add_slices(self, now: float, gap_seconds: float) -> None:
        present = {part.key: part for part in self.gpu.slices()}
        for key in self.slices.keys() - present.keys():
            self.slices[key].activity = Activity.UNKNOWN
        for key, part in present.items():
            history = self.slices.pop(key, None) or GpuHistory(part, self._depth, PowerRange())
            history.add(part, now, gap_seconds)
            self.slices[key] = history  # so that the first are those longest gone
        while len(self.slices) > _SLICES_KEPT:
            del self.slices[next(iter(self.slices))]

    def by_slice(self, processes: list[ProcessHistory]) -> dict[GpuHistory, list[ProcessHistory]]:
        """Some of its processes, under the slice that each is on, or else under this GPU."""
        if not self.slices or not processes:
            return {self: processes}
        by_index = {history.gpu.place[-1]: history for history in self.slices.values()}
        found = defaultdict(list)
        for each in processes:
            index = each.process.instance
            found[self if index is None else by_index.get(index, self)].append(each)
        return found

    def note_processes_of_slices(self) -> None:
        on_slice = self.by_slice(self.processes)
        for history in self.slices.values():
            history.processes = on_slice.get(history, [])

    def lose_sight(self) -> None:
        for history in (self, *self.slices.values()):
            history.activity = Activity.UNKNOWN

    def drawn_metrics(self, most: int) -> list[metrics.Metric]:
        """Those that earn a graph."""
        totals = {metric: self.series.total(metric) for metric in metrics.KEPT_OF_GPUS}
        main = [metric for metric in metrics.MAIN if totals[metric].peak is not None]
        levels = {}
        for metric, total in totals.items():
            if not metric.is_pipe or (total.peak or 0) >= thresholds.IDLE_PIPE_PERCENT:
                levels[metric] = total.mean
        return main + metrics.most_telling(levels, most - len(main))

    def spun_at(self, moment: float) -> bool:
        sample = None if self.spinning is None else self.spinning.at(metrics.SPINNING, moment)
        return sample is not None and sample[1] >= 1 / 2

    def spinning_shares(self, end: float, seconds: float, columns: int) -> list[float | None]:
        """For each column of a graph, the share of its time spent spinning. None counts as none."""
        if self.spinning is None:
            return [None] * columns
        return self.spinning.columns(metrics.SPINNING, end, seconds, columns)

    def _add_xids(self, xids: tuple[int, ...], now: float) -> None:
        if not self.incidents or not self.incidents[-1].takes(xids, now):
            self.incidents.append(Incident(self.incident_count, now))
            self.incident_count += 1
        incident = self.incidents[-1]
        incident.last_at = now
        incident.xids = list(dict.fromkeys([*incident.xids, *xids]))
        incident.pids.update(
            each.process.pid for each in self.processes if each.process.type != "G"
        )

    def _note_ecc_errors(self, errors: int | None) -> None:
        """The count falls when the GPU is reset."""
        first = self.first_ecc_uncorrected
        if errors is not None and (first is None or errors < first):
            self.first_ecc_uncorrected = errors
