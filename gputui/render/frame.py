"""Everything that one frame shows, at one moment and under one filter."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from gputui.base.text import shorten_apart
from gputui.history.gpu import GpuHistory
from gputui.history.index import History
from gputui.history.series import Series
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.gpu import GpuSlice
from gputui.model.job import JobKey, computes, job_key, progress_of
from gputui.model.metrics import Metric
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.render.graph import Plot, Values, scale_of
from gputui.render.shown_gpu import ShownGpu

STOPPAGES = ("stalled", "waiting")  # the kinds of finding that stacks can explain
_COLUMNS_FOR_A_SHARE = 100
_A_MOMENT = 1e-4  # seconds; more than rounding can move a time
_AN_INSTANT = 1 / 16  # seconds; less than any interval


class Graphs(NamedTuple):
    """What graphs are drawn from."""

    history: History
    span: float
    driver_history: History | None = None  # the driver's own samples, from before the history began


def _history_in(history: History | None, shown: ShownGpu) -> GpuHistory | None:
    host = history and history.hosts.get(shown.snapshot.host)
    if not host:
        return None
    history_of_card = host.gpu(shown.gpu.whole.key)
    if history_of_card and isinstance(shown.gpu, GpuSlice):
        return history_of_card.slices.get(shown.gpu.key)
    return history_of_card


class Frame:
    def __init__(
        self,
        snapshots: Sequence[Snapshot],
        findings: Sequence[Finding],
        query: Query,
        graphs: Graphs | None = None,
        now: float | None = None,
    ) -> None:
        """`findings` come most serious first. `now` is that of the newest snapshot, if not given."""
        self.query = query
        self.graphs = graphs or Graphs(History(), 1)
        self.now = now or max((snapshot.time for snapshot in snapshots), default=0)
        self.several_hosts = len(snapshots) > 1
        self.whole = [snapshot for snapshot in snapshots if query.admits_host(snapshot.host)]
        self.narrowed = list(map(query.narrow, self.whole))
        self._every_finding = findings
        self._short_names: dict[int, dict[str, str]] = {}

    @cached_property
    def findings(self) -> list[Finding]:
        """Those that the filter admits: the most serious first, then your own, then stoppages."""
        admitted = list(filter(self._admits, self._every_finding))
        return sorted(admitted, key=self._urgency, reverse=True)

    def _admits(self, finding: Finding) -> bool:
        for snapshot in self.narrowed:
            if not finding.concerns_host(snapshot.host):
                continue
            if self.query.admits_finding(finding.seen_from(snapshot.host), snapshot):
                return True
        return False

    def _urgency(self, finding: Finding) -> tuple[int, bool, bool]:
        mine = any(is_mine(finding, snapshot) for snapshot in self.narrowed)
        return finding.rank, mine, finding.kind in STOPPAGES

    @cached_property
    def gpus_by_host(self) -> dict[str, list[ShownGpu]]:
        return {snapshot.host: self._gpus_of(snapshot) for snapshot in self.whole}

    @cached_property
    def gpus(self) -> list[ShownGpu]:
        gpus = []
        for of_host in self.gpus_by_host.values():
            gpus += of_host
        return gpus

    def _gpus_of(self, snapshot: Snapshot) -> list[ShownGpu]:
        by_index = {}
        for gpu in filter(self.query.admits_gpu, snapshot.gpus):
            by_index[gpu.index] = ShownGpu(snapshot, gpu, [], [])
        for process in snapshot.processes:
            if process.gpu in by_index:
                by_index[process.gpu].processes.append(process)
        for finding in self._every_finding:
            if finding.concerns_host(snapshot.host):
                for index, shown in by_index.items():
                    if finding.concerns_gpu(snapshot.host, index):
                        shown.findings.append(finding)
        return list(by_index.values())

    @cached_property
    def common_model(self) -> str | None:
        """The name that all the GPUs have. The header gives it once, where rows would repeat it."""
        names = {shown.gpu.short_name for shown in self.gpus if shown.gpu.name}
        return names.pop() if len(names) == 1 else None

    def gpu_at(self, host: str, index: int) -> ShownGpu | None:
        for shown in self.gpus_by_host.get(host, ()):
            if shown.gpu.index == index:
                return shown
        return None

    @cached_property
    def user_names(self) -> set[str]:
        """Of everyone who has a process, whatever the filter."""
        names = set()
        for snapshot in self.whole:
            names |= {process.user for process in snapshot.processes if process.user}
        return names

    def short_user_names(self, width: int) -> dict[str, str]:
        if width not in self._short_names:
            self._short_names[width] = shorten_apart(self.user_names, width)
        return self._short_names[width]

    @cached_property
    def _progress_by_job(self) -> dict[JobKey, Progress | None]:
        members = defaultdict(list)
        for snapshot in self.whole:
            for process in snapshot.processes:
                if process.progress:
                    members[job_key(snapshot.host, process)].append(process)
        return {key: progress_of(processes) for key, processes in members.items()}

    def progress_of(self, host: str, process: Process) -> Progress | None:
        """Its own, or else its job's, since often only one rank writes a log."""
        return process.progress or self._progress_by_job.get(job_key(host, process))

    def progress_on(self, shown: ShownGpu) -> Progress | None:
        """Of the one job that computes on a GPU."""
        host = shown.snapshot.host
        if not self._progress_by_job:
            return None
        processes = [process for process in shown.processes if computes(process, shown.gpu)]
        if len({job_key(host, process) for process in processes}) != 1:
            return None
        return self.progress_of(host, processes[0])

    def history(self, shown: ShownGpu) -> GpuHistory | None:
        return _history_in(self.graphs.history, shown)

    def plot(self, shown: ShownGpu, metric: Metric, columns: int) -> Plot:
        # Each host's graphs end at its own latest sample, since hosts do not tick together.
        end = shown.snapshot.time
        span = self.graphs.span
        values: Values = [None] * columns
        spinning: Values = ()
        history = self.history(shown)
        if history and columns > 0:
            values = self._values(shown, history, metric, columns)
            if metric is metrics.UTILIZATION and not shown.runs_small_kernels:
                spinning = history.spinning_shares(end, span, columns)
        return Plot(metric, values, scale_of(metric, shown.gpu, values), spinning)

    def _values(self, shown: ShownGpu, history: GpuHistory, metric: Metric, columns: int) -> Values:
        end, span = shown.snapshot.time, self.graphs.span
        earlier = _history_in(self.graphs.driver_history, shown)
        step = span / columns
        newest_begins = (math.ceil(end / step) - 1) * step
        is_wide = step > (shown.snapshot.interval_seconds or 1)
        if not is_wide or metric.is_peak or history.last_seen < newest_begins:
            return _columns(history, earlier, metric, end, span, columns)
        *closed, _ = _kept_columns(
            history, earlier, metric, newest_begins + _A_MOMENT, span, columns
        )
        # The newest column has only begun, and one burst would fill it.
        return [*closed, history.series.between(metric, end - step, end).mean]

    def mean_utilization(self, shown: ShownGpu) -> float | None:
        """Over the span of the graphs."""
        history = self.history(shown)
        if history is None:
            return None
        end = shown.snapshot.time
        start = end - self.graphs.span
        tally = history.series.between(metrics.UTILIZATION, start, end)
        if earlier := _history_in(self.graphs.driver_history, shown):
            tally = tally.plus(earlier.series.between(metrics.UTILIZATION, start, end))
        return tally.mean

    def spinning_share(self, shown: ShownGpu) -> float:
        """Of the time that the graphs span and that was seen."""
        history = self.history(shown)
        if history is None or shown.runs_small_kernels:
            return 0
        end = shown.snapshot.time
        shares = history.spinning_shares(end, self.graphs.span, _COLUMNS_FOR_A_SHARE)
        if not any(shares):
            return 0
        seconds = sum(filter(None, shares)) * self.graphs.span / _COLUMNS_FOR_A_SHARE
        seen = history.series.between(metrics.UTILIZATION, end - self.graphs.span, end).seconds
        return min(seconds / max(seen, 1), 1)

    def is_spinning(self, shown: ShownGpu) -> bool:
        history = self.history(shown)
        if history is None or shown.runs_small_kernels:
            return False
        (share,) = history.spinning_shares(shown.snapshot.time, _AN_INSTANT, 1)
        return (share or 0) >= 0.5


