"""Which rules run, and which finding speaks for a job when several have one cause."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gputui.findings.growth import memory
from gputui.findings.idle import idle, orphans, unused_gpus
from gputui.findings.sizing import shallow, underused
from gputui.findings.speed import throttled
from gputui.findings.stalled import stalled
from gputui.findings.straggler import straggler
from gputui.findings.waiting import waiting
from gputui.history.jobs import JobTrack
from gputui.model.finding import Finding

# Means over minutes are dear to work out and slow to change, so these kinds are judged less often.
SIZING_KINDS = frozenset({"underused", "shallow"})
# The first of these that holds says why a job does not work.
_STOPPAGES = (orphans, waiting, stalled, idle)


class JobVerdict(NamedTuple):
    job: JobTrack
    rule: str
    finding: Finding


def judge(jobs: list[JobTrack], patience: float, with_sizing: bool) -> Iterator[JobVerdict]:
    # What is wrong with a GPU itself is said once, however many jobs share it.
    judged: set[tuple[str, int]] = set()
    for job in jobs:
        places = {seat.place for seat in job.seats}
        is_first_there = not places <= judged
        if job.progress.began_at is not None or job.progress.pause is None:
            judged |= places
        for rule, found in _findings(job, patience, with_sizing and is_first_there, is_first_there):
            if found:
                yield JobVerdict(job, rule, found)


def _findings(
    job: JobTrack, patience: float, with_sizing: bool, with_throttling: bool
) -> Iterator[tuple[str, Finding | None]]:
    held_back = throttled(job, patience) if with_throttling else None
    odd = straggler(job, patience)
    yield "throttled", held_back
    yield "straggler", odd
    yield "memory", memory(job, patience)
    for rule in _STOPPAGES:
        stoppage = rule(job, patience)
        if stoppage:
            if not _explains(held_back, stoppage) and not _explains(odd, stoppage):
                yield rule.__name__, stoppage
            return
    yield "unused_gpus", unused_gpus(job, patience)
    if with_sizing and not odd:
        yield "underused", underused(job, patience)
        yield "shallow", shallow(job, patience)


def _explains(slow_gpus: Finding | None, stoppage: Finding) -> bool:
    """Waiting for a GPU that is known to be slow is the same trouble."""
    if slow_gpus is None or not stoppage.waits_for:
        return False
    return all(slow_gpus.concerns_gpu(rank.host, rank.gpu) for rank in stoppage.waits_for)
