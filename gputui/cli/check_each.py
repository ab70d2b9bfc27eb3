"""`gputui check -u` on a login node: each of your jobs gets a check of its own, new ones too."""

from __future__ import annotations

import math
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from gputui.check import Check
from gputui.model.snapshot import Snapshot
from gputui.output.console import ProgressBar
from gputui.slurm.commands import SlurmUnreachable
from gputui.slurm.my_jobs import MyJobs
from gputui.sources.jobs.slurm import ListSettings, SlurmJobs
from gputui.sources.jobs.watched import WatchedJob

_POLL_SECONDS = 0.1


class EachJobChecked:
    def __init__(
        self, my_jobs: MyJobs, settings: ListSettings, new_check: Callable[[WatchedJob], Check]
    ) -> None:
        self.checks: dict[WatchedJob, Check] = {}
        self._jobs = SlurmJobs(my_jobs, settings._replace(on_sample=self._take))
        self._my_jobs = my_jobs
        self._turn_seconds = settings.turn_seconds
        self._new_check = new_check
        self._silent: dict[WatchedJob, dict[str, Snapshot]] = defaultdict(dict)  # by host
        self._first_sample_at = math.inf
        self._is_over = False

    def watch(self, seconds: float, progress: ProgressBar) -> None:
        """For longer, if the jobs that run now have to take turns. They stay connected afterwards."""
        signal.signal(signal.SIGINT, lambda *_: setattr(self, "_is_over", True))
        first_jobs = list(self._jobs.watched.values())
        began = time.monotonic()
        self._jobs.start(lambda _: None, lambda: None)
        while not self._is_over:
            time.sleep(_POLL_SECONDS)
            if self._jobs.failure:
                raise self._jobs.failure
            done = sum(self._has_had_its_turn(job, seconds) for job in first_jobs)
            start = self._first_sample_at if first_jobs and self.checks else began
            share = (time.monotonic() - start) / seconds
            have_all_ended = not self._my_jobs.queued
            is_due = share >= 1 and done == len(first_jobs)
            is_profiling = any(check.awaits_a_profile for check in list(self.checks.values()))
            self._is_over |= have_all_ended or (is_due and not is_profiling)
            progress(share if share < 1 else done / max(len(first_jobs), 1))
        self._add_silences()

    def close(self) -> None:
        self._jobs.stop()

    def _has_had_its_turn(self, job: WatchedJob, seconds: float) -> bool:
        if self._jobs.watched.get(job.job.id) is not job or (job.is_seen and job.is_leaving):
            return True
        return job.is_seen and time.monotonic() - job.turn_began >= min(self._turn_seconds, seconds)

    def _take(self, job: WatchedJob, snapshot: Snapshot) -> None:
        if self._is_over:
            return
        if job not in self.checks:
            self._first_sample_at = min(self._first_sample_at, time.monotonic())
            self.checks[job] = self._new_check(job)
        if snapshot.error:
            self._silent[job][snapshot.host] = snapshot
        else:
            self._silent[job].pop(snapshot.host, None)
            self.checks[job].add(snapshot)

    def _add_silences(self) -> None:
        """It is no fault that a job is silent if it has ended, which only squeue can say."""
        if any(self._silent.values()):
            with suppress(SlurmUnreachable):
                self._my_jobs.look()
        running = {job.number for job in self._my_jobs.running}
        for job, check in list(self.checks.items()):
            with job.lock:  # which waits for a sample that is just being added
                if job.job.number in running:
                    for snapshot in self._silent[job].values():
                        check.add(snapshot)
                elif not check.latest:
                    del self.checks[job]
