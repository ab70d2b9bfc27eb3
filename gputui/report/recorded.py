"""Turns the chosen part of a recording into a report."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import listed
from gputui.history.gpu import PAGE, REPORT, GpuHistory
from gputui.history.series import Series
from gputui.history.steps import StepHistory
from gputui.model import metrics
from gputui.model.job import Job
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.recording.batches import BatchReader
from gputui.recording.by_job import parts_by_job
from gputui.recording.catalog import Part, ShowProgress, Warn, recorded_patience
from gputui.recording.selection import Selection
from gputui.recording.spool import scratch_file
from gputui.recording.summary import Entry
from gputui.recording.writer import BATCH_SECONDS
from gputui.report.builder import ReportBuilder
from gputui.report.figures import Report
from gputui.report.missing_endings import FoundEnding, ending_from_slurm, later_failure

_UNFINISHED = (
    "No ending was recorded: it is still running or was killed, "
    f"so up to its last {BATCH_SECONDS:.0f} s are missing."
)


class HostUse:
    """The cores and RAM that a host's jobs use over time, for a page's graphs."""

    def __init__(self) -> None:
        self.series = Series(metrics.OF_HOSTS, PAGE.gpu_samples, exact=True, ranges=True)
        self.cores: float | None = None
        self.memory_bytes: int | None = None
        self.only_job: Job | None = None  # whose limits the graphs can then show
        self._latest = 0.0

    def add(self, snapshot: Snapshot) -> None:
        span, self._latest = snapshot.time - self._latest, snapshot.time
        jobs = [job for job in snapshot.with_jobs().jobs if job.pids]
        if not jobs:
            return
        cores = [job.cores_used for job in jobs if job.cores_used is not None]
        # Outside a scheduler, the cgroup is a whole login's.
        sizes = [(job.memory_bytes if job.job else None) or job.host_memory_bytes for job in jobs]
        self.cores = sum(cores) if cores else None
        self.memory_bytes = sum(filter(None, sizes)) or None
        self.only_job = jobs[0] if len(jobs) == 1 else None
        self.series.add(snapshot.time, span if span <= snapshot.gap_seconds else 0, self)


class Reported(NamedTuple):
    """A report, with what its graphs are drawn from."""

    title: str
    report: Report
    gpus: list[GpuHistory]  # in the order of the report's
    hosts: dict[str, HostUse]  # only for a page
    steps: list[StepHistory]


class Recorded(NamedTuple):
    place: str  # as the user named it
    parts: Sequence[Part]
    patience: float | None  # None for that of the recording
    every: float | None
    warn: Warn
    asks_slurm: bool = True  # how a job ended, if no recording says

    def build_report(
        self,
        selection: Selection,
        progress: ShowProgress,
        for_a_page: bool = False,
        watch: Callable[[Pipeline], None] | None = None,
    ) -> Reported | None:
        """`watch` is given the pipeline before its first sample."""
        patience = self.patience or recorded_patience(self.parts, selection)
        pipeline = Pipeline(patience, PAGE if for_a_page else REPORT, is_live=False)
        builder = ReportBuilder(pipeline, self.every)
        hosts: dict[str, HostUse] = defaultdict(HostUse)
        if for_a_page:
            pipeline.sinks.append(lambda snapshot: hosts[snapshot.host].add(snapshot))
        if watch:
            watch(pipeline)
        reader = BatchReader(selection, self.warn, progress)
        for snapshot in reader.read(self.parts):
            pipeline.add(snapshot)
        runs = reader.runs
        names = [name for name in selection.query.jobs if not name.startswith("node:")]
        job = ",".join(names) or None
        if job and selection.chosen:
            job = selection.chosen.name
        found = FoundEnding(runs.ending())
        may_ask = self.asks_slurm and selection.until == math.inf
        failure = None
        if may_ask and selection.chosen:
            if found.ending is None:
                found = ending_from_slurm(selection.chosen, runs.is_one)
            elif not found.ending.failed:
                failure = later_failure(selection.chosen)
        if last_progress := runs.last_progress():
            builder.note_last_progress(last_progress)
        # Samples that stop long before the job did cannot tell what a whole run takes.
        is_whole = found.is_seen_to_the_end and not failure
        report = builder.build(job, found.ending if is_whole else None)
        if report is None:
            return None
        if failure and job:
            report.ending, report.failed_jobs = found.ending, {job: failure}
            report.advice[:0] = filter(None, [failure.advice])
        if found.ending and not found.is_seen_to_the_end:
            report.ending = found.ending
            report.advice[:0] = filter(None, [found.ending.advice])
            unseen = units.duration(found.unseen_seconds)
            report.not_judged.append(f"The job went on for {unseen} after its last sample.")
        if runs.is_one and report.ending is None and selection.until == math.inf:
            report.not_judged.append(_UNFINISHED)
        if report.ending is None:
            names_by_id = {each.job: each.array_job for each in report.per_job}
            for run, ending in runs.failures().items():
                report.failed_jobs[names_by_id.get(run) or run] = ending
        title = title_of(job)
        if selection.chosen and selection.chosen.is_person:
            title = f"Work of {listed(selection.chosen.users)} outside jobs"
        return Reported(title, report, builder.gpu_histories(), hosts, builder.step_histories())

    def each_report(
        self,
        selection: Selection,
        jobs: Sequence[Entry],
        progress: ShowProgress,
        for_a_page: bool = False,
    ) -> Iterator[tuple[Entry, Reported | None]]:
        """One at a time, for about the cost of one report on them all."""
        with scratch_file() as scratch:
            parts = parts_by_job(self.parts, selection, jobs, scratch, self.warn, progress)
            for done, job in enumerate(jobs):
                progress(done / len(jobs))
                own = self._replace(parts=parts[job.id], asks_slurm=False)
                yield job, own.build_report(selection.only(job), lambda _: None, for_a_page)


def title_of(job: str | None) -> str:
    if job is None:
        return "All GPUs"
    if job.startswith("run-"):
        return job
    return f"Job {job}"
