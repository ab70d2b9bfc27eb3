"""Keeps up with a job's state. Only squeue can say that it has ended: srun says so too easily."""

from __future__ import annotations

import math
import threading
import time
from typing import NamedTuple

from gputui.slurm import squeue
from gputui.slurm.commands import SlurmUnreachable
from gputui.slurm.facts import NodeShare, shares_of
from gputui.slurm.squeue import SlurmJob

ENDED = "ENDED"
ENDING = "ENDING"
REQUEUED = "REQUEUED"
_STARTING = "STARTING"
_SHORTEST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0
_BETWEEN_HINTS_SECONDS = 30.0
# A COMPLETING job may yet be requeued, but a sick node can keep it in that state for hours.
_LONGEST_ENDING_SECONDS = 30.0


class JobStatus(NamedTuple):
    state: str  # Slurm's own, or one of those above
    job: SlurmJob  # as it last ran
    # The same object for as long as it runs in the same place. Empty until it has been seen to run.
    shares: dict[str, NodeShare]

    @property
    def is_running(self) -> bool:
        return self.state == "RUNNING"

    def describe(self) -> str:
        if self.is_running:
            return self.job.describe()
        return f"{self.job.heading}  {self.state}"


class JobFollower:
    """Asks once a minute, and more often for a little while after a hint or a change."""

    def __init__(self, job: SlurmJob, shares: dict[str, NodeShare]) -> None:
        state = _STARTING if job.is_running and not shares else job.state
        self.status = JobStatus(state, job, shares)
        self._hint = threading.Event()
        self._hinted_at = -math.inf
        self._is_stopped = False
        self._changed_at = time.monotonic()

    def start(self) -> None:
        threading.Thread(target=self._follow, name="squeue", daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True

    def describe(self) -> str:
        return self.status.describe()

    def hint(self) -> bool:
        """Says that the job may have ended. False if it comes too soon after the last hint."""
        if time.monotonic() - self._hinted_at < _BETWEEN_HINTS_SECONDS:
            return False
        self._hinted_at = time.monotonic()
        self._hint.set()
        return True

    def look(self) -> bool:
        """True if the state has changed. A scheduler that does not answer changes nothing."""
        before = self.status
        try:
            self.status = self._next_status(before)
        except SlurmUnreachable:
            return False
        if self.status.state == before.state:
            return False
        self._changed_at = time.monotonic()
        return True

    def _follow(self) -> None:
        pause = _LONGEST_PAUSE_SECONDS if self.status.is_running else _SHORTEST_PAUSE_SECONDS
        while self.status.state != ENDED:
            was_hinted = self._hint.wait(pause)
            self._hint.clear()
            if self._is_stopped:
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if self.look() or was_hinted:
                pause = _SHORTEST_PAUSE_SECONDS

    def _next_status(self, status: JobStatus) -> JobStatus:
        job = self._find(status.job)
        if job is None or job.has_ended:
            return status._replace(state=ENDED)
        if not status.shares:
            return JobStatus(job.state, job, shares_of(job) if job.is_running else status.shares)
        is_same_run = job.start == status.job.start
        if job.is_running and status.is_running and is_same_run and job.nodes == status.job.nodes:
            return status._replace(job=job)
        if job.is_running:
            return self._in_new_place(job) or status
        if job.state == "COMPLETING" and is_same_run:
            return status._replace(state=self._while_completing(status))
        if job.state in ("PENDING", "COMPLETING"):
            return status._replace(state=REQUEUED)
        return status._replace(state=job.state)

    def _in_new_place(self, job: SlurmJob) -> JobStatus | None:
        shares = shares_of(job)
        if not shares:  # it has stopped again meanwhile
            return None
        return JobStatus(job.state, job, shares)

    def _while_completing(self, status: JobStatus) -> str:
        if status.state == ENDING and time.monotonic() - self._changed_at > _LONGEST_ENDING_SECONDS:
            return ENDED
        return ENDING

    def _find(self, job: SlurmJob) -> SlurmJob | None:
        for found in squeue.find(job.id):
            # An element of an array gets a number of its own when it starts.
            if found.number == job.number or found.id == job.id:
                return found
        return None
