"""Makes a report of all that went through a pipeline."""

from __future__ import annotations

import re
import time
from collections import defaultdict

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.errors import BadUsage
from gputui.base.text import listed
from gputui.findings.engine import GpuTroubles
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.host import HostHistory
from gputui.history.index import uses_mps
from gputui.history.job import JobHistory
from gputui.history.series import Series
from gputui.history.steps import StepHistory
from gputui.model import metrics, thresholds
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.process import ProcessKey
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.report.advice import Run, advice
from gputui.report.figures import GpuSummary, ProcessSummary, Report
from gputui.report.request import request, request_sentence
from gputui.report.story import Story, story_of
from gputui.report.tallies import GpuTally, JobTally, process_summary

# Past twice these, the shortest are left out.
MOST_PROCESSES = 500
MOST_JOBS = 500
MOST_INTERVAL_ROWS = 200_000
_INTERVAL_SAMPLES = 1000
_TOO_BRIEF = "seen too briefly for most kinds of finding"


class ReportBuilder:
    def __init__(self, pipeline: Pipeline, every: float | None = None) -> None:
        """It becomes one of the pipeline's sinks."""
        pipeline.sinks.append(self._take)
        self.pipeline = pipeline
        self._every = every
        self._start = 0.0
        self._latest: Snapshot | None = None
        self._gpus: dict[GpuHistory, GpuTally] = {}
        self._jobs: dict[JobHistory, JobTally] = {}
        self._stories: list[Story] = []  # of the jobs that are over, whose histories can then go
        self._processes: dict[str, dict[ProcessKey, ProcessHistory]] = defaultdict(dict)
        self._ended_processes: dict[tuple[str, ProcessKey], ProcessSummary] = {}
        self._open_intervals: dict[GpuHistory, GpuTally] = {}
        self._intervals: list[GpuSummary] = []

    def _take(self, snapshot: Snapshot) -> None:
        if snapshot.error:
            return
        host = self.pipeline.history.hosts[snapshot.host]
        if not host.samples_since_change:
            self._note_processes(host)
        if snapshot.gpus:
            self._start = self._start or snapshot.time
            self._latest = snapshot
            self._add_gpus(host)
        for job in self.pipeline.history.jobs.on(host):
            if job not in self._jobs:
                self._close_jobs()
                self._jobs[job] = JobTally(job)
            self._jobs[job].add(host)

    def _add_gpus(self, host: HostHistory) -> None:
        now = host.now
        for history in host.gpus:
            tally = self._gpus.get(history)
            if tally is None:
                tally = self._gpus[history] = GpuTally(host.name, history, now, history.series)
            if history.last_seen == now:
                tally.add()
                if history.slices:
                    tally.add_slices()
                if self._every:
                    self._add_to_interval(host.name, history, self._every)

    def _add_to_interval(self, host: str, history: GpuHistory, every: float) -> None:
        middle = history.last_seen - history.span / 2
        start = round(middle - (middle + time.localtime(middle).tm_gmtoff) % every, 3)
        tally = self._open_intervals.get(history)
        if tally and start > tally.start:
            self._intervals.append(tally.summary())
            tally = None
        if len(self._intervals) > MOST_INTERVAL_ROWS:
            raise BadUsage(
                f"that is more than {MOST_INTERVAL_ROWS:,} rows. Use a longer --every, or --since."
            )
        if tally is None:
            series = Series(metrics.KEPT_OF_GPUS, _INTERVAL_SAMPLES, exact=True)
            tally = self._open_intervals[history] = GpuTally(host, history, start, series)
        tally.add()
        tally.series.add(history.last_seen, history.span, history.gpu)

    def _note_processes(self, host: HostHistory) -> None:
        ended = self._ended_processes
        for key, history in self._processes[host.name].items():
            if history.ended:
                ended[host.name, key] = process_summary(host.name, history)
        self._processes[host.name] = dict(host.processes)
        if len(ended) > 2 * MOST_PROCESSES:
            longest = sorted(ended.items(), key=lambda item: item[1].start - item[1].end)
            self._ended_processes = dict(longest[:MOST_PROCESSES])

    def _close_jobs(self) -> None:
        index = self.pipeline.history.jobs
        for job in [job for job in self._jobs if not index.may_go_on(job)]:
            self._stories.append(self._story(self._jobs.pop(job), None))
        if len(self._stories) > 2 * MOST_JOBS:
            self._stories.sort(key=lambda story: -story.seconds)
            del self._stories[MOST_JOBS:]

    def _story(self, tally: JobTally, ending: Ending | None) -> Story:
        job = tally.history
        # The samples of its hosts may have ended long before those of others.
        gap_seconds = max(each.host.gap_seconds for each in job.assignments.values())
        is_long_gone = self.pipeline.history.now - job.last_seen > max(gap_seconds, job.patience)
        is_over = ending is not None or is_long_gone
        has_succeeded = ending is not None and not ending.failed
        return story_of(tally, self.pipeline.log, is_over, has_succeeded)

    def gpu_histories(self) -> list[GpuHistory]:
        """In the order of the report's GPUs."""
        return [tally.history for tally in self._sorted_gpus()]

    def step_histories(self) -> list[StepHistory]:
        return [job.steps for job in self._jobs if job.steps]

    def note_last_progress(self, last: Progress) -> None:
        """Of a run that has ended, from its log."""
        jobs = [job for job in self._jobs if job.steps]
        job = max(jobs, key=lambda job: job.last_seen, default=None)
        if job is None or job.steps is None:
            return
        if last == Progress() and not job.steps.progress.steps_seen:
            job.steps = None  # they were those of an earlier run, in the same log
        else:
            job.steps.end_at(last)

    def build(self, job: str | None, ending: Ending | None = None) -> Report | None:
        if self._latest is None:
            return None
        gpus = self._sorted_gpus()
        stories = [*self._stories, *(self._story(each, ending) for each in self._jobs.values())]
        stories.sort(key=lambda story: story.summary.start)
        if job and len(stories) == 1 and re.fullmatch(r"\d+_\d+", job):
            stories[0].summary.array_job = job  # it may have had no process to say so
        is_scheduled = any(story.summary.job for story in stories)
        run = Run(gpus, stories, ending, self._latest.is_workstation and not is_scheduled)
        sentences = list(advice(run))
        if flags := request(run):
            sentences.append(request_sentence(run, flags))
        intervals = self._intervals + [tally.summary() for tally in self._open_intervals.values()]
        return Report(
            job=job,
            start=Instant(self._start),
            end=Instant(self._latest.time),
            gpus=[tally.summary() for tally in gpus],
            processes=self._process_summaries(),
            findings=self._findings(stories),
            advice=sentences,
            intervals=sorted(intervals, key=lambda each: (each.start, each.host, each.index)),
            per_job=[story.summary for story in stories],
            ending=ending,
            request=flags,
            gpu_count=run.gpu_count,
            not_judged=_not_judged(gpus, stories, self.pipeline.patience),
        )

    def _findings(self, stories: list[Story]) -> list[Finding]:
        findings = [each.finding for each in self.pipeline.log.everything() if each.job is None]
        findings += [finding for story in stories for finding in story.findings]
        findings.sort(key=lambda finding: finding.since)
        told = filter(GpuTroubles().is_news, findings)
        return [replace(each, id=f"{each.kind}-{number}") for number, each in enumerate(told, 1)]

    def _sorted_gpus(self) -> list[GpuTally]:
        # One that stopped answering may be listed again without its UUID.
        tallies = self._gpus.values()
        named = {(each.host, each.gpu.index) for each in tallies if each.gpu.uuid}
        real = [
            each for each in tallies if each.gpu.uuid or (each.host, each.gpu.index) not in named
        ]
        return sorted(real, key=lambda each: (each.host, each.gpu.index))

    def _process_summaries(self) -> list[ProcessSummary]:
        summaries = dict(self._ended_processes)
        for host, histories in self._processes.items():
            for key, history in histories.items():
                summaries[host, key] = process_summary(host, history)
        return sorted(summaries.values(), key=lambda each: (each.host, each.start))


