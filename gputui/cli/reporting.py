"""Turns the chosen part of a recording into a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.history.hosts import HostHistory
from gputui.recording.catalog import Part, Progress, Warn
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection
from gputui.report.figures import Report
from gputui.report.reporter import Reporter


class Reported(NamedTuple):
    title: str
    report: Report
    reporter: Reporter


class Reporting(NamedTuple):
    place: str  # as the user named it
    parts: Sequence[Part]
    patience: float
    every: float | None
    warn: Warn

    def of(
        self,
        selection: Selection,
        progress: Progress,
        watch: Callable[[HostHistory], None] | None = None,
    ) -> Reported | None:
        """`watch` sees each host's history after each of its snapshots."""
        reporter = Reporter(self.patience, self.every)
        merger = Merger(selection, self.warn)
        for snapshot in merger.read(self.parts):
            reporter.add(snapshot)
            if watch:
                watch(reporter.analysis.history.hosts[snapshot.host])
            progress(merger.share_read)
        names = [name for name in selection.query.jobs if not name.startswith("node:")]
        job = ",".join(names) or None
        report = reporter.report(job, merger.ending())
        if report is None:
            return None
        return Reported(_title(job), report, reporter)


def _title(job: str | None) -> str:
    if job is None:
        return "All GPUs"
    if job.startswith("run-"):
        return job
    return f"Job {job}"
