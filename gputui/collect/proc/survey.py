"""The figures that come from around a process: its workers, its limits and its launcher."""

from __future__ import annotations

import os
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from gputui.collect.proc import cgroups, slurm
from gputui.collect.proc.family import Family, ProcessTree
from gputui.collect.proc.files import numbers_in
from gputui.collect.proc.launch import Launch, Owner, is_reaper
from gputui.collect.proc.stat import Stat, read_running, read_stat
from gputui.collect.proc.workers import NO_WORKERS, Workers
from gputui.model.requests import Identity

Fields = dict[str, Any]  # of a Process
_ONE_CORE = 2  # with its twin, where cores run two threads


class Subject(Struct, frozen=True):
    identity: Identity
    stat: Stat
    owner: Owner
    launch: Launch

    @property
    def team(self) -> Hashable:
        """What the processes that work together have in common."""
        return self.launch.job or self.launch.rank_group or self.identity


class Survey:
    def __init__(self) -> None:
        self._tree = ProcessTree()
        self._workers: dict[Identity, Workers] = {}

    @property
    def has_workers(self) -> bool:
        """Their rates are the only figures here that take time between two surveys."""
        return bool(self._workers)

    def take(self, subjects: list[Subject]) -> dict[Identity, Fields]:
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

    def _worker_fields(self, subject: Subject, family: Family, before: Workers | None) -> Fields:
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


def _cores_of(stat: Stat, family: Family) -> set[int]:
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


def _time_fields(launch: Launch) -> Fields:
    limit = slurm.known_time_limit(launch.job or "", launch.time_limit)
    if limit is None:
        return {"time_limit_seconds": None, "time_left_seconds": None}
    return {
        "time_limit_seconds": max(int(limit.end - limit.start), 0),
        "time_left_seconds": max(int(limit.end - time.time()), 0),
    }


def _add_limits(
    subjects: list[Subject], cores: dict[Identity, set[int]], fields: dict[Identity, Fields]
) -> None:
    team_cores: dict[Hashable, set[int]] = {}
    team_times: dict[Hashable, Fields] = {}
    cgroup_limits: dict[str, cgroups.Limits] = {}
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


def _add_orphans(subjects: list[Subject], fields: dict[Identity, Fields]) -> None:
    has_died: dict[Identity, bool] = {}
    for subject in subjects:
        launcher = subject.launch.launcher
        if launcher is None:
            continue
        identity = Identity(launcher.pid, launcher.start_ticks)
        if identity not in has_died:
            has_died[identity] = is_reaper(launcher) or read_running(*identity) is None
        fields[subject.identity]["orphan"] = has_died[identity]
