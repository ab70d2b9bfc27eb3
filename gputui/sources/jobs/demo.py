"""The simulated node's jobs, among made-up ones that wait or have ended."""

from __future__ import annotations

import time

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model import ending as causes
from gputui.model.ending import Ending
from gputui.model.listed_job import ENDED, PENDING, RUNNING, JobRow, ListedJob
from gputui.model.progress import Progress
from gputui.model.query import Query
from gputui.slurm.reasons import why_pending
from gputui.sources.demo.source import Demo
from gputui.sources.jobs.endings import with_ending
from gputui.sources.jobs.hosts import HostJobs

_HOUR = 3600
_COLUMNS_OF_A_TURN = 12
_SWEEP = "8054150"
_OUT_OF_MEMORY = Ending(
    exit_status=1,
    cause=causes.GPU_MEMORY,
    error="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.50 GiB.",
)
_BUG = Ending(exit_status=1, error="KeyError: 'val_loss'")
_FINE = Ending(exit_status=0)


class DemoJobs(HostJobs):
    def __init__(self, interval: float, query: Query, patience: float) -> None:
        super().__init__(Demo(interval), replace(query, mine=True), patience)
        self._made_up = list(map(_row, _made_up(time.time())))

    @property
    def title(self) -> str:
        return "Your jobs"

    def refresh(self) -> None:
        super().refresh()
        self.rows = [row for row in self.rows if row.job.job]  # the notebook is no job of Slurm's

    def rows_without_gpus(self) -> list[JobRow]:
        wanted = self._query.jobs
        return [row for row in self._made_up if not wanted or any(map(row.job.is_named, wanted))]


def _row(job: ListedJob) -> JobRow:
    """A job that takes turns was last seen for a few minutes."""
    seen = [job.utilization_percent] * _COLUMNS_OF_A_TURN
    return JobRow(job.job, job, utilization=seen)


def _made_up(now: float) -> list[ListedJob]:
    def job(job_id: str, name: str, gpu_count: int, state: str) -> ListedJob:
        array = _SWEEP if "_" in job_id else None
        submitted = Instant(now - (5 if array else 1) * _HOUR)
        return ListedJob(
            job=job_id,
            array=array,
            name=name,
            user="demo",
            state=state,
            gpu_count=gpu_count,
            submitted=submitted,
        )

    def pending(job_id: str, name: str, gpus: int, reason: str, dependency: str = "") -> ListedJob:
        why = why_pending(reason, dependency)
        return replace(
            job(job_id, name, gpus, PENDING),
            reason=why.words,
            scheduler_reason=reason,
            is_stuck=why.is_stuck,
        )

    def ended(job_id: str, name: str, gpus: int, hours_ago: float, ending: Ending) -> ListedJob:
        end = Instant(now - hours_ago * _HOUR)
        start = Instant(end - 5400)
        times = {"start": start, "end": end} | ({} if "_" in job_id else {"submitted": start})
        return with_ending(replace(job(job_id, name, gpus, ENDED), **times), ending)

    def element(index: int, host: str) -> ListedJob:
        running = job(f"{_SWEEP}_{index}", "lr-sweep", 1, RUNNING)
        return replace(running, hosts=(host,), start=Instant(now - 1500), time_left_seconds=5700)

    jobs = [
        replace(pending("8054240", "pretrain", 16, "Priority"), expected_start=Instant(now + 9000)),
        pending("8054241", "evaluate", 1, "Dependency", "afterok:8054170(unfulfilled)"),
        replace(pending(f"{_SWEEP}_[10-13]", "lr-sweep", 1, "QOSMaxGRESPerUser"), count=4),
        pending("8054096", "export", 1, "DependencyNeverSatisfied", "afterok:8054095(failed)"),
        replace(
            element(8, "gpu07"),
            utilization_percent=76,
            gpu_memory_percent=41,
            progress=Progress(step=1400, total=5000, seconds_left=3800),
            age_seconds=250,
        ),
        replace(element(9, "gpu12"), error="gpu12: Access denied by pam_slurm_adopt"),
        ended("8054095", "big-batch", 4, 6, _OUT_OF_MEMORY),
        ended("8054061", "tokenize", 1, 14, _FINE),
        ended("8054044", "debug", 1, 20, Ending(cause=causes.CANCELLED)),
    ]
    for index in range(8):
        ending = _BUG if index == 5 else _FINE
        jobs.append(ended(f"{_SWEEP}_{index}", "lr-sweep", 1, 3 - index / 4, ending))
    return jobs
