"""Slurm's flags for next time, from a job's limits and what it used of them."""

from __future__ import annotations

import math

from gputui.base.units import GIB
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.report.advice import Run
from gputui.report.figures import JobSummary
from gputui.report.story import Story

_TIME_STEP_SECONDS = 300


def request(run: Run) -> str | None:
    """Only for one job of Slurm's, whose limits are known. Nothing is cut on the strength of a broken run."""
    if len(run.stories) != 1:
        return None
    (story,) = run.stories
    job = story.summary
    has_limits = job.cores or job.memory_limit_bytes or job.time_limit_seconds
    if not job.job or not has_limits or job.scheduler not in ("slurm", None):
        return None
    has_failed = run.ending and run.ending.failed and run.ending.cause != causes.TIME_LIMIT
    is_whole = bool(run.used_gpus) and not (story.stoppage or story.doubt or has_failed)
    gpus = min(run.used_count, job.gpu_count) if is_whole else job.gpu_count
    flags = [f"--gpus={gpus}"]
    has_overrun = any(finding.kind == "overrun" for finding in story.findings)
    knows_its_time = is_whole and has_overrun
    if run.ending is None and story.seconds < thresholds.TELLING_SECONDS:
        is_whole = False
    if job.cores:
        flags.append(f"--cpus-per-task={_cores_per_task(story, is_whole)}")
    if job.memory_limit_bytes:
        flags.append(f"--mem={math.ceil(_memory_bytes(run, job, is_whole) / GIB)}G")
    if job.time_limit_seconds:
        flags.append(f"--time={_as_slurm_time(_seconds(run, job, is_whole or knows_its_time))}")
    return " ".join(flags)


def request_sentence(run: Run, flags: str) -> str:
    if "--cpus-per-task" not in flags:
        return f"Ask for {flags}"
    tasks = run.stories[0].tasks_per_node
    return f"With {'one task' if tasks == 1 else f'{tasks} tasks'} on each node, ask for {flags}"


def _cores_per_task(story: Story, is_whole: bool) -> int:
    job = story.summary
    cores = job.cores or 1
    cause = next((finding.cause for finding in story.findings if finding.cause), None)
    if cause == "cores":
        one_each = story.workers + story.tasks_per_node
        cores = max(one_each, cores * thresholds.RAN_OUT_FACTOR)
    elif is_whole and cause is None and job.cores_used_mean is not None:
        # A starved job will use its spare cores once it is mended.
        cores = min(cores, job.cores_used_mean * thresholds.HEADROOM + 1)
    return math.ceil(cores / story.tasks_per_node)


def _memory_bytes(run: Run, job: JobSummary, is_whole: bool) -> float:
    limit = job.memory_limit_bytes or 0
    if job.oom_kills or (run.ending and run.ending.cause == causes.HOST_MEMORY):
        return limit * thresholds.RAN_OUT_FACTOR
    if job.memory_peak_bytes is None:
        return limit
    needed = job.memory_peak_bytes * thresholds.HEADROOM
    return needed if is_whole else max(needed, limit)


def _seconds(run: Run, job: JobSummary, is_whole: bool) -> float:
    limit = job.time_limit_seconds or 0
    if not is_whole or job.time_left_seconds is None:
        return limit
    in_all_attempts = sum(job.times.values())  # it may have been requeued
    needed: float = max(limit - job.time_left_seconds, in_all_attempts, 1)
    is_unfinished = run.ending is None or run.ending.cause == causes.TIME_LIMIT
    still_needed = job.progress.seconds_left if job.progress else None
    if run.ending is None and (still_needed or 0) <= job.time_left_seconds:
        return limit
    if is_unfinished and still_needed is None:
        return limit * thresholds.RAN_OUT_FACTOR
    if is_unfinished:
        needed += still_needed or 0
    return math.ceil(needed * thresholds.HEADROOM / _TIME_STEP_SECONDS) * _TIME_STEP_SECONDS


def _as_slurm_time(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    clock = f"{hours:02}:{minutes:02}:00"
    return f"{days}-{clock}" if days else clock
