"""When to ring the bell, and what the terminal's title says."""

from __future__ import annotations

from typing import NamedTuple

from gputui.base import units
from gputui.model.finding import Finding
from gputui.model.job import JobKey, job_key, job_title
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.notify.notifier import NewWarnings
from gputui.render.frame import Frame, is_mine
from gputui.tui.feed import Feed

# A script that runs one program after another leaves the GPU for a moment between them.
_GONE_SECONDS = 10
_COUNT_SECONDS = 3  # between two looks at which jobs are yours


class News(NamedTuple):
    warnings: list[Finding]  # the new ones, whoever they concern
    rings: bool
    title: str


class _MyJob(NamedTuple):
    name: str
    last_seen: float


class Alerts:
    """Follows the present under the command line's filter, whatever the user is looking at."""

    def __init__(self, feed: Feed, query: Query) -> None:
        self._feed = feed
        self._query = query
        self._is_all_mine = bool(query.jobs or query.pids)  # what was asked for, whoever owns it
        self._new_warnings = NewWarnings()
        self._my_jobs: dict[JobKey, _MyJob] = {}
        self._counted_at = 0.0
        self._last_ended = ""
        self._source_has_ended = False

    def news(self) -> News:
        """Call it under the feed's lock, after new samples."""
        pipeline = self._feed.pipeline
        frame = Frame(list(pipeline.latest.values()), pipeline.log.active(), self._query)
        profiler = self._feed.profiler
        ready = profiler.ready(frame.findings) if profiler else frame.findings
        warnings = self._new_warnings.among(ready)
        has_ended = self._note_endings(frame)
        rings = has_ended or any(self._is_mine(finding, frame) for finding in warnings)
        return News(warnings, rings, f"gputui: {self._status(frame)}")

    def _is_mine(self, finding: Finding, frame: Frame) -> bool:
        if self._is_all_mine:
            return True
        return any(is_mine(finding, snapshot) for snapshot in frame.narrowed)

    def _note_endings(self, frame: Frame) -> bool:
        source = self._feed.source
        if source.final_time:
            is_news = not self._source_has_ended
            self._source_has_ended = True
            return is_news
        if frame.now - self._counted_at < _COUNT_SECONDS:
            return False
        self._counted_at = frame.now
        for snapshot in frame.narrowed:
            self._note_my_jobs(snapshot)
        if source.title or not _sees_every_process(frame):
            return False
        ended = []
        for key, job in self._my_jobs.items():
            if frame.now - job.last_seen > self._grace(frame):
                ended.append(key)
        for key in ended:
            self._last_ended = self._my_jobs.pop(key).name
        return bool(ended)

    def _note_my_jobs(self, snapshot: Snapshot) -> None:
        jobs = {}
        for process in snapshot.processes:
            if process.type != "G" and (self._is_all_mine or snapshot.is_mine(process)):
                jobs[job_key(snapshot.host, process)] = process
        for key, process in jobs.items():
            self._my_jobs[key] = _MyJob(job_title(process), snapshot.time)

    @staticmethod
    def _grace(frame: Frame) -> float:
        return max(_GONE_SECONDS, frame.whole[0].gap_seconds)

    def _status(self, frame: Frame) -> str:
        for finding in frame.findings:
            if finding.is_trouble and self._is_mine(finding, frame):
                return f"! {finding.kind} since {units.time_of_day(finding.since)[:5]}"
        if self._source_has_ended:
            return "the job has ended"
        running = [job.name for job in self._my_jobs.values()]
        if len(running) > 1:
            return f"{len(running)} jobs running"
        if running:
            return f"{running[0]} running"
        if self._last_ended:
            return f"{self._last_ended} ended"
        return "no job of yours"


def _sees_every_process(frame: Frame) -> bool:
    """Otherwise a job that is missing may well be running."""
    for snapshot in frame.whole:
        if snapshot.error:
            return False
        if any(gpu.process_count is None and not gpu.error for gpu in snapshot.gpus):
            return False
    return bool(frame.whole)
