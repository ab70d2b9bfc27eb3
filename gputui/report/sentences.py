"""A job's time and limits in words, for the text report and the page alike."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import counted
from gputui.model.ending import Ending
from gputui.model.thresholds import HALF_UTILIZATION_PERCENT
from gputui.report.figures import JobUse


def job_title(use: JobUse) -> str:
    if use.job:
        return f"Job {use.name}"
    if use.pid is not None:
        return f"{use.name} (PID {use.pid})"
    return use.name


def time_spent(use: JobUse) -> str | None:
    """As in "working 6m (65%), waiting 3m (32%), starting 17s (3%)"."""
    total = sum(use.times.values())
    parts = []
    for activity, seconds in use.times.items():
        if seconds:
            parts.append(f"{activity} {units.duration(seconds)} ({seconds / total:.0%})")
    spent = ", ".join(parts)
    mean = use.utilization_mean_percent
    if mean is not None and mean < HALF_UTILIZATION_PERCENT:  # or light work would read as health
        spent += f", at a mean utilization of {mean:.0f}%"
    return spent or None


def limits(use: JobUse) -> str | None:
    """As in "3.9 of 4 cores, RAM peak 12.0G of 64.0G, 2h of its 8h"."""
    parts = []
    if use.cores and use.cores_used_mean is not None:
        parts.append(f"{use.cores_used_mean:.1f} of {use.cores:g} cores in use")
    if use.memory_peak_bytes is not None:
        memory = f"RAM peak {units.size(use.memory_peak_bytes)}"
        if use.memory_limit_bytes:
            memory += f" of {units.size(use.memory_limit_bytes)}"
        parts.append(memory)
    if use.oom_kills:
        parts.append(f"{counted(use.oom_kills, 'process')} killed for lack of RAM")
    if use.time_limit_seconds and use.time_left_seconds is not None:
        used = max(use.time_limit_seconds - use.time_left_seconds, 0)
        limit = units.duration(use.time_limit_seconds)
        parts.append(f"{units.duration(used)} of its {limit} time limit")
    return ", ".join(parts) or None


def how_it_ended(ending: Ending) -> str:
    return f"The command {ending.phrase}."
