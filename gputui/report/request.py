"""The scheduler's flags for next time, from a job's limits and what it used of them."""

from __future__ import annotations

import math

from gputui.base.units import GIB
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.report.advice import Run
from gputui.report.figures import JobUse
from gputui.report.job_account import JobAccount

# For what ran out, since by how much is unknown.
_AFTER_RUNNING_OUT = 2
_TIME_STEP_MINUTES = 5
# A shorter look at a job that goes on does not show what it needs.
_TELLING_SECONDS = 300


def request(run: Run) -> str | None:
    """Only for one job of a scheduler, whose limits are known. Nothing is cut on the strength of a broken run."""
    if len(run.jobs) != 1:
        return None
    account = run.jobs[0]
    use = account.use()
    if not use.job or not (use.cores or use.memory_limit_bytes or use.time_limit_seconds):
        return None
    is_whole = run.stoppage is None and not run.ends_in_a_pause and bool(run.used_gpus)
    if run.ending and run.ending.failed and run.ending.cause != causes.TIME_LIMIT:
        is_whole = False
    gpus = min(len(run.used_gpus), use.gpu_count) if is_whole else use.gpu_count
    flags = [f"--gpus={gpus}"]
    if run.ending is None and account.seconds < _TELLING_SECONDS:
        is_whole = False
    if use.cores:
        flags.append(f"--cpus-per-task={_cores_per_task(run, account, use, is_whole)}")
    if use.memory_limit_bytes:
        flags.append(f"--mem={math.ceil(_memory_bytes(run, use, is_whole) / GIB)}G")
    if use.time_limit_seconds:
        flags.append(f"--time={_as_slurm_time(_seconds(run, use, is_whole))}")
    return " ".join(flags)


def request_sentence(run: Run, flags: str) -> str:
    if "--cpus-per-task" not in flags:
        return f"Ask for {flags}"
    tasks = _tasks_per_node(run.jobs[0])
    return f"With {'one task' if tasks == 1 else f'{tasks} tasks'} on each node, ask for {flags}"


def _tasks_per_node(account: JobAccount) -> int:
    process = account.process
    if process is None or not process.cores or not process.job_cores:
        return 1
    # A task is bound to its share of the cores, and has a GPU.
    tasks = min(round(process.job_cores / process.cores), len(account.gpus))
    return max(tasks, 1)


def _cores_per_task(run: Run, account: JobAccount, use: JobUse, is_whole: bool) -> int:
    cores = use.cores or 1
    if run.cause == "cores":
        one_each = account.workers + _tasks_per_node(account)
        cores = max(one_each, cores * _AFTER_RUNNING_OUT)
    elif is_whole and run.cause is None and use.cores_used_mean is not None:
        # A starved job will use its spare cores once it is mended.
        cores = min(cores, use.cores_used_mean * thresholds.HEADROOM + 1)
    return math.ceil(cores / _tasks_per_node(account))


def _memory_bytes(run: Run, use: JobUse, is_whole: bool) -> float:
    limit = use.memory_limit_bytes or 0
    if use.oom_kills or (run.ending and run.ending.cause == causes.HOST_MEMORY):
        return limit * _AFTER_RUNNING_OUT
    if use.memory_peak_bytes is None:
        return limit
    needed = use.memory_peak_bytes * thresholds.HEADROOM
    return needed if is_whole else max(needed, limit)


def _seconds(run: Run, use: JobUse, is_whole: bool) -> float:
    limit = use.time_limit_seconds or 0
    if not is_whole or run.ending is None or use.time_left_seconds is None:
        return limit
    if run.ending.cause == causes.TIME_LIMIT:
        return limit * _AFTER_RUNNING_OUT
    step = _TIME_STEP_MINUTES * 60
    return math.ceil(max(limit - use.time_left_seconds, 1) * thresholds.HEADROOM / step) * step


def _as_slurm_time(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    clock = f"{hours:02}:{minutes:02}:00"
    return f"{days}-{clock}" if days else clock
