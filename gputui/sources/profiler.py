"""Profiles the user's own jobs, unasked, while they have a finding that a profile can explain.

A profile is an observation: it rides on the next snapshot, to wherever snapshots go.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable
from functools import partial
from queue import SimpleQueue

from msgspec.structs import replace

from gputui.findings.blame import PROFILED_KINDS
from gputui.history.host import HostHistory
from gputui.history.job import JobHistory
from gputui.model.columns import Row
from gputui.model.finding import Finding
from gputui.model.job import Role
from gputui.model.profile import Profile, Shares, difference
from gputui.model.query import Query
from gputui.model.requests import TakeProfiles
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.sources.source import Source
from gputui.sources.stacks import Gathering, Replies

_SECONDS = 5
_CORE_SHARE = 0.008  # of each host, over time
# A new trouble may take this much of that time in advance, so that a hang never waits for long.
_CREDIT_SECONDS = 900
_LONGEST_PAUSE_SECONDS = 3600
_SAME_ANSWER_DIFFERENCE = 0.25
_LONGEST_DELAY_SECONDS = 20  # of a warning, for the profile that it is about to get


class _Schedule:
    """Of one job on one host."""

    def __init__(self) -> None:
        self.asked_at = -math.inf
        self.pause_seconds = 0.0
        self.is_waiting = False  # for an answer
        self.explains: set[str] = set()  # the findings, by id, that wait for their first profile
        self.answer: dict[int, Shares] = {}  # by PID

    def take(self, profiles: list[Profile], patience: float) -> None:
        before, self.answer = self.answer, {each.pid: each.shares for each in profiles}
        changes = (difference(before.get(each.pid, ()), each.shares) for each in profiles)
        is_the_same = max(changes, default=0) < _SAME_ANSWER_DIFFERENCE
        doubled = min(2 * self.pause_seconds, _LONGEST_PAUSE_SECONDS)
        self.pause_seconds = max(doubled if is_the_same else 0, patience)
        self.is_waiting = False


class _Host:
    def __init__(self) -> None:
        self.now = 0.0
        self.schedules: dict[Hashable, _Schedule] = {}  # by the job's identity
        self.paid_until = 0.0  # when the profiles so far will have cost no more than their share
        self.arrived: SimpleQueue[tuple[_Schedule, Replies]] = SimpleQueue()


class Profiler:
    """Pass each live snapshot through `attach` before the pipeline takes it, and then call `consider`."""

    def __init__(self, source: Source, query: Query, patience: float) -> None:
        self._source = source
        self._query = query
        self._patience = patience
        self._hosts: dict[str, _Host] = defaultdict(_Host)

    def attach(self, snapshot: Snapshot) -> Snapshot:
        host = self._hosts[snapshot.host]
        host.now = snapshot.time
        carried: list[Profile] = []
        while not host.arrived.empty():
            schedule, replies = host.arrived.get()
            profiles = [each for _, _, answer in replies for each in answer.profiles]
            schedule.take(profiles, self._patience)
            cost = sum(answer.cpu_seconds for _, _, answer in replies)
            host.paid_until = max(host.paid_until, schedule.asked_at) + cost / _CORE_SHARE
            age = round(max(snapshot.time - schedule.asked_at, 0), 3)
            carried += [replace(each, age_seconds=age) for each in profiles]
        return replace(snapshot, profiles=tuple(carried)) if carried else snapshot

    def consider(self, pipeline: Pipeline, host_name: str) -> None:
        snapshot = pipeline.latest[host_name]
        if not snapshot.findings:
            return
        host = self._hosts[snapshot.host]
        history = pipeline.history.hosts[host_name]
        jobs = pipeline.history.jobs.on(history)
        host.schedules = {
            job.identity: host.schedules.get(job.identity) or _Schedule() for job in jobs
        }
        for job in jobs:
            findings = [each for each in pipeline.log.of_job(job) if each.kind in PROFILED_KINDS]
            if findings and job.role is not Role.SERVER:
                self._consider_job(job, findings, history)

    def _consider_job(self, job: JobHistory, findings: list[Finding], history: HostHistory) -> None:
        snapshot = history.snapshot
        host = self._hosts[snapshot.host]
        schedule = host.schedules[job.identity]
        began_at = max(job.standstill_start, *(finding.since for finding in findings))
        is_new = schedule.asked_at < began_at
        due_at = max(host.paid_until, schedule.asked_at + schedule.pause_seconds)
        if is_new:
            due_at = host.paid_until - _CREDIT_SECONDS
        if schedule.is_waiting or snapshot.time < due_at or not _shows_now(job, findings):
            return
        rows = self._own_rows(job.processes_on(history), snapshot)
        if not rows:
            return
        schedule.asked_at, schedule.is_waiting = snapshot.time, True
        schedule.explains = {finding.id for finding in findings if is_new}
        if is_new:
            schedule.pause_seconds = 0
        request = partial(TakeProfiles, seconds=math.ceil(min(_SECONDS, self._patience / 2)))
        gathering = Gathering(self._source, request, lambda got: host.arrived.put((schedule, got)))
        gathering.ask_about(rows)

    def _own_rows(self, pids: Container[int], snapshot: Snapshot) -> list[Row]:
        """Not even root samples other users' jobs unasked."""
        shown = self._query.narrow(snapshot).processes
        own = [each for each in shown if each.pid in pids and snapshot.is_mine(each)]
        return [Row(snapshot.host, process, True) for process in own]

    def awaited(self) -> set[str]:
        """The ids of the findings whose first profile is about to come."""
        ids = set()
        for host in list(self._hosts.values()):  # it may be asked on another thread
            for schedule in host.schedules.values():
                if schedule.is_waiting and host.now - schedule.asked_at < _LONGEST_DELAY_SECONDS:
                    ids |= schedule.explains
        return ids

    def ready(self, findings: Iterable[Finding]) -> list[Finding]:
        """Those to announce now. The others can name the line in a moment."""
        awaited = self.awaited()
        return [finding for finding in findings if finding.id not in awaited]


def _shows_now(job: JobHistory, findings: list[Finding]) -> bool:
    """Between two waits of its ranks, a profile would show nothing of them."""
    current = job.timeline.current
    is_waiting = current is not None and current.waited_seconds + current.spun_seconds > 0
    return is_waiting or any(finding.kind != "waiting" for finding in findings)
