"""The figures that cost too much for every tick: workers, limits, logs and progress. Each kind has a thread."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import filterfalse

from gputui.collect.logs import follower
from gputui.collect.logs.watch import LogRound, LogWatch
from gputui.collect.proc import cgroups, jobs
from gputui.collect.proc.family import Descendants, ProcessTree
from gputui.collect.proc.files import numbers_in
from gputui.collect.proc.launch import Launch, TimeLimit, is_reaper
from gputui.collect.proc.periodic import Periodic
from gputui.collect.proc.stat import Stat, read_running, read_stat
from gputui.collect.proc.tracked import Fields, KnownProcess
from gputui.collect.proc.workers import NO_WORKERS, Workers
from gputui.model.requests import Identity
from gputui.slurm import facts

_SURVEY_SECONDS = 2
_RATE_SECONDS = 0.1  # at least, between the first two surveys, however late the first one ran
_LOG_SECONDS = 5
_SLURM_SECONDS = 10
_JOBS_AT_ONCE = 4
# A snapshot in a script's loop takes two ticks, and must not keep the controller busy.
_TICKS_BEFORE_SLURM = 2
_ONE_CORE = 2  # with its twin, where cores run two threads


def _ask_slurm(numbers: list[str]) -> list[facts.FactsReply]:
    return list(map(facts.ask, numbers))


def _unknown(names: list[str], subjects: list[KnownProcess]) -> dict[Identity, Fields]:
    return {subject.identity: dict.fromkeys(names) for subject in subjects}


class SlowReadings:
    def __init__(self) -> None:
        self._tree = ProcessTree()
        self._workers: dict[Identity, Workers] = {}
        self._survey = Periodic(self._take_survey, _SURVEY_SECONDS)
        watch = self._watch = LogWatch()
        self._logs = Periodic(watch.look, _LOG_SECONDS)
        self._progress = Periodic(watch.follow, follower.EVERY_SECONDS, follower.SHARE_OF_A_CORE)
        self._slurm = Periodic(_ask_slurm, _SLURM_SECONDS)
        self._own_job = jobs.own_job()
        self._ticks = 0

    def tick(
        self, list_subjects: Callable[[], list[KnownProcess]], wait_seconds: float
    ) -> list[dict[Identity, Fields]]:
        """Whatever has been read since the last tick. The first waits for nothing, as the first frame needs it."""
        self._ticks += 1
        if self._ticks == 2:
            self._survey.wait(wait_seconds)
            self._logs.wait(wait_seconds / 4)
            self._progress.wait(0 if self._logs.is_running else wait_seconds)
            if self._workers:  # their rates take time between two surveys
                self._survey.rest(_RATE_SECONDS)
        if self._slurm.take():
            self._survey.make_due()
        news = []
        if self._logs.is_stuck:
            news.append(_unknown(["log_age_seconds"], list_subjects()))
        if self._survey.is_stuck:
            surveyed = [*NO_WORKERS, "job_memory_bytes", "time_left_seconds"]
            news.append(_unknown(surveyed, list_subjects()))
        if self._survey.is_due or self._logs.is_due:
            self._start(list_subjects(), wait_seconds)
        log_ages = self._logs.take()
        news += filter(None, [self._survey.take(), log_ages, self._progress.take()])
        # Logs that tell nothing are followed only as often as they are looked for.
        if self._progress.is_due and (log_ages or not self._watch.is_quiet):
            self._progress.start(wait_seconds)
        return news

    def _start(self, subjects: list[KnownProcess], wait_seconds: float) -> None:
        slurm_jobs = self._slurm_jobs(subjects)
        stale = sorted(filterfalse(facts.is_fresh, slurm_jobs))
        if stale and self._slurm.is_due:
            self._slurm.start(stale[:_JOBS_AT_ONCE])
        if subjects and self._survey.is_due:
            self._survey.start(subjects)
            if self._ticks > 1:
                self._survey.wait(wait_seconds)
        if self._logs.is_due and self._ticks != 2:
            self._logs.start(LogRound(subjects, slurm_jobs))

    def _slurm_jobs(self, subjects: list[KnownProcess]) -> set[str]:
        """Inside a job only that one, or each of an array's recorders would ask about all the others."""
        numbers = set()
        if self._ticks > _TICKS_BEFORE_SLURM:
            for subject in subjects:
                job = subject.launch.slurm_job
                if job and subject.owner.uid == os.getuid() and self._own_job in (None, job):
                    numbers.add(job)
        return numbers

    def _take_survey(self, subjects: list[KnownProcess]) -> dict[Identity, Fields]:
        """Each process's workers, limits and launcher."""
        self._tree.refresh()
        # A descendant that is on a GPU has a row of its own, and gputui is nobody's worker.
        not_workers = {subject.stat.pid for subject in subjects} | {os.getpid()}
        earlier, self._workers = self._workers, {}
        fields = {}
        cores = {}
        for subject in subjects:
            family = self._tree.family_of(subject.stat.pid, not_workers)
            before = earlier.get(subject.identity)
            fields[subject.identity] = self._worker_fields(subject, family, before)
            cores[subject.identity] = _cores_of(subject.stat, family)
        _add_limits(subjects, cores, fields)
        _add_orphans(subjects, fields)
        return fields

    def _worker_fields(
        self, subject: KnownProcess, family: Descendants, before: Workers | None
    ) -> Fields:
        stat = subject.stat
        if not (family.descendants or stat.reaped_cpu_seconds):
            return dict(NO_WORKERS)
        # The count of what its children used must be as fresh as their own.
        workers = self._workers[subject.identity] = Workers(read_stat(stat.pid) or stat, family)
        return workers.fields(before)


