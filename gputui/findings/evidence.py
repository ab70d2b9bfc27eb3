"""What a stopped job's processes and log say about why, and where to look next."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.findings.wording import agreeing
from gputui.history.jobs import JobTrack
from gputui.history.tracks import ProcessTrack
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.metrics import CPU

_STATES = {
    "disk-sleep": "blocked on I/O",
    "stopped": "stopped",
    "zombie": "dead but not yet reaped",
}
_CHECKS = {
    "spinning on a CPU": "Check the log for a long step on the CPU, or for a rank that failed.",
    "blocked on I/O": "Check the file system that the job reads and writes.",
    "stopped": "If it was stopped by mistake, resume it with the CONT signal.",
    "dead but not yet reaped": "Check the parent process, and workers that still have the GPU open.",
    "asleep": "Check the log for a deadlock, a dead data loader or a wait for input.",
    "mostly asleep": "Check the log: the job may be polling for something, or waiting for another rank.",
}
# A log is looked at every few seconds, so its age is no surer than this.
_LOG_SLACK_SECONDS = 10
_MOST_PIDS = 8


def state_of(track: ProcessTrack, patience: float) -> str | None:
    process = track.process
    if process.state in _STATES:
        return _STATES[process.state]
    if process.workers_blocked and process.workers_blocked == process.workers_active:
        return "blocked on I/O"
    cpu = track.series.between(CPU, track.last_seen - patience / 2, track.last_seen).mean
    if cpu is None:
        return None
    if cpu >= thresholds.SPINNING_CPU_PERCENT:
        return "spinning on a CPU"
    if cpu < thresholds.ASLEEP_CPU_PERCENT:
        return "asleep"
    return "mostly asleep"


def states(processes: Sequence[ProcessTrack], patience: float) -> Counter[str]:
    return Counter(filter(None, (state_of(track, patience) for track in processes)))


def states_clause(counts: Counter[str]) -> str:
    """As in "4 processes are asleep (3) and stopped (1)"."""
    total = sum(counts.values())
    doing = listed(counts)
    if len(counts) > 1:
        doing = listed(f"{state} ({count})" for state, count in counts.most_common())
    return f"{counted(total, 'process')} {agreeing(range(total), 'is', 'are')} {doing}"


def checks_for(counts: Counter[str]) -> str:
    return " ".join(_CHECKS[state] for state, _ in counts.most_common()) or "Check the job's log."


def log_age(job: JobTrack) -> float | None:
    """Seconds since any of the job's processes last wrote to its log."""
    return min(job.known("log_age_seconds"), default=None)


def log_is_alive(job: JobTrack, patience: float) -> bool:
    age = log_age(job)
    return age is not None and age < patience / 2


def log_sentence(job: JobTrack, patience: float) -> str | None:
    age = log_age(job)
    if age is None:
        return None
    if log_is_alive(job, patience):
        return "Its log is still being written."
    return f"Its log was last written {units.age(age)} ago."


def dated_by_the_log(job: JobTrack, first_seen_stopped: float) -> float:
    """When a job stopped that was not seen to work. A log that only ever held its first lines says nothing."""
    age = log_age(job)
    if age is None or job.progress.began_at is not None or not job.was_there_at_first:
        return first_seen_stopped
    oldest = max(job.known("running_seconds"), default=math.inf)
    if age > oldest * 0.9 - _LOG_SLACK_SECONDS:
        return first_seen_stopped
    return min(first_seen_stopped, job.last_seen - age)


def missing_ranks_sentence(job: JobTrack) -> str | None:
    seen = set(job.known("rank"))
    expected = max(job.known("rank_count"), default=0)
    if not seen or len(seen) >= expected:
        return None
    return f"Only {len(seen)} of its {expected} ranks are in view: the others have ended, or are on other nodes."


def without_stacks(finding: Finding) -> Finding:
    """For a trouble that is over, or a job that is. That advice always comes last."""
    return replace(finding, advice=finding.advice.partition(" `gputui stacks ")[0])


def stacks_advice(job: JobTrack) -> str | None:
    """Only where they can be had."""
    pids = [str(track.process.pid) for track in job.processes if track.process.stacks_readable]
    if not pids:
        return None
    choice = f"--pid {','.join(pids[:_MOST_PIDS])}"
    if job.id:
        choice = f"--job {job.id}"
    return f"`gputui stacks {choice}`, or w in the live view, shows where each process is."
