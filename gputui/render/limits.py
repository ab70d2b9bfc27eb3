"""What a job may use, and how near it is to that."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import counted
from gputui.model.job import known, progress_of
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.render.hosts import labelled
from gputui.render.line import PLAIN, WARNING, Line
from gputui.render.listing import ENDED


def _cores(count: float) -> str:
    return f"{count:g} core" if count == 1 else f"{count:g} cores"


def _memory(process: Process) -> str:
    return units.size_of_total(process.job_memory_bytes, process.job_memory_limit_bytes)


def _memory_share(process: Process) -> float:
    return (process.job_memory_bytes or 0) / (process.job_memory_limit_bytes or float("inf"))


def limits_text(process: Process) -> str:
    """Empty if none is known."""
    parts = []
    if process.cores:
        parts.append(_cores(process.cores))
        if process.job_cores and process.job_cores != process.cores:
            parts[-1] += f" of the job's {process.job_cores:g}"
    if process.job_memory_limit_bytes:
        parts.append(f"the job's RAM {_memory(process)}")
    if process.oom_kills:
        parts.append(f"{counted(process.oom_kills, 'process')} killed for lack of RAM")
    if process.time_left_seconds is not None and process.state != ENDED:
        parts.append(f"{units.age(process.time_left_seconds)} left")
    return ", ".join(parts)


def _highest_load(snapshots: Sequence[Snapshot]) -> float | None:
    gpus = [gpu for snapshot in snapshots for gpu in snapshot.gpus]
    return max(known(gpus, "utilization_percent"), default=None)


def job_limits(snapshots: Sequence[Snapshot], with_time: bool) -> list[Line]:
    """For the header, from snapshots that hold only the job's processes."""
    # Every process repeats the limits of its host's part of the job.
    parts = [snapshot.processes[0] for snapshot in snapshots if snapshot.processes]
    if not parts:
        return []
    facts: list[Line] = []
    if progress := progress_of(process for snapshot in snapshots for process in snapshot.processes):
        if standstill := progress.standstill(_highest_load(snapshots)):
            facts.append([(f"  {standstill}", WARNING)])
        facts.append([(f"  {progress.headline()}", PLAIN)])
    if kills := sum(part.oom_kills or 0 for part in parts):
        facts.append([(f"  {counted(kills, 'OOM kill')}", WARNING)])
    fullest = max(parts, key=_memory_share)  # each host has its own limit
    if fullest.job_memory_limit_bytes:
        facts.append(labelled("RAM", _memory(fullest)))
    if all(part.job_cores for part in parts):
        facts.append(labelled("cores", f"{sum(part.job_cores or 0 for part in parts):g}"))
    if with_time and parts[0].time_left_seconds is not None:
        facts.append(labelled("time left", units.age(parts[0].time_left_seconds)))
    return facts
