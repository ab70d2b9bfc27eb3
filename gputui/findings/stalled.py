"""A job that should be working, and is not: `stalled`."""

from __future__ import annotations

from gputui.base import units
from gputui.findings import evidence
from gputui.findings.verdict import job_finding
from gputui.findings.wording import agreeing, gpu_named, gpus_named, sentences
from gputui.history.activity import Activity
from gputui.history.grouping import Role
from gputui.history.jobs import JobTrack
from gputui.history.progress import Pause
from gputui.history.seats import Seat
from gputui.history.totals import mean_of
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.metrics import POWER

_RANKS_ADVICE = (
    "Ranks that wait in a collective read 100%. Look in every rank's log, on every node, "
    "for one that failed or took another branch. If it does not recover, end the job."
)
_KERNEL_ADVICE = "A kernel may be in an endless loop, or waiting for a peer. If it does not recover, end the job."


def lasting_pause(job: JobTrack) -> Pause | None:
    """The present pause, if neither start-up nor the job's own rhythm explains it."""
    progress = job.progress
    if _was_found_hung(job):
        return progress.pause
    if not progress.is_stopped():
        return None
    if progress.began_at is None and job.is_loading():
        return None
    may_be_starting = progress.began_at is None or progress.has_only_warmed_up
    if may_be_starting and job.is_young():
        return None
    return progress.pause


def _was_found_hung(job: JobTrack) -> bool:
    """It has only spun since it was first seen, and its log shows that a patience had passed before."""
    progress = job.progress
    pause = progress.pause
    if pause is None or not pause.spins or pause.start != progress.first_seen:
        return False
    since = evidence.dated_by_the_log(job, pause.start)
    has_lasted = job.last_seen - since >= progress.patience
    return has_lasted and since < pause.start and pause.samples >= thresholds.LEAST_SAMPLES


def unfinished_pause(job: JobTrack) -> Pause | None:
    """A pause in which the samples end, too short to be a stall and too long to pass over."""
    pause = job.progress.pause
    if pause is None or pause.samples < thresholds.LEAST_SAMPLES:
        return None
    if job.role is not Role.BATCH or lasting_pause(job):
        return None
    if pause.spins:
        return pause
    is_long = job.progress.began_at is not None and pause.seconds >= job.progress.patience / 2
    if is_long and not job.has_ended and not job.progress.works_in_rare_bursts:
        return pause
    return None


def stalled(job: JobTrack, patience: float) -> Finding | None:
    pause = lasting_pause(job)
    if pause is None or job.role is not Role.BATCH or not job.seats:
        return None
    if job.seats_that(Activity.SPINNING):
        return _hung(job, pause, patience)
    has_run = job.progress.began_at is not None or pause.spun_seconds >= patience
    if not has_run or not holds_more_than_a_desktop(job):
        return None
    return _fell_silent(job, pause, patience)


def holds_more_than_a_desktop(job: JobTrack) -> bool:
    """With no process list, only the memory that it holds says that a job is still there."""
    if job.processes:
        return True
    least = thresholds.MORE_THAN_A_CONTEXT_BYTES
    if job.progress.began_at is None:
        least = thresholds.LEFTOVER_WITH_RESERVED_BYTES
    return any((seat.memory_bytes or 0) >= least for seat in job.seats)


def _fell_silent(job: JobTrack, pause: Pause, patience: float) -> Finding:
    before = job.progress.account.recent
    message = f"{gpus_named(job.seats)} fell from {before.mean_load:.0f}% to 0%"
    if not before.seconds or before.mean_load < thresholds.RESTING_PERCENT:
        message = f"{gpus_named(job.seats)} worked now and then, and {agreeing(job.seats, 'has', 'have')} stopped"
    states = evidence.states(job.processes, patience)
    if states:
        message += f"; {evidence.states_clause(states)}, {_company(job.seats)}"
    log = evidence.log_sentence(job, patience)
    message = sentences(message + ".", _departures(job, pause), log)
    advice = sentences(evidence.checks_for(states), evidence.stacks_advice(job))
    return job_finding("stalled", "warning", job, job.seats, pause.start, message, advice)


def _hung(job: JobTrack, pause: Pause, patience: float) -> Finding | None:
    spinning = job.seats_that(Activity.SPINNING)
    if not _is_sure_to_be_hung(job, spinning, patience):
        return None
    message = f"{gpus_named(spinning)} {agreeing(spinning, 'reads 100% but does', 'read 100% but do')} no work"
    message += f", {_signs(spinning, pause)}"
    idle = job.seats_that(Activity.IDLE)
    if idle:
        message += f", and {gpus_named(idle)} {agreeing(idle, 'is', 'are')} at 0%"
    states = evidence.states(job.processes, patience)
    if states:
        message += f"; {evidence.states_clause(states)}"
    ranks = _departures(job, pause) or evidence.missing_ranks_sentence(job)
    message = sentences(message + ".", ranks, evidence.log_sentence(job, patience))
    checks = _RANKS_ADVICE if job.progress.has_peers else _KERNEL_ADVICE
    advice = sentences(checks, evidence.stacks_advice(job))
    since = evidence.dated_by_the_log(job, pause.start)
    return job_finding("stalled", "warning", job, job.seats, since, message, advice)


def _is_sure_to_be_hung(job: JobTrack, spinning: list[Seat], patience: float) -> bool:
    """A small kernel that runs for hours draws little too, so a job never seen to do more needs more signs."""
    if job.progress.began_at is not None or len(spinning) < len(job.seats):
        return True
    track = spinning[0].track
    knows_traffic = track.gpu.memory_bandwidth_percent is not None
    is_still = knows_traffic and track.reader.is_near_idle(track.gpu)
    is_silent = not evidence.log_is_alive(job, patience)
    return sum([job.progress.has_peers, is_still, is_silent]) >= 2


def _signs(spinning: list[Seat], pause: Pause) -> str:
    now = [seat.track.gpu.power_watts or 0 for seat in spinning]
    if not all(now):
        return "with no memory traffic"
    signs = f"at {units.watts(mean_of(now))}"
    track = spinning[0].track
    start = pause.start - thresholds.PATIENCE_SECONDS
    before = track.series.between(POWER, start, pause.start - 1e-3).peak
    if before and before > max(now) * thresholds.NEAR_IDLE_FACTOR:
        signs += f" against up to {units.watts(before)} before"
    elif track.gpu.power_limit_watts:
        signs += f" of {units.watts(track.gpu.power_limit_watts)}"
    return signs


def _company(seats: list[Seat]) -> str:
    sharing = max(len(seat.track.processes) for seat in seats)
    which = agreeing(seats, "the", "each")
    if sharing > 1:
        return f"with {sharing} sharing {which} GPU"
    return f"alone on {which} GPU"


def ended_ranks(job: JobTrack, pause: Pause) -> list[Seat]:
    """Those that ended about when the others stopped, or since."""
    earliest = pause.start - job.progress.patience
    return [seat for seat in job.departed.values() if seat.last_seen >= earliest]


def _departures(job: JobTrack, pause: Pause) -> str | None:
    ended = ended_ranks(job, pause)
    if len(ended) > 1:
        return f"Its processes on {gpus_named(ended)} have ended."
    if ended:
        return f"Its process on {gpu_named(ended[0], job)} has ended."
    return None
