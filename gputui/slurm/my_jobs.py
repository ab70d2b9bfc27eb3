"""The user's GPU jobs that the controller knows, from one call of squeue."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from gputui.slurm import accounting, squeue
from gputui.slurm.accounting import JobRecord, Row
from gputui.slurm.commands import TIMEOUT_SECONDS, SlurmUnreachable
from gputui.slurm.facts import shares_of
from gputui.slurm.squeue import SlurmJob

_REQUESTS = ("AllocTRES", "GresPerJob", "GresPerNode", "GresPerTask", "GresPerSocket")
_FIELDS_OF_A_JOB = (
    *("JobID", "JobIDRaw", "State", "UID", "User", "Start", "Elapsed", "TimeLeft", "NodeList"),
    *("Reason", "Dependency", "JobName"),
)
_MOST_ASKED_ABOUT = 10  # at one look


class QueuedJob(NamedTuple):
    """One that waits or runs. The elements of an array that wait together are one."""

    job: SlurmJob
    job_count: int
    gpu_count: int | None  # of each; None where the request does not say
    submitted: float | None
    time_limit_seconds: int | None


class MyJobs:
    def __init__(self) -> None:
        self.queued: list[QueuedJob] = []
        self.ended: list[JobRecord] = []  # in the last few minutes
        self.asked_at = 0.0
        self._has_gpus: dict[str, bool] = {}  # by number, for jobs that have whole nodes

    @property
    def running(self) -> list[SlurmJob]:
        return [each.job for each in self.queued if each.job.is_running]

    def look(self, timeout: float = TIMEOUT_SECONDS) -> None:
        rows = accounting.queued_rows([f"--user={os.getuid()}"], timeout)
        parts = defaultdict(list)  # a heterogeneous job has several
        for row in rows:
            parts[row["JobID"].partition("+")[0]].append(row)
        self._ask_about_whole_nodes(list(parts.values()))
        queued, ended = [], []
        for of_job in filter(self._is_gpu_job, parts.values()):
            if unended := [row for row in of_job if row["State"] not in squeue.FINAL_STATES]:
                queued.append(_queued(unended))
            else:
                ended += of_job
        self.queued, self.ended = queued, accounting.records_of(ended, [])
        self.asked_at = time.time()

    def _is_gpu_job(self, rows: list[Row]) -> bool:
        if _names_gpus(rows):
            return True
        # Until it has run, one that wants whole nodes may well be after their GPUs.
        return self._has_gpus.get(rows[0]["JobIDRaw"], any(map(_wants_whole_nodes, rows)))

    def _ask_about_whole_nodes(self, jobs: list[list[Row]]) -> None:
        """--exclusive gives a node's GPUs without naming them, which only scontrol reveals."""
        doubtful = []
        for rows in jobs:
            first = rows[0]
            is_known = _names_gpus(rows) or first["JobIDRaw"] in self._has_gpus
            if first["State"] == "RUNNING" and _wants_whole_nodes(first) and not is_known:
                doubtful.append(rows)
        with suppress(SlurmUnreachable):
            for rows in doubtful[:_MOST_ASKED_ABOUT]:
                self._has_gpus[rows[0]["JobIDRaw"]] = bool(shares_of(_queued(rows).job))


def _names_gpus(rows: list[Row]) -> bool:
    return any(re.search("gpu|shard|mps", row[name]) for row in rows for name in _REQUESTS)


def _wants_whole_nodes(row: Row) -> bool:
    return row["OverSubscribe"] == "NO"


def _queued(rows: list[Row]) -> QueuedJob:
    parts = [squeue.job_from([row[name] for name in _FIELDS_OF_A_JOB]) for row in rows]
    (job,) = squeue.joined(parts)
    records = accounting.records_of([{**row, "JobID": row["JobIDRaw"]} for row in rows], [])
    return QueuedJob(
        job=job,
        job_count=len(accounting.elements(job.id)),
        gpu_count=sum(record.gpu_count or 0 for record in records) or None,
        submitted=records[0].submitted,
        time_limit_seconds=records[0].time_limit_seconds,
    )
