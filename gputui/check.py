"""Watches a source for a while, and judges what it saw: the work of `gputui check`."""

from __future__ import annotations

import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.history.gpu import REPORT
from gputui.model.columns import Row
from gputui.model.finding import Finding
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.model.stacks import StackGroup
from gputui.pipeline import Pipeline
from gputui.report.builder import ReportBuilder
from gputui.report.figures import Report
from gputui.slurm import commands
from gputui.sources.profiler import Profiler
from gputui.sources.source import Source
from gputui.sources.stacks import ask_for_stacks

_STACKS_SECONDS = 5


class Check:
    def __init__(
        self,
        source: Source,
        query: Query,
        patience: float,
        warn: Callable[[str], None],
        looks_inside: bool,
    ) -> None:
        self._source = source
        self._query = query
        self._warn = warn
        self._pipeline = Pipeline(patience, REPORT, [self._look_inside] if looks_inside else [])
        self._profiler = Profiler(source, query, patience)
        self._builder = ReportBuilder(self._pipeline)
        self._stacks: dict[str, SimpleQueue[list[StackGroup]]] = {}  # by finding

    @property
    def latest(self) -> dict[str, Snapshot]:
        return self._pipeline.latest

    @property
    def awaits_a_profile(self) -> bool:
        return bool(self._profiler.awaited())

    def add(self, snapshot: Snapshot) -> None:
        self._pipeline.add(self._query.scope(self._profiler.attach(snapshot)))

    def silent_hosts(self) -> dict[str, str]:
        """With the reason for each."""
        silent = {}
        for host in self._source.hosts or self.latest:
            reason = self.latest[host].error if host in self.latest else "no answer"
            if reason:
                silent[host] = reason
        return silent

    def report(self) -> Report:
        silent = self.silent_hosts()
        for host, reason in silent.items():
            self._warn(f"{host}: {reason}")
        report = self._builder.build(",".join(self._query.jobs) or None)
        if report is None and silent:
            raise Failure("no host gave a sample.")
        if report is None:
            problem = f"no GPU process matches {self._query.in_words()}."
            if self._query.users and commands.is_installed():
                problem += " For a job on another node, use --job ID, or `gputui jobs`."
            raise Failure(problem)
        report.findings = list(map(self._forgiving_pauses, report.findings))
        report.not_judged += [f"{host}: {reason.rstrip('.')}." for host, reason in silent.items()]
        report.stacks = self._stacks_of_hung_jobs()
        return report

    def _forgiving_pauses(self, finding: Finding) -> Finding:
        """The patience here is short enough for a checkpoint to outlast it."""
        is_a_past_pause = finding.kind in ("stalled", "idle") and finding.until is not None
        if not is_a_past_pause or not finding.is_trouble:
            return finding
        if not finding.concerns_any(self.latest[finding.host].processes):
            return finding
        advice = "It then went to work, so this was probably only a pause."
        return replace(finding, severity="note", advice=advice)

    def _look_inside(self, snapshot: Snapshot) -> None:
        self._profiler.consider(self._pipeline, snapshot.host)
        self._ask_about_hangs(snapshot)

    def _ask_about_hangs(self, snapshot: Snapshot) -> None:
        """As soon as one is found, so that its stacks are there when the watch ends."""
        for finding in snapshot.findings:
            is_hung = finding.kind in ("stalled", "waiting") and finding.is_trouble
            if is_hung and finding.id not in self._stacks:
                answer = self._stacks[finding.id] = SimpleQueue()
                ask_for_stacks(self._source, self._readable_rows(finding), answer.put)

    def _readable_rows(self, finding: Finding) -> list[Row]:
        """Other users' processes cannot be read, and are not asked about."""
        rows = []
        for place in finding.places:
            snapshot = self.latest[place.host]
            for process in snapshot.processes:
                is_mine = snapshot.is_mine(process)
                if process.pid in place.pids and (is_mine or snapshot.uid == 0):
                    rows.append(Row(place.host, process, is_mine))
        return rows

    def _stacks_of_hung_jobs(self) -> list[StackGroup]:
        groups = []
        deadline = time.monotonic() + _STACKS_SECONDS
        for finding in self._pipeline.log.active():
            if finding.id not in self._stacks:
                continue
            try:
                groups += self._stacks[finding.id].get(timeout=max(deadline - time.monotonic(), 0))
            except Empty:
                self._warn("a hung job's stacks were not read in time. Try gputui stacks.")
        return groups
