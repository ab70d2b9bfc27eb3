"""Finds the Slurm job to watch, or says why it cannot be watched."""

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
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.recording import catalog
from gputui.recording.format import default_folder
from gputui.sources.local import Local
from gputui.sources.remote import routes
from gputui.sources.remote.source import Remote
from gputui.sources.slurm import scheduler
from gputui.sources.source import Source
from gputui.sources.stream import Stream

_BRIEF_SECONDS = 3.0  # for a scheduler whose answer we can do without


class Reach(NamedTuple):
    """How to reach a job."""

    interval: float
    remote_command: str | None
    choose: Callable[[Sequence[str]], int] | None  # asks the user which of several jobs, if it can


def _seen_from_here() -> Snapshot | None:
    with suppress(Failure):
        return next(Stream(Local(None), lambda _: None).read(start_limit=_BRIEF_SECONDS), None)
    return None


def _is_this_node(node: str) -> bool:
    return node.partition(".")[0] in (host_name(), os.environ.get("SLURMD_NODENAME"))


def _runs_on_this_node(job: scheduler.Job) -> bool:
    return any(map(_is_this_node, expand(job.nodes)))


def _report_hint(job_id: str) -> str:
    with suppress(Failure):
        parts = catalog.open_parts(default_folder(), lambda _: None)
        if catalog.entries(parts, catalog.Selection(Query(jobs=(job_id,)))):
            return f" It was recorded: see `gputui report --job {job_id}`."
    return ""


def _why_not(job_id: str, found: Sequence[scheduler.Job]) -> Failure:
    if not found:
        hint = _report_hint(job_id)
        return Failure(
            f"job {job_id} has finished.{hint}"
            if hint
            else f"job {job_id} is unknown to Slurm. `squeue --me` lists yours."
        )
    job = next((job for job in found if job.state == "PENDING"), found[0])
    if job.is_running:
        return Failure(f"job {job_id} belongs to another user, {job.user}. Slurm lets you enter only your own.")
    if job.state in ("PENDING", "CONFIGURING", "SUSPENDED", "REQUEUED"):
        return Failure(f"job {job_id} is {job.state.lower()}. Try again when it is running.")
    return Failure(f"job {job_id} has finished ({job.state.lower()}).{_report_hint(job_id)}")


def _pick(candidates: Sequence[scheduler.Job], reach: Reach) -> scheduler.Job:
    if len(candidates) == 1:
        return candidates[0]
    if reach.choose is None:
        raise Failure(f"several jobs are running: {listed(job.id for job in candidates)}. Choose one with --job.")
    return candidates[reach.choose([f"{job.describe()}  on {job.nodes}" for job in candidates])]


def _remote(job: scheduler.Job, shares: dict[str, scheduler.Share], reach: Reach) -> tuple[Source, str]:
    if not shares:
        raise Failure(f"job {job.id} has no GPUs.")
    interval, command = reach.interval, reach.remote_command
    targets = [routes.job_target(node, job.number, share, interval, command) for node, share in shares.items()]
    return Remote(targets, interval, job), job.number


def named_job(job_id: str, reach: Reach) -> tuple[Source, str] | None:
    """The job's source and number; or None if it is all visible from here, and a plain filter will do."""
    here = _seen_from_here()
    runs_here = here is not None and any(process.in_job(job_id) for process in here.processes)
    try:
        found = scheduler.find(job_id, _BRIEF_SECONDS if runs_here else scheduler.TIMEOUT_SECONDS)
    except scheduler.Unreachable:
        if here:
            return None
        raise
    mine = [job for job in found if job.is_running and os.getuid() in (0, int(job.uid))]
    if not mine:
        if runs_here and (not found or any(job.is_running and _runs_on_this_node(job) for job in found)):
            return None
        raise _why_not(job_id, found)
    job = _pick(mine, reach)
    shares = scheduler.shares(job)
    if here and len(shares) == 1 and _is_this_node(next(iter(shares))):
        confined_elsewhere = jobs.own_job() not in (None, job.number) and not runs_here
        if not confined_elsewhere and job.id == job.number and len(here.gpus) >= next(iter(shares.values())).gpus:
            return None
    return _remote(job, shares, reach)


def own_job(no_gpu: NoGpu, reach: Reach) -> tuple[Source, str]:
    try:
        candidates = scheduler.my_gpu_jobs()
    except scheduler.Unreachable:
        raise no_gpu from None
    if not candidates:
        raise NoGpu(f"you have no running GPU job, and {no_gpu}")
    job = _pick(candidates, reach)
    return _remote(job, scheduler.shares(job), reach)


def other_jobs_notice(current: str) -> str:
    with suppress(Failure):
        others = [
            job
            for job in scheduler.my_running_jobs(_BRIEF_SECONDS)
            if job.number != current and _runs_on_this_node(job)
        ]
        if others:
            ids = listed(job.id for job in others)
            return (
                f"This login is in job {current}. You have other jobs here ({ids}): see `gputui --job {others[0].id}`."
            )
    return ""
