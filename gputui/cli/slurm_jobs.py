"""Finds the Slurm job to watch, or says why it cannot be watched."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from gputui.collect import jobs
from gputui.collect.node import host_name
from gputui.errors import Failure, NoGpu
from gputui.model import Snapshot
from gputui.query import Query
from gputui.recording import catalog
from gputui.recording.format import default_folder
from gputui.sources import routes, slurm
from gputui.sources.hostlist import expand
from gputui.sources.local import Local
from gputui.sources.remote import Remote
from gputui.sources.source import Source
from gputui.sources.stream import Stream
from gputui.text import listed

_BRIEF_SECONDS = 3.0  # for a scheduler whose answer we can do without


def _seen_from_here() -> Snapshot | None:
    with suppress(Failure):
        return next(Stream(Local(None), lambda _: None).read(start_limit=_BRIEF_SECONDS), None)
    return None


def _is_this_node(node: str) -> bool:
    return node.partition(".")[0] in (host_name(), os.environ.get("SLURMD_NODENAME"))


def _runs_on_this_node(job: slurm.Job) -> bool:
    return any(map(_is_this_node, expand(job.nodes)))


def _report_hint(job_id: str) -> str:
    with suppress(Failure):
        parts = catalog.open_parts(default_folder(), lambda _: None)
        if catalog.entries(parts, catalog.Selection(Query(jobs=(job_id,)))):
            return f" It was recorded: see `gputui report --job {job_id}`."
    return ""


def _why_not(job_id: str, found: Sequence[slurm.Job]) -> Failure:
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


def _pick(candidates: Sequence[slurm.Job], options: Namespace) -> slurm.Job:
    if len(candidates) == 1:
        return candidates[0]
    if not getattr(options, "live", False):
        raise Failure(f"several jobs are running: {listed(job.id for job in candidates)}. Choose one with --job.")
    from gputui.cli.live import pick

    return candidates[pick([f"{job.describe()}  on {job.nodes}" for job in candidates], options)]


def _remote(job: slurm.Job, shares: dict[str, slurm.Share], options: Namespace) -> tuple[Source, str]:
    if not shares:
        raise Failure(f"job {job.id} has no GPUs.")
    interval, command = options.interval, options.remote_command
    targets = [routes.job_target(node, job.number, share, interval, command) for node, share in shares.items()]
    return Remote(targets, interval, job), job.number


def named_job(job_id: str, options: Namespace) -> tuple[Source, str] | None:
    """The job's source and number; or None if it is all visible from here, and a plain filter will do."""
    here = _seen_from_here()
    runs_here = here is not None and any(process.in_job(job_id) for process in here.processes)
    try:
        found = slurm.find(job_id, _BRIEF_SECONDS if runs_here else slurm.TIMEOUT_SECONDS)
    except slurm.Unreachable:
        if here:
            return None
        raise
    mine = [job for job in found if job.is_running and os.getuid() in (0, int(job.uid))]
    if not mine:
        if runs_here and (not found or any(job.is_running and _runs_on_this_node(job) for job in found)):
            return None
        raise _why_not(job_id, found)
    job = _pick(mine, options)
    shares = slurm.shares(job)
    if here and len(shares) == 1 and _is_this_node(next(iter(shares))):
        confined_elsewhere = jobs.own_job() not in (None, job.number) and not runs_here
        if not confined_elsewhere and job.id == job.number and len(here.gpus) >= next(iter(shares.values())).gpus:
            return None
    return _remote(job, shares, options)


def own_job(no_gpu: NoGpu, options: Namespace) -> tuple[Source, str]:
    try:
        candidates = slurm.my_gpu_jobs()
    except slurm.Unreachable:
        raise no_gpu from None
    if not candidates:
        raise NoGpu(f"you have no running GPU job, and {no_gpu}")
    job = _pick(candidates, options)
    return _remote(job, slurm.shares(job), options)


def other_jobs_notice(current: str) -> str:
    with suppress(Failure):
        others = [
            job for job in slurm.my_running_jobs(_BRIEF_SECONDS) if job.number != current and _runs_on_this_node(job)
        ]
        if others:
            ids = listed(job.id for job in others)
            return (
                f"This login is in job {current}. You have other jobs here ({ids}): see `gputui --job {others[0].id}`."
            )
    return ""
