"""The rows of jobs that have ended, and how: by Slurm, by their recordings and by their logs."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from gputui.model.command import script_name
from gputui.model.ending import Ending, most_telling
from gputui.model.listed_job import ENDED, JobRow, ListedJob, instant, state_after
from gputui.recording.summary import Entry
from gputui.report.unrecorded import reports_of
from gputui.slurm.accounting import JobRecord
from gputui.sources.jobs.recordings import closed_runs
from gputui.sources.jobs.source import hosts_in


def with_ending(job: ListedJob, ending: Ending) -> ListedJob:
    reason = ending.phrase if ending.failed else "finished"
    return replace(job, state=state_after(ending), reason=reason, ending=ending)


def row_of_run(run: Entry, ending: Ending) -> JobRow:
    """Outside a scheduler, only `gputui run` knows how a job ended."""
    job = ListedJob(
        job=run.id,
        name=script_name(run.command or "") or run.id,
        user=next(iter(run.users), None),
        state=ENDED,
        start=run.start,
        end=run.end,
        hosts=tuple(sorted(run.hosts)),
        gpu_count=run.gpu_count,
        pids=tuple(sorted(run.pids)),
        command=run.command,
    )
    return JobRow(run.id, with_ending(job, ending))


def row_of_records(parts: list[JobRecord]) -> JobRow:
    """By Slurm's word alone. A heterogeneous job has several parts."""
    first = parts[0]
    hosts = [host for part in parts for host in hosts_in(part.nodes)]
    job = ListedJob(
        job=first.id.partition("+")[0],
        array=first.array_id,
        name=first.name,
        user=first.user,
        state=ENDED,
        submitted=instant(first.submitted),
        start=instant(first.start),
        end=instant(max(part.end or 0 for part in parts) or time.time()),
        time_limit_seconds=first.time_limit_seconds,
        hosts=tuple(dict.fromkeys(hosts)),
        gpu_count=sum(part.gpu_count or 0 for part in parts) or None,
    )
    if ending := most_telling(part.ending for part in parts if part.ending):
        job = with_ending(job, ending)
    return JobRow(job.job, job, is_provisional=True)


def explained(job: ListedJob, parts: list[JobRecord], recordings: Iterable[Path]) -> ListedJob:
    """With the cause that its recording, or else its log, gives. It blocks."""
    (report,) = reports_of(parts, accounting_error=None)
    job = replace(job, progress=report.progress)
    ending = report.ending
    recorded = most_telling(run.ending for run in closed_runs(recordings) if run.ending)
    is_slurms_doing = job.ending is not None and job.ending.cause is not None
    if recorded and recorded.failed and not is_slurms_doing:
        ending = recorded  # even if its batch script went on, and ended with status 0
    return with_ending(job, ending) if ending else job
