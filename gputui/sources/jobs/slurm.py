"""Your jobs under Slurm. One squeue a minute serves them all, and they share a few connections."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.model.listed_job import JobRow, ListedJob, instant
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import LEAST_SAMPLES
from gputui.slurm import accounting
from gputui.slurm.accounting import JobRecord
from gputui.slurm.commands import SlurmUnreachable
from gputui.slurm.my_jobs import MyJobs, QueuedJob
from gputui.slurm.squeue import SlurmJob
from gputui.sources.jobs.endings import explained, row_of_records
from gputui.sources.jobs.recordings import RECENT_SECONDS, Files, recordings_since
from gputui.sources.jobs.source import ENDED_SHOWN_SECONDS, JobList, OpenedJob, hosts_in
from gputui.sources.jobs.watched import MOST_CONNECTIONS, WatchedJob
from gputui.sources.remote.routes import AgentCommand

SQUEUE_SECONDS = 60
_LEAST_SQUEUE_SECONDS = 5  # when the user asks
_SQUEUE_SECONDS_AFTER_A_LOSS = 15  # since the last, however many jobs end
_WINDING_UP_SECONDS = 3  # from a job's last sample until Slurm says that it has ended
_RECORDINGS_SECONDS = 15
_PAST_SECONDS_IN_ALL = 30 * RECENT_SECONDS
_TURNS_SECONDS = 0.25
_CONNECTING_AT_ONCE = 8
_CONNECTING_SECONDS = 1  # then a slow job lets another begin
_TURN_PATIENCES = 1.25


class ListSettings(NamedTuple):
    agent_command: AgentCommand
    patience: float
    query: Query = Query()
    # For `check`, which wants live samples in whole turns: no recordings, glances or ended jobs.
    on_sample: Callable[[WatchedJob, Snapshot], None] | None = None

    @property
    def turn_seconds(self) -> float:
        """Long enough for a stall to be found."""
        for_samples = (LEAST_SAMPLES + 1) * self.agent_command.interval
        return self.patience * _TURN_PATIENCES + for_samples


class SlurmJobs(JobList):
    has_scheduler = True
    if_empty = "You have no GPU job, and none has ended in the last day."

    def __init__(self, my_jobs: MyJobs, settings: ListSettings) -> None:
        """`my_jobs` has had its first look, which is all that the first rows need."""
        super().__init__()
        self.watched: dict[str, WatchedJob] = {}  # by id. It is replaced, and never changed.
        self._my_jobs = my_jobs
        self._settings = settings
        self._queued: list[tuple[QueuedJob, ListedJob]] = []
        self._ended: dict[str, JobRow] = {}  # by id. Keys come and go only by replacing it.
        self._unexplained: dict[str, list[JobRecord]] = {}
        self._needs_accounting = True
        self._has_looked_back = False
        self._opened: WatchedJob | None = None
        self._lock = threading.Lock()
        self._ask_squeue = threading.Event()
        self._asked_about_lost_at = 0.0
        self._look_back = threading.Event()
        self._files: dict[str, Files] = {}
        self._files_listed_at = 0.0
        self._take_queue()
        self.refresh()

    @property
    def title(self) -> str:
        return "Your jobs"

    def begin(self) -> None:
        self.keep_doing(self._follow_queue, SQUEUE_SECONDS, self._ask_squeue)
        self.keep_doing(self._share_connections, _TURNS_SECONDS)
        if self._settings.on_sample:
            self._has_looked_back = True
        else:
            self.keep_doing(self._find_endings, SQUEUE_SECONDS, self._look_back)

    def stop(self) -> None:
        super().stop()
        with self._lock:
            connected = [job.nodes for job in self.watched.values() if job.nodes]
            for job in self.watched.values():
                job.close()
        for nodes in connected:
            nodes.stop()

    def ask_scheduler(self) -> bool:
        if time.time() - self._my_jobs.asked_at < _LEAST_SQUEUE_SECONDS:
            return False
        self._ask_squeue.set()
        return True

    def open(self, row: JobRow) -> OpenedJob | None:
        with self._lock:
            queued = next((each for each, job in self._queued if job.job == row.job.job), None)
            if queued is None:
                return None
            job = queued.job
            watched = self.watched.get(job.id) or self._new_job(job)
            self.watched = {**self.watched, job.id: watched}
            self._opened = watched
            agent_command = self._settings.agent_command
            source = watched.open(agent_command._replace(interval=min(agent_command.interval, 1)))
        name = job.id if "_" in job.id and not job.is_running else job.number
        query = replace(self._settings.query, jobs=(name,), users=(), mine=False)
        return OpenedJob(source, query, watched.pipeline, watched.lock)

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            if opened.has_changed_state:
                self.ask_scheduler()
            opened.close()

    def refresh(self) -> None:
        queued, watched = self._queued, self.watched
        rows = []
        for each, job in queued:
            if each.job.deadline is not None and each.job.is_running:
                job = replace(job, time_left_seconds=max(round(each.job.deadline - time.time()), 0))
            followed = watched.get(each.job.id) if each.job.is_running else None
            rows.append(followed.row(job) if followed else JobRow(job.job, job))
        unended = {row.key for row in rows}  # a job that was requeued has ended before
        self.rows = rows + [row for row in self._ended.values() if row.key not in unended]
        seen = [job.is_seen for job in watched.values() if job.job.is_running]
        self.share_seen = (sum(seen) + self._has_looked_back) / (len(seen) + 1)

    def _is_wanted(self, job: ListedJob) -> bool:
        wanted = self._settings.query.jobs
        return not wanted or any(map(job.is_named, wanted))

    def _follow_queue(self) -> None:
        if time.time() - self._my_jobs.asked_at < _LEAST_SQUEUE_SECONDS:
            return
        try:
            self._my_jobs.look()
        except SlurmUnreachable as error:
            moment = units.time_of_day(self._my_jobs.asked_at)
            self.notice = f"{error}. The states are as of {moment}."
            return
        self.notice = ""
        self._take_queue()
        self._look_back.set()
        self.hurry.set()

    def _take_queue(self) -> None:
        listed = [(each, _listed(each)) for each in self._my_jobs.queued]
        queued = [(each, job) for each, job in listed if self._is_wanted(job)]
        with self._lock:
            before = self.watched
            self.watched = self._kept_or_new([each for each, _ in queued])
            for job_id, watched in before.items():
                if self.watched.get(job_id) is not watched:
                    watched.end_turn()
            self._add_ended(self._my_jobs.ended)
            known = {job.job for _, job in queued} | self._ended.keys()
            for each, job in self._queued:
                self._needs_accounting |= each.job_count == 1 and job.job not in known
            self._queued = queued

    def _kept_or_new(self, queued: list[QueuedJob]) -> dict[str, WatchedJob]:
        watched = {}
        for job in (each.job for each in queued):
            known = self.watched.get(job.id)
            if known and (known.is_opened or (job.is_running and known.is_same_run(job))):
                known.job = job
                watched[job.id] = known
            elif job.is_running:
                watched[job.id] = self._new_job(job)
        if self._opened:  # it is for the user to leave a job that has ended
            watched[self._opened.job.id] = self._opened
        return watched

    def _new_job(self, job: SlurmJob) -> WatchedJob:
        return WatchedJob(job, self._settings.patience, self._settings.on_sample)

    def _add_ended(self, records: list[JobRecord]) -> None:
        parts = defaultdict(list)
        for record in records:
            parts[record.id.partition("+")[0]].append(record)
        ended = dict(self._ended)
        for job_id, of_job in parts.items():
            row = row_of_records(of_job)
            is_known = job_id in ended and ended[job_id].job.start == row.job.start
            if not is_known and self._is_wanted(row.job):
                ended[job_id] = row
                self._unexplained[job_id] = of_job
        since = time.time() - ENDED_SHOWN_SECONDS
        self._ended = {job_id: row for job_id, row in ended.items() if (row.job.end or 0) > since}

    def _find_endings(self) -> None:
        """Accounting is asked for the past day, and again only if squeue has let an end slip by."""
        if self._needs_accounting:
            self._ask_accounting()
        recordings = (
            recordings_since(time.time() - ENDED_SHOWN_SECONDS) if self._unexplained else {}
        )
        while self._unexplained:
            job_id, parts = self._unexplained.popitem()  # the newest first
            if row := self._ended.get(job_id):
                job = explained(row.job, parts, recordings.get(parts[0].number, ()))
                with self._lock:
                    if job_id in self._ended:
                        self._ended[job_id] = JobRow(job_id, job)
        self._has_looked_back = True
        self.hurry.set()

    def _ask_accounting(self) -> None:
        try:
            remembered = accounting.my_gpu_jobs_ended_since(time.time() - ENDED_SHOWN_SECONDS)
        except SlurmUnreachable:
            return
        self._needs_accounting = False
        if error := remembered.accounting_error:
            self.remark = f"Jobs that ended more than a few minutes earlier are missing: {error}."
        with self._lock:
            self._add_ended(remembered.records)

    def _share_connections(self) -> None:
        if not self._settings.on_sample:
            self._read_recordings()
        jobs = list(self.watched.values())
        self._ask_about_lost(jobs)
        waiting = sorted((job for job in jobs if job.wants_a_turn), key=lambda job: job.turn_ended)
        free = MOST_CONNECTIONS - sum(job.connections for job in jobs if job.nodes)
        self._end_turns(jobs, waiting, free)
        for job in waiting:
            if _connecting(jobs) >= _CONNECTING_AT_ONCE or job.connections > free:
                return  # smaller jobs do not overtake it, or it would never get its turn
            if job.find_shares():
                with self._lock:
                    if job.wants_a_turn and not self.stopping.is_set():
                        job.begin_turn(self._settings.agent_command)
                        free -= job.connections

    def _ask_about_lost(self, jobs: list[WatchedJob]) -> None:
        """Or a job that has died would be listed as running for up to a minute."""
        now, asked_at = time.time(), max(self._my_jobs.asked_at, self._asked_about_lost_at)
        has_news = any(asked_at < job.lost_at + _WINDING_UP_SECONDS <= now for job in jobs)
        if has_news and now - asked_at >= _SQUEUE_SECONDS_AFTER_A_LOSS:
            self._asked_about_lost_at = now  # even if the controller does not answer
            self._ask_squeue.set()

    def _end_turns(self, jobs: list[WatchedJob], waiting: list[WatchedJob], free: int) -> None:
        """As many as those that wait need. While some have no figures at all, a glance will do."""
        is_hurried = not self._settings.on_sample and any(not job.turns for job in waiting)
        wanted = sum(job.connections for job in waiting)
        connected = [job for job in jobs if job.nodes and not job.is_opened]
        free += sum(job.connections for job in connected if job.is_leaving)
        for job in sorted(connected, key=lambda job: job.turn_began):
            if job.is_leaving:
                continue
            is_through = time.monotonic() - job.turn_began >= self._settings.turn_seconds
            has_had_a_glance = is_hurried and job.turns == 1 and job.has_answered
            must_give_way = free < 0 or (free < wanted and (is_through or has_had_a_glance))
            if must_give_way or job.is_recorded or job.should_reconnect(is_through):
                with self._lock:
                    if not job.is_opened:
                        job.end_turn()
                free += job.connections

    def _read_recordings(self) -> None:
        is_due = time.monotonic() - self._files_listed_at > _RECORDINGS_SECONDS
        if is_due:
            self._files_listed_at = time.monotonic()
            self._files = recordings_since(time.time() - RECENT_SECONDS)
        # A few jobs get whole graphs. Hundreds get what it takes to find a stall.
        share = _PAST_SECONDS_IN_ALL / max(len(self.watched), 1)
        since = time.time() - min(max(share, self._settings.turn_seconds), RECENT_SECONDS)
        for job in self.watched.values():
            files = self._files.get(job.job.number)
            is_new = job.shares is None
            if files and (is_due or is_new) and job.job.is_running and not job.is_opened:
                job.read_recording(files, since)


def _connecting(jobs: list[WatchedJob]) -> int:
    lately = time.monotonic() - _CONNECTING_SECONDS
    return sum(job.connections for job in jobs if job.turn_began > lately and not job.has_answered)


def _listed(queued: QueuedJob) -> ListedJob:
    job = queued.job
    array, is_element, _ = job.id.partition("_")
    listed = ListedJob(
        job=job.id,
        array=array if is_element else None,
        count=queued.job_count,
        name=job.name,
        user=job.user,
        state=job.state.lower(),
        submitted=instant(queued.submitted),
        time_limit_seconds=queued.time_limit_seconds,
        gpu_count=queued.gpu_count,
    )
    if job.state == "PENDING":
        why = job.why_pending
        return replace(
            listed,
            reason=why.words,
            scheduler_reason=job.reason,
            is_stuck=why.is_stuck,
            expected_start=instant(job.expected_start),
        )
    start = instant(int(job.start)) if job.start.isdecimal() else None
    return replace(listed, start=start, hosts=hosts_in(job.nodes))