def is_mine(finding: Finding, snapshot: Snapshot) -> bool:
    """A finding that names no process, such as a fault, concerns all those on its GPUs."""
    for place in finding.places:
        if place.host != snapshot.host:
            continue
        for process in filter(snapshot.is_mine, snapshot.processes):
            if process.pid in place.pids or (not place.pids and process.gpu in place.gpus):
                return True
    return False


def _columns(
    history: GpuHistory,
    earlier: GpuHistory | None,
    metric: Metric,
    end: float,
    span: float,
    count: int,
) -> Values:
    values = history.series.columns(metric, end, span, count)
    if earlier and values[0] is None:
        _fill_start(values, earlier.series, metric, end, span)
    return values


_kept_columns = lru_cache(maxsize=64)(_columns)  # all but the newest stay until the graph scrolls


def _fill_start(
    values: list[float | None], earlier: Series, metric: Metric, end: float, span: float
) -> None:
    """The last earlier value also stands for the moment until the first live sample."""
    blanks = next((x for x, value in enumerate(values) if value is not None), 0)
    if not blanks:
        return
    step = span / len(values)
    blanks_end = end - (len(values) - blanks) * step
    latest = None
    for column, value in enumerate(earlier.columns(metric, blanks_end, blanks * step, blanks)):
        if value is not None:
            latest = value
        values[column] = latest
