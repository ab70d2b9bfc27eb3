"""The jobs on this node, or on some hosts, where there is no scheduler to ask."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Hashable

from gputui.base.text import listed, without_domain
from gputui.model.job import JobGpu, JobKey, gpus_by_job, summed
from gputui.model.listed_job import ENDED, RUNNING, JobRow, ListedJob, instant
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.sources.jobs.endings import row_of_run
from gputui.sources.jobs.recordings import OUTSIDE_JOBS, closed_runs, recordings_since
from gputui.sources.jobs.source import (
    ENDED_SHOWN_SECONDS,
    Figures,
    JobList,
    ListPipeline,
    OpenedJob,
    age_of,
)
from gputui.sources.source import Source

_MOST_ENDED = 200
_KEPT_AFTER_THE_END = (
    *("job", "array", "name", "user", "start", "hosts", "gpu_count", "pids", "command", "progress"),
)
_RECORDINGS_SECONDS = 15
# A new process's command and job are read in the background, and until then it passes for another job.
_SHORTEST_JOB_SECONDS = 10


class HostJobs(JobList):
    def __init__(self, source: Source, query: Query, patience: float) -> None:
        super().__init__()
        self.label = source.label
        self.waiting_for = source.waiting_for
        self.has_no_answer = True
        self._source = source
        self._query = query
        self._pipeline = ListPipeline(patience)
        self._lock = threading.RLock()
        self._running: dict[Hashable, JobRow] = {}
        self._first_seen: dict[Hashable, float] = {}
        self._gone: list[JobRow] = []
        self._has_read_recordings = bool(source.label)  # a demo has none
        self._recorded: list[JobRow] = []

    @property
    def title(self) -> str:
        hosts = self._source.hosts or tuple(self._pipeline.latest)
        return f"Jobs on {listed(hosts, 2)}" if hosts else "Jobs"

    def begin(self) -> None:
        for snapshot in self._source.earlier():
            self._add(snapshot)
        self._source.start(self._add, self.hurry.set)
        if not self._has_read_recordings:
            self.keep_doing(self._read_recordings, _RECORDINGS_SECONDS)

    def stop(self) -> None:
        super().stop()
        self._source.stop()

    def open(self, row: JobRow) -> OpenedJob | None:
        if row.key not in self._running:
            return None
        query = Query(jobs=(row.job.job,)) if row.job.job else Query(pids=row.job.pids)
        return OpenedJob(self._source, query, self._pipeline, self._lock)

    def _add(self, snapshot: Snapshot) -> None:
        with self._lock:
            is_first = snapshot.host not in self._pipeline.latest
            self._pipeline.add(snapshot)
        if is_first:
            self.hurry.set()

    def _read_recordings(self) -> None:
        since = time.time() - ENDED_SHOWN_SECONDS
        runs = closed_runs(recordings_since(since)[OUTSIDE_JOBS])
        self._recorded = [
            row_of_run(run, run.ending)
            for run in runs
            if run.ending and run.end > since and run.matches(self._query)
        ]
        if not self._has_read_recordings:
            self._has_read_recordings = True
            self.hurry.set()

    def refresh(self) -> None:
        self.failure = self.failure or self._source.failure
        with self._lock:
            snapshots = list(self._pipeline.latest.values())
            jobs = _jobs_in(list(map(self._query.narrow, snapshots)))
            running: dict[Hashable, JobRow] = {
                key: self._row(key, gpus) for key, gpus in jobs.items()
            }
        self._note_endings(running)
        self._running = running
        self.rows = [*running.values(), *self.rows_without_gpus()]
        silent = [f"{each.host}: {each.error}" for each in snapshots if each.error]
        self.notice = "; ".join(silent[:3]) or self._source.notice
        if self._has_read_recordings:
            self.share_seen = len(snapshots) / max(len(self._source.hosts), 1)
        self.has_no_answer = len(silent) == len(snapshots)

    def _row(self, key: JobKey, gpus: list[JobGpu]) -> JobRow:
        total = summed(gpus)
        first = next(process for held in gpus for process in held.processes)
        snapshots = [self._pipeline.latest[host] for host in dict.fromkeys(g.host for g in gpus)]
        oldest = min(each.time - (each.stale_seconds or 0) for each in snapshots)
        array, is_element, _ = (total.array_job or "").partition("_")
        start = None if total.running_seconds is None else oldest - total.running_seconds
        job = ListedJob(
            job=total.array_job or total.job,
            array=array if is_element else None,
            name=total.name,
            user=total.user,
            state=RUNNING,
            start=instant(start and round(start)),
            time_limit_seconds=total.time_limit_seconds,
            time_left_seconds=total.time_left_seconds,
            hosts=tuple(each.host for each in snapshots),
            gpu_count=total.gpu_count,
            pids=total.pids,
            command=first.title or None,
            age_seconds=age_of(oldest),
            error=next((each.error for each in snapshots if each.error), None),
        )
        self._first_seen.setdefault(key, time.time())
        is_lost = all(each.error for each in snapshots)
        row = JobRow(key, job, snapshots[0].is_mine(first), is_lost=is_lost)
        return Figures.of(gpus, self._pipeline).added_to(row)

    def _note_endings(self, running: dict[Hashable, JobRow]) -> None:
        now = time.time()
        for key in self._running.keys() - running.keys():
            row = self._running[key]
            if now - self._first_seen.pop(key) < _SHORTEST_JOB_SECONDS:
                continue
            facts = {name: getattr(row.job, name) for name in _KEPT_AFTER_THE_END}
            job = ListedJob(**facts, state=ENDED, reason="left its GPUs", end=instant(now))
            self._gone.append(JobRow((key, now), job, row.mine))
        # A scheduler's job may come back to its GPUs, in its next step.
        back = {row.job.job for row in running.values()} - {None}
        gone = [row for row in self._gone[-_MOST_ENDED:] if row.job.job not in back]
        self._gone = [row for row in gone if now - (row.job.end or 0) < ENDED_SHOWN_SECONDS]

    def rows_without_gpus(self) -> list[JobRow]:
        """A recording knows how a run ended, and so takes the place of what was seen of it."""
        hosts = {without_domain(host) for host in list(self._pipeline.latest)}
        recorded = [row for row in self._recorded if hosts.intersection(row.job.hosts)]
        pids = {pid for row in recorded for pid in row.job.pids}
        return recorded + [row for row in self._gone if pids.isdisjoint(row.job.pids)]


def _jobs_in(snapshots: list[Snapshot]) -> dict[JobKey, list[JobGpu]]:
    jobs: dict[JobKey, list[JobGpu]] = defaultdict(list)
    for snapshot in snapshots:
        for key, gpus in gpus_by_job(snapshot.host, snapshot.gpus, snapshot.processes).items():
            if any(each.processes for each in gpus):
                jobs[key] += gpus
    return jobs
