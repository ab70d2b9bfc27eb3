"""Decides when the costlier figures are read, each kind on a thread of its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import filterfalse

from gputui.collect.logs.watch import LogWatch, Round
from gputui.collect.proc import jobs, slurm
from gputui.collect.proc.periodic import Periodic
from gputui.collect.proc.survey import Fields, Subject, Survey
from gputui.collect.proc.workers import NO_WORKERS
from gputui.model.requests import Identity

_SURVEY_SECONDS = 2
_RATE_SECONDS = 0.1  # at least, between the first two surveys, however late the first one ran
_LOG_SECONDS = 5
_SLURM_SECONDS = 10
_JOBS_AT_ONCE = 4
# A snapshot in a script's loop takes two ticks, and must not keep the controller busy.
_TICKS_BEFORE_SLURM = 2


def _ask_slurm(numbers: list[str]) -> list[slurm.Reply]:
    return list(map(slurm.ask, numbers))


def _unknown(names: list[str], subjects: list[Subject]) -> dict[Identity, Fields]:
    return {subject.identity: dict.fromkeys(names) for subject in subjects}


class Surroundings:
    def __init__(self) -> None:
        self._surveyor = Survey()
        self._survey = Periodic(self._surveyor.take, _SURVEY_SECONDS)
        self._logs = Periodic(LogWatch().look, _LOG_SECONDS)
        self._slurm = Periodic(_ask_slurm, _SLURM_SECONDS)
        self._own_job = jobs.own_job()
        self._ticks = 0

    def tick(
        self, list_subjects: Callable[[], list[Subject]], wait_seconds: float
    ) -> list[dict[Identity, Fields]]:
        """Whatever has been read since the last tick. The first waits for nothing, as the first frame needs it."""
        self._ticks += 1
        if self._ticks == 2:
            self._survey.wait(wait_seconds)
            self._logs.wait(wait_seconds / 4)
            if self._surveyor.has_workers:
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
        return news + list(filter(None, [self._survey.take(), self._logs.take()]))

    def _start(self, subjects: list[Subject], wait_seconds: float) -> None:
        slurm_jobs = self._slurm_jobs(subjects)
        stale = sorted(filterfalse(slurm.is_fresh, slurm_jobs))
        if stale and self._slurm.is_due:
            self._slurm.start(stale[:_JOBS_AT_ONCE])
        if subjects and self._survey.is_due:
            self._survey.start(subjects)
            if self._ticks > 1:
                self._survey.wait(wait_seconds)
        if self._logs.is_due and self._ticks != 2:
            self._logs.start(Round(subjects, slurm_jobs))

    def _slurm_jobs(self, subjects: list[Subject]) -> set[str]:
        """Inside a job only that one, or each of an array's recorders would ask about all the others."""
        numbers = set()
        if self._ticks > _TICKS_BEFORE_SLURM:
            for subject in subjects:
                job = subject.launch.slurm_job
                if job and subject.owner.uid == os.getuid() and self._own_job in (None, job):
                    numbers.add(job)
        return numbers
