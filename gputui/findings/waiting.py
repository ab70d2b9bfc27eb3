"""Ranks that spin while a few others are elsewhere, slower or gone: `waiting`."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.findings import evidence
from gputui.findings.stalled import ended_ranks, lasting_pause
from gputui.findings.verdict import job_finding
from gputui.findings.wording import agreeing, gpu_named, sentences
from gputui.history.grouping import Role
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat
from gputui.history.totals import Totals
from gputui.model import thresholds
from gputui.model.finding import Finding, Rank

_ENDED_ADVICE = (
    "The others cannot go on without it. Find its last lines in the log, and end the job: "
    "it holds its GPUs until a time-out or its time limit."
)
_ELSEWHERE_ADVICE = (
    "Look for work that only some ranks do, such as saving checkpoints or evaluating, "
    "and do it less often, in the background, or on all of them."
)
_SLOWER_ADVICE = (
    "The slowest rank sets the pace. Compare its input, its cores and its share of the work."
)
_UNSEEN_ADVICE = (
    "Look for a slow rank on another node, for uneven batches or input, and at the network."
)


def waiting(job: JobTrack, patience: float) -> Finding | None:
    if job.role is not Role.BATCH or not job.progress.has_peers:
        return None
    pause = lasting_pause(job)
    if pause:
        ended = ended_ranks(job, pause)
        if pause.spins and 0 < len(ended) <= len(job.seats):
            return _for_ended_ranks(job, ended, pause.start, pause.spun_seconds)
        return None
    if job.is_breaking_up() or (job.progress.began_at is None and job.is_young()):
        return None
    if _lasts(job, patience) or _recurs(job, patience):
        return _for_live_ranks(job, patience)
    return None


def _lasts(job: JobTrack, patience: float) -> bool:
    wait = job.progress.wait
    if wait is None:
        return False
    return wait.seconds >= patience and wait.samples >= thresholds.LEAST_SAMPLES


def _recurs(job: JobTrack, patience: float) -> bool:
    recent = job.progress.account.recent
    is_brief = recent.seconds < patience or recent.samples < 2 * thresholds.LEAST_SAMPLES
    if is_brief or recent.waits < 2:
        return False
    if recent.waiting_share < thresholds.WAITING_NOTE_SHARE:
        return False
    # Starved ranks get their input at different moments, and so seem to wait for each other in turn.
    return recent.mean_load >= thresholds.HALF_UTILIZATION_PERCENT or bool(_waited_for(job))


def _waited_for(job: JobTrack) -> list[Seat]:
    """The few that account for the waiting, if a few do."""
    most = max((seat.waited_for for seat in job.seats), default=0)
    laggards = [seat for seat in job.seats if seat.waited_for > most / 2]
    if len(laggards) > len(job.seats) / 2 or most < job.progress.account.recent.waited_seconds / 8:
        return []
    return laggards


def _for_ended_ranks(
    job: JobTrack, ended: list[Seat], since: float, lost_seconds: float
) -> Finding:
    message = (
        f"{_waiters(job.seats)} for {_named(job, ended)}, which {agreeing(ended, 'has', 'have')} ended. "
        f"That has cost {units.age(lost_seconds)}."
    )
    seats = [*job.seats, *ended]
    found = job_finding("waiting", "warning", job, seats, since, message, _ENDED_ADVICE)
    return replace(found, waits_for=tuple(map(_rank, ended)))


def _for_live_ranks(job: JobTrack, patience: float) -> Finding:
    progress = job.progress
    laggards = _waited_for(job)
    totals = progress.account.whole
    if totals.waiting_share < thresholds.WAITING_NOTE_SHARE:
        totals = progress.account.recent
    others = [seat for seat in job.seats if seat not in laggards]
    whom = "for each other, or for ranks that are not in view,"
    if laggards:
        whom = f"for {_named(job, laggards)}"
    message = f"{_waiters(others)} {whom} {totals.waiting_share:.0%} of the time"
    message += f", which has cost {units.age(progress.account.whole.waited_seconds)}."
    advice = _advice(laggards, totals)
    since = _onset(job)
    if progress.wait and _lasts(job, patience):
        message = sentences(message, _latest_wait(job, laggards, progress.wait.seconds, patience))
        advice = sentences(advice, evidence.stacks_advice(job))
        since = min(since, evidence.dated_by_the_log(job, progress.wait.start))
    has_lasted = progress.longest_wait_seconds >= patience
    is_grave = has_lasted or totals.waiting_share >= thresholds.WAITING_WARNING_SHARE
    severity = "warning" if is_grave else "note"
    found = job_finding("waiting", severity, job, job.seats, since, message, advice)
    return replace(found, waits_for=tuple(map(_rank, laggards)))


def _onset(job: JobTrack) -> float:
    progress = job.progress
    share = thresholds.WAITING_NOTE_SHARE
    mark = progress.account.onset(lambda totals: totals.waited_seconds - totals.seconds * share)
    later = [start for start in progress.wait_starts if start >= mark]
    if progress.wait:
        later.append(progress.wait.start)
    return min(later, default=mark)


def _latest_wait(job: JobTrack, laggards: list[Seat], seconds: float, patience: float) -> str:
    sentence = f"The latest wait has lasted {units.age(seconds)}"
    processes = [track for seat in laggards for track in seat.processes]
    states = evidence.states(processes, patience)
    if states:
        subject = agreeing(processes, "that rank is", "those ranks are")
        sentence += f", while {subject} {listed(states)}"
    return sentences(sentence + ".", evidence.log_sentence(job, patience))


def _advice(laggards: list[Seat], totals: Totals) -> str:
    if not laggards:
        return _UNSEEN_ADVICE
    if totals.waits > totals.samples / 2:
        return _SLOWER_ADVICE
    return _ELSEWHERE_ADVICE


def _waiters(seats: Sequence[Seat]) -> str:
    return f"{counted(len(seats), 'GPU')} {agreeing(seats, 'waits', 'wait')}"


def _rank(seat: Seat) -> Rank:
    host, index = seat.place
    process = seat.main_process
    if process is None:
        return Rank(host, index, None, None)
    return Rank(host, index, process.pid, process.rank)


def _named(job: JobTrack, seats: Sequence[Seat]) -> str:
    names = []
    for seat in seats:
        rank = _rank(seat).rank
        name = gpu_named(seat, job)
        names.append(name if rank is None else f"rank {rank} ({name})")
    return listed(names, 4)