def _allowed_cores(threads: Iterable[int]) -> set[int]:
    cores: set[int] = set()
    for thread in threads:
        with suppress(OSError):
            cores |= os.sched_getaffinity(thread)
    return cores


def _cores_of(stat: Stat, family: Descendants) -> set[int]:
    cores = _allowed_cores([stat.pid])
    # OpenMP can pin each thread to a core of its own.
    if len(cores) <= _ONE_CORE and stat.threads > 1:
        cores |= _allowed_cores(numbers_in(f"/proc/{stat.pid}/task"))
    if family.descendants:
        cores |= _allowed_cores(descendant.stat.pid for descendant in family.descendants)
    return cores


def _within_quota(cores: int, quota: float | None) -> float | None:
    if quota is not None and quota < cores:
        return quota
    return cores or None


def _time_limit(launch: Launch) -> TimeLimit | None:
    """Until the controller has answered, it is the one that the job started with."""
    known = facts.known_facts(launch.job or "")
    if known is None:
        return launch.time_limit
    if known.start_time is None or known.end_time is None:
        return None
    return TimeLimit(known.start_time, known.end_time)


def _time_fields(launch: Launch) -> Fields:
    limit = _time_limit(launch)
    if limit is None:
        return {"time_limit_seconds": None, "time_left_seconds": None}
    return {
        "time_limit_seconds": max(int(limit.end - limit.start), 0),
        "time_left_seconds": max(int(limit.end - time.time()), 0),
    }


def _add_limits(
    subjects: list[KnownProcess], cores: dict[Identity, set[int]], fields: dict[Identity, Fields]
) -> None:
    team_cores: dict[Hashable, set[int]] = {}
    team_times: dict[Hashable, Fields] = {}
    cgroup_limits: dict[str, cgroups.CgroupLimits] = {}
    for subject in subjects:
        team = subject.team
        team_cores.setdefault(team, set()).update(cores[subject.identity])
        if team not in team_times:
            team_times[team] = _time_fields(subject.launch)
        if subject.owner.cgroup not in cgroup_limits:
            cgroup_limits[subject.owner.cgroup] = cgroups.read_limits(subject.owner.cgroup)
    for subject in subjects:
        team = subject.team
        limits = cgroup_limits[subject.owner.cgroup]
        fields[subject.identity].update(
            team_times[team],
            cores=_within_quota(len(cores[subject.identity]), limits.quota_cores),
            job_cores=_within_quota(limits.job_cores or len(team_cores[team]), limits.quota_cores),
            job_memory_bytes=limits.memory_bytes,
            job_memory_limit_bytes=limits.memory_limit_bytes,
            oom_kills=limits.oom_kills,
        )


def _add_orphans(subjects: list[KnownProcess], fields: dict[Identity, Fields]) -> None:
    has_died: dict[Identity, bool] = {}
    for subject in subjects:
        launcher = subject.launch.launcher
        if launcher is None:
            continue
        identity = Identity(launcher.pid, launcher.start_ticks)
        if identity not in has_died:
            has_died[identity] = is_reaper(launcher) or read_running(*identity) is None
        fields[subject.identity]["orphan"] = has_died[identity]