def _not_judged(gpus: list[GpuTally], stories: list[Story], patience: float) -> list[str]:
    has_several_hosts = len({tally.host for tally in gpus}) > 1
    by_reason = defaultdict(list)
    for tally in gpus:
        if reason := _blind_spot(tally, patience):
            index = tally.gpu.index
            by_reason[reason].append(f"{index} of {tally.host}" if has_several_hosts else index)
    gaps = []
    for reason, names in by_reason.items():
        gaps.append(f"{'GPU' if len(names) == 1 else 'GPUs'} {listed(names)}: {reason}.")
    for story in stories:
        gaps += [f"{story.summary.title}: {gap}." for gap in (story.blind_spot, story.doubt) if gap]
    return gaps


def _blind_spot(tally: GpuTally, patience: float) -> str | None:
    history, gpu = tally.history, tally.history.gpu
    if not tally.series:
        return f"never read: {gpu.error or 'the driver had not answered yet'}"
    utilization = tally.series.total(metrics.UTILIZATION).mean
    if utilization is None and (gpu.mig_mode or gpu.instances):
        loads = [part.series.total(metrics.UTILIZATION).mean for part in history.slices.values()]
        if not loads or None in loads:
            return "MIG gives no utilization, so stalls and idle time go unseen"
        return _TOO_BRIEF if tally.observed < patience else None
    if utilization is None:
        return "utilization could not be read, so stalls and idle time go unseen"
    if len(tally.series) < thresholds.LEAST_SAMPLES or tally.observed < patience:
        return _TOO_BRIEF
    if uses_mps(history):
        return "under MPS, load cannot be told by job, so stalls and idle time go unseen"
    if gpu.processes_error:
        return f"the processes could not be listed ({gpu.processes_error})"
    if _may_have_spun_unseen(tally, patience):
        return "with no power reading, 100% may be work or waiting"
    return None


def _may_have_spun_unseen(tally: GpuTally, patience: float) -> bool:
    series = tally.series
    if series.total(metrics.POWER).peak is not None:
        return False
    if (series.total(metrics.MEMORY_BUSY).peak or 0) > thresholds.STILL_MEMORY_PERCENT:
        return False  # traffic that stops would have told
    stretches = series.stretches(metrics.UTILIZATION)
    full = sum(each.seconds for each in stretches if each.mean >= thresholds.SPINNING_PERCENT)
    return full >= max(patience, tally.observed * thresholds.PASSING_SHARE)
