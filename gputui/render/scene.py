"""Everything that one frame shows, at one moment and under one filter."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from gputui.base import units
from gputui.history.hosts import History
from gputui.model.finding import Finding
from gputui.model.gpu import EMPTY_BYTES, Gpu
from gputui.model.metrics import Metric
from gputui.model.process import Process
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.render.line import ACCENT, CRITICAL, DIM, PLAIN, WARNING, WORK, Span

MARKS: dict[str, Span] = {"note": ("i", ACCENT), "warning": ("!", WARNING), "critical": ("X", CRITICAL)}


def mark_of(findings: Sequence[Finding]) -> Span:
    """Findings come most serious first."""
    return MARKS[findings[0].severity] if findings else (" ", PLAIN)


class GpuView(NamedTuple):
    snapshot: Snapshot
    gpu: Gpu
    processes: list[Process]  # all of them, whatever the filter
    findings: list[Finding]

    @property
    def key(self) -> tuple[str, int]:
        return self.snapshot.host, self.gpu.index

    @property
    def problem(self) -> str | None:
        error = self.gpu.error or (self.snapshot.error and "host unreachable")
        if error and self.gpu.stale_seconds:
            return f"{error}, no data for {units.duration(self.gpu.stale_seconds)}"
        return error

    def users(self, instance: int | None = None) -> Span:
        processes = [p for p in self.processes if instance in (None, p.instance)]
        device = next((slice for slice in self.gpu.instances if slice.index == instance), self.gpu)
        if device.free:
            return "free", WORK
        mine = any(map(self.snapshot.is_mine, processes))
        others = sorted({p.user or "unknown" for p in processes if not self.snapshot.is_mine(p)})
        names = ["you"] * mine + others
        if instance is None and (hidden := self.gpu.memory_unaccounted_bytes or 0) > EMPTY_BYTES:
            names.append(f"{units.size(hidden)} unseen")
        if not names and self.gpu.allocated_to and self.gpu.process_count == 0:
            return "unused", PLAIN
        if not names:
            reason = "list n/a" if self.gpu.processes_error else "MIG" if self.gpu.mig_mode else units.UNKNOWN
            return reason, DIM
        return ", ".join(names), ACCENT if mine else PLAIN


class Scene:
    def __init__(
        self,
        snapshots: Sequence[Snapshot],
        findings: Sequence[Finding],
        query: Query,
        history: History | None = None,
        now: float | None = None,
        span: float = 0,
    ) -> None:
        self.query = query
        self.history = history
        self.span = span
        self.now = now or max((snapshot.time for snapshot in snapshots), default=0)
        self.several_hosts = len(snapshots) > 1
        self.whole = [snapshot for snapshot in snapshots if query.admits_host(snapshot.host)]
        self.narrowed = [query.narrow(snapshot) for snapshot in self.whole]
        self._every_finding = findings
        by_host = {snapshot.host: snapshot for snapshot in self.narrowed}
        shown = [f for f in findings if f.host in by_host and query.admits_finding(f, by_host[f.host])]
        self.findings = sorted(shown, key=lambda f: (-f.rank, not _concerns_me(f, by_host[f.host])))

    @cached_property
    def gpus(self) -> list[GpuView]:
        views = {}
        for snapshot in self.whole:
            for gpu in filter(self.query.admits_gpu, snapshot.gpus):
                views[snapshot.host, gpu.index] = GpuView(snapshot, gpu, [], [])
            for process in snapshot.processes:
                if view := views.get((snapshot.host, process.gpu)):
                    view.processes.append(process)
        for finding in self._every_finding:
            for index in finding.gpus:
                if view := views.get((finding.host, index)):
                    view.findings.append(finding)
        return list(views.values())

    @cached_property
    def gpus_by_host(self) -> dict[str, list[GpuView]]:
        groups: dict[str, list[GpuView]] = {snapshot.host: [] for snapshot in self.whole}
        for view in self.gpus:
            groups[view.snapshot.host].append(view)
        return groups

    def columns(self, view: GpuView, metric: Metric, columns: int) -> list[float | None]:
        host = self.history and self.history.hosts.get(view.snapshot.host)
        track = host and host.gpu(view.gpu.key)
        if not track or columns < 1:
            return [None] * columns
        # Each host's graphs end at its own latest sample, since hosts do not tick together.
        return track.series.columns(metric, view.snapshot.time, self.span, columns)


def _concerns_me(finding: Finding, snapshot: Snapshot) -> bool:
    return finding.concerns_any(filter(snapshot.is_mine, snapshot.processes))
