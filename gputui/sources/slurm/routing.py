"""Finds the Slurm job to watch and the way to it, or says why it cannot be watched."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gputui.base.errors import Failure, SeveralJobs
from gputui.base.hostlist import expand
from gputui.base.text import listed, without_domain
from gputui.collect.node import host_name
from gputui.collect.proc import jobs
from gputui.model.snapshot import Snapshot
from gputui.slurm import squeue
from gputui.slurm.commands import BRIEF_SECONDS, TIMEOUT_SECONDS, SlurmUnreachable
from gputui.slurm.facts import NodeShare, shares_of
from gputui.slurm.follower import JobFollower
from gputui.slurm.squeue import SlurmJob
from gputui.sources.local import Local
from gputui.sources.remote.link import usable_gpu_count
from gputui.sources.remote.routes import AgentCommand
from gputui.sources.slurm.allocation import Allocation, LocalWithJob
from gputui.sources.slurm.remote_job import RemoteJob
from gputui.sources.source import Source
from gputui.sources.stream import Stream


class WatchSettings(NamedTuple):
    """How to watch a job."""

    agent_command: AgentCommand  # on other nodes
    interval: float | None  # on this node, as is the next
    warm_up: float
    waits: bool  # for a job that does not run yet


class JobSource(NamedTuple):
    source: Source
    number: str  # or the id of an array's element that has no number yet


def named_job(job_id: str, settings: WatchSettings) -> JobSource | None:
    """None if it cannot be entered but may be visible from here, so that a plain filter will do."""
    here = seen_from_here()
    runs_here = here is not None and any(process.in_job(job_id) for process in here.processes)
    try:
        found = squeue.find(job_id, BRIEF_SECONDS if runs_here else TIMEOUT_SECONDS)
    except SlurmUnreachable:
        if here:
            return None
        raise
    mine = list(filter(_can_enter, found))
    awaited = [job for job in found if _is_mine(job) and _has_a_future(job)]
    if not mine and awaited and settings.waits:
        job = _the_one(awaited, "waiting")
        number = job.id if "_" in job.id else job.number
        return JobSource(RemoteJob(job, {}, settings.agent_command), number)
    if not mine:
        if runs_here and (not found or any(map(_runs_on_this_node, found))):
            return None
        raise _why_not(job_id, found)
    job = _the_one(mine, "running")
    shares = shares_of(job)
    confined_elsewhere = jobs.own_job() not in (None, job.number) and not runs_here
    if here and not confined_elsewhere and _is_all_visible(job, shares, here):
        return _local(job, shares, settings)
    return _remote(job, shares, settings)


def only_running_job(running: Sequence[SlurmJob], settings: WatchSettings) -> JobSource:
    job = _the_one(running, "running")
    return _remote(job, shares_of(job), settings)


def other_jobs_notice(current: str) -> str:
    others = []
    with suppress(Failure):
        for job in squeue.my_running_jobs(BRIEF_SECONDS):
            if current not in job.numbers and _runs_on_this_node(job):
                others.append(job.id)
    if not others:
        return ""
    hint = f"You have other jobs here ({listed(others)}): see `gputui --job {others[0]}`."
    return f"This login is in job {current}. {hint}"


def seen_from_here() -> Snapshot | None:
    with suppress(Failure):
        return next(Stream(Local(None), lambda _: None).read(start_limit=BRIEF_SECONDS), None)
    return None


def _is_mine(job: SlurmJob) -> bool:
    return os.getuid() in (0, int(job.uid))


def _can_enter(job: SlurmJob) -> bool:
    return job.is_running and _is_mine(job)


def _has_a_future(job: SlurmJob) -> bool:
    return not job.has_ended and job.state != "COMPLETING"


def _is_this_node(node: str) -> bool:
    return without_domain(node) in (host_name(), os.environ.get("SLURMD_NODENAME"))


def _runs_on_this_node(job: SlurmJob) -> bool:
    return job.is_running and any(map(_is_this_node, expand(job.nodes)))


def _is_all_visible(job: SlurmJob, shares: dict[str, NodeShare], here: Snapshot) -> bool:
    if len(shares) != 1 or job.numbers != [job.id]:
        return False
    ((node, share),) = shares.items()
    return _is_this_node(node) and usable_gpu_count(here) >= share.gpu_count


def _the_one(jobs: Sequence[SlurmJob], doing: str) -> SlurmJob:
    if len(jobs) == 1 and "[" not in jobs[0].id:
        return jobs[0]
    by_number = sorted(jobs, key=lambda job: int(job.number))  # squeue goes by priority
    ids = listed(job.id for job in by_number)
    advice = "Choose one with --job, or see them all with `gputui jobs`."
    raise SeveralJobs(f"several jobs are {doing}: {ids}. {advice}")


def _local(job: SlurmJob, shares: dict[str, NodeShare], settings: WatchSettings) -> JobSource:
    (share,) = shares.values()
    follower = JobFollower(job, shares)
    follower.start()
    allocation = Allocation(job.numbers, share.indices)
    source = LocalWithJob(settings.interval, settings.warm_up, allocation, follower.describe)
    return JobSource(source, job.number)


def _remote(job: SlurmJob, shares: dict[str, NodeShare], settings: WatchSettings) -> JobSource:
    if not shares:
        raise Failure(f"job {job.id} has no GPUs.")
    return JobSource(RemoteJob(job, shares, settings.agent_command), job.number)


def _why_not(job_id: str, found: Sequence[SlurmJob]) -> Failure:
    """And what to do instead."""
    name = f"job {job_id}"
    report = f"`gputui report --job {job_id}` tells how it went"
    if not found:
        return Failure(f"{name} is not in Slurm's queue. If it has finished, {report}.")
    job = min(found, key=lambda element: element.has_ended)  # of an array, one that has a future
    state = job.state.lower()
    if _has_a_future(job) and not _is_mine(job):
        rule = "Slurm lets you enter only your own."
        return Failure(f"{name} belongs to another user, {job.user}. {rule}")
    if not _has_a_future(job):
        return Failure(f"{name} has finished ({state}). {report}.")
    return Failure(f"{job.why_not_running()} The live view, --follow and `record` wait for it.")
