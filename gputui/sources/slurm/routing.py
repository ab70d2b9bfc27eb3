"""Finds the Slurm job to watch and the way to it, or says why it cannot be watched."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gputui.base.errors import Failure, NoGpu
from gputui.base.hostlist import expand
from gputui.base.text import listed
from gputui.collect.node import host_name
from gputui.collect.proc import jobs
from gputui.collect.scheduler import BRIEF_SECONDS, TIMEOUT_SECONDS, Unreachable
from gputui.model.snapshot import Snapshot
from gputui.sources.local import Local
from gputui.sources.remote.routes import Launch
from gputui.sources.slurm import squeue
from gputui.sources.slurm.allocation import Allocation
from gputui.sources.slurm.follower import Follower
from gputui.sources.slurm.local import LocalWithJob
from gputui.sources.slurm.refusals import why_not
from gputui.sources.slurm.shares import Share, shares_of
from gputui.sources.slurm.source import RemoteJob
from gputui.sources.slurm.squeue import Job
from gputui.sources.source import Source
from gputui.sources.stream import Stream

_MOST_JOBS_ASKED_ABOUT = 10


class Reach(NamedTuple):
    """How to watch a job."""

    launch: Launch  # on other nodes
    interval: float | None  # on this node, as is the next
    warm_up: float
    choose: Callable[[Sequence[str]], int] | None  # asks the user which of several jobs, if it can


class Found(NamedTuple):
    source: Source
    number: str


def named_job(job_id: str, reach: Reach) -> Found | None:
    """None if it cannot be entered but may be visible from here, so that a plain filter will do."""
    here = _seen_from_here()
    runs_here = here is not None and any(process.in_job(job_id) for process in here.processes)
    try:
        found = squeue.find(job_id, BRIEF_SECONDS if runs_here else TIMEOUT_SECONDS)
    except Unreachable:
        if here:
            return None
        raise
    mine = list(filter(_can_enter, found))
    if not mine:
        if runs_here and (not found or any(map(_runs_on_this_node, found))):
            return None
        raise why_not(job_id, found)
    job = _pick(mine, reach)
    shares = shares_of(job)
    confined_elsewhere = jobs.own_job() not in (None, job.number) and not runs_here
    if here and not confined_elsewhere and _is_all_visible(job, shares, here):
        return _local(job, shares, reach)
    return _remote(job, shares, reach)


def own_job(no_gpu: NoGpu, reach: Reach) -> Found:
    try:
        candidates = _my_gpu_jobs()
    except Unreachable:
        raise no_gpu from None
    if not candidates:
        raise NoGpu(f"you have no running GPU job, and {no_gpu}")
    job = _pick(candidates, reach)
    return _remote(job, shares_of(job), reach)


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


def _seen_from_here() -> Snapshot | None:
    with suppress(Failure):
        return next(Stream(Local(None), lambda _: None).read(start_limit=BRIEF_SECONDS), None)
    return None


def _can_enter(job: Job) -> bool:
    return job.is_running and os.getuid() in (0, int(job.uid))


def _is_this_node(node: str) -> bool:
    return node.partition(".")[0] in (host_name(), os.environ.get("SLURMD_NODENAME"))


def _runs_on_this_node(job: Job) -> bool:
    return job.is_running and any(map(_is_this_node, expand(job.nodes)))


def _is_all_visible(job: Job, shares: dict[str, Share], here: Snapshot) -> bool:
    if len(shares) != 1 or job.numbers != [job.id]:
        return False
    ((node, share),) = shares.items()
    return _is_this_node(node) and len(here.gpus) >= share.gpu_count


def _my_gpu_jobs() -> list[Job]:
    running = squeue.my_running_jobs()
    if not running:
        return []
    numbers = squeue.my_numbers_that_name_gpus()
    if with_gpus := [job for job in running if numbers.intersection(job.numbers)]:
        return with_gpus
    # --exclusive gives a node's GPUs without naming them, which only asking about each job reveals.
    return list(filter(shares_of, running[:_MOST_JOBS_ASKED_ABOUT]))


def _pick(candidates: Sequence[Job], reach: Reach) -> Job:
    if len(candidates) == 1:
        return candidates[0]
    if reach.choose is None:
        ids = listed(job.id for job in candidates)
        raise Failure(f"several jobs are running: {ids}. Choose one with --job.")
    choices = [f"{job.describe()}  on {job.nodes}" for job in candidates]
    return candidates[reach.choose(choices)]


def _local(job: Job, shares: dict[str, Share], reach: Reach) -> Found:
    (share,) = shares.values()
    follower = Follower(job, shares)
    follower.start()
    allocation = Allocation(job.numbers, share.indices)
    source = LocalWithJob(reach.interval, reach.warm_up, allocation, follower.describe)
    return Found(source, job.number)


def _remote(job: Job, shares: dict[str, Share], reach: Reach) -> Found:
    if not shares:
        raise Failure(f"job {job.id} has no GPUs.")
    return Found(RemoteJob(job, shares, reach.launch), job.number)
