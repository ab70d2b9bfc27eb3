"""GPUs that are held and not used: `idle` and `leftover`."""

from __future__ import annotations

from collections.abc import Iterator

from gputui.base import units
from gputui.base.text import counted
from gputui.findings import evidence
from gputui.findings.stalled import holds_more_than_a_desktop, lasting_pause
from gputui.findings.verdict import Verdict, finding, job_finding
from gputui.findings.wording import agreeing, gpus_named, holders, sentences
from gputui.history.activity import Activity
from gputui.history.grouping import Role
from gputui.history.hosts import HostHistory
from gputui.history.jobs import JobTrack
from gputui.history.roster import Roster
from gputui.history.seats import Seat
from gputui.history.unlisted import leftover_bytes
from gputui.model import thresholds
from gputui.model.finding import Finding

_ADVICE = {
    Role.BATCH: "Check the log, and that the program runs on the GPU. If it is no longer needed, end it.",
    Role.NOTEBOOK: "Its kernel keeps the memory until it is restarted or shut down. Do that if you are done.",
    Role.SHELL: "The session keeps the memory until it ends. Leave it if you are done.",
    Role.SERVER: "That is normal between requests. Stop the server if nobody needs it.",
}
_MOST_PIDS_IN_A_COMMAND = 8


def idle(job: JobTrack, patience: float) -> Finding | None:
    """The whole job. One that was working and should still be is `stalled` instead."""
    pause = lasting_pause(job)
    if pause is None:
        return None
    if not job.seats:
        return _given_and_unused(job, job.vacant, pause.start)
    has_computed = job.progress.began_at is not None or job.seats_that(Activity.SPINNING)
    if job.role is Role.BATCH and has_computed:
        return None
    if not holds_more_than_a_desktop(job):
        return None
    subject = f"{gpus_named(job.seats)} {agreeing(job.seats, 'has', 'have')}"
    advice = _ADVICE[job.role]
    if job.role is Role.BATCH:
        message = f"{subject} done no work, while {holders(job.seats)}."
        message = sentences(message, evidence.log_sentence(job, patience))
        advice = sentences(advice, evidence.stacks_advice(job))
    else:
        program = _interactive_name(job)
        message = f"{subject} had no work from {program}, while {holders(job.seats)}."
    severity = "note" if job.role is Role.SERVER else "warning"
    since = evidence.dated_by_the_log(job, pause.start)
    return job_finding("idle", severity, job, [*job.seats, *job.vacant], since, message, advice)


def _interactive_name(job: JobTrack) -> str:
    notebook = job.processes[0].process.notebook
    if notebook:
        return f"the notebook {notebook}"
    return f"{agreeing(job.seats, 'its', 'their')} {job.role.value}"


def unused_gpus(job: JobTrack, patience: float) -> Finding | None:
    """Those that a job has and does not use, while it works on others."""
    unused = _unused_seats(job, patience)
    if not unused:
        return None
    since = min(max(seat.since, seat.worked_at) for seat in unused)
    occupied = [seat for seat in unused if not seat.is_vacant]
    if not occupied:
        return _given_and_unused(job, unused, since)
    worked_at = occupied[0].worked_at
    if job.role is Role.BATCH and worked_at > (job.progress.began_at or 0) + patience / 2:
        message = f"{gpus_named(occupied)} fell to 0% while the job's other GPUs work on"
        message += f", and {holders(occupied)} there."
        advice = sentences("Check the log of that part of the job.", evidence.stacks_advice(job))
        return job_finding("stalled", "warning", job, occupied, worked_at, message, advice)
    message = f"{gpus_named(unused)} {agreeing(unused, 'does', 'do')} no work"
    message += f" while the job's other GPUs do, and {holders(occupied)} there."
    advice = "Check that the program spreads its work over every GPU, or give it fewer."
    return job_finding("idle", "warning", job, unused, since, message, advice)


def _unused_seats(job: JobTrack, patience: float) -> list[Seat]:
    progress = job.progress
    if progress.began_at is None or progress.wait or not progress.account.is_telling:
        return []
    candidates = list(job.vacant)
    if job.role is not Role.SERVER:
        candidates += job.seats_that(Activity.IDLE)
    if not candidates or job.is_young():
        return []
    others_worked_at = max(seat.worked_at for seat in job.places())
    unused = []
    for seat in candidates:
        is_new = others_worked_at - seat.since < patience
        is_unknown = seat.track.measured is Activity.UNKNOWN
        if seat.worked_at < progress.account.recent.start and not is_new and not is_unknown:
            unused.append(seat)
    return unused


def _given_and_unused(job: JobTrack, seats: list[Seat], since: float) -> Finding:
    was, it = agreeing(seats, "was", "were"), agreeing(seats, "it", "them")
    message = f"{gpus_named(seats)} {was} given to job {job.key.name}, which runs nothing on {it}."
    advice = "Check that the program uses every GPU that it asks for, or ask for fewer."
    return job_finding("idle", "warning", job, seats, since, message, advice)


def orphans(job: JobTrack, patience: float) -> Finding | None:
    """Ranks that outlived their launcher and do no work."""
    pause = job.progress.pause
    if pause is None or pause.seconds < patience or pause.samples < thresholds.LEAST_SAMPLES:
        return None
    if not job.processes or not all(track.process.orphan for track in job.processes):
        return None
    pids = [str(track.process.pid) for track in job.processes]
    message = (
        f"The launcher of {counted(len(pids), 'rank')} has died, and {holders(job.seats)} "
        f"on {gpus_named(job.seats)} without working."
    )
    advice = f"End {agreeing(pids, 'it', 'them')} with x in the live view"
    if len(pids) <= _MOST_PIDS_IN_A_COMMAND and job.seats[0].host is job.seats[-1].host:
        advice += f", or with `kill {' '.join(pids)}` on {job.seats[0].place[0]}"
    since = evidence.dated_by_the_log(job, pause.start)
    return job_finding("leftover", "note", job, job.seats, since, message, advice + ".")


def unowned_memory(roster: Roster, host: HostHistory, patience: float) -> Iterator[Verdict]:
    held = []
    since = now = float(host.snapshot.time)
    for track in host.gpus:
        use = None if track.processes else roster.unlisted_use(host, track)
        if use is None or not use.held_since:
            continue
        if now - use.held_since >= patience and use.held_samples >= thresholds.LEAST_SAMPLES:
            held.append(track)
            since = min(since, use.held_since)
    if not held:
        return
    seats = [Seat(host, track) for track in held]
    size = units.size(sum(leftover_bytes(track.gpu) for track in held))
    message = f"{gpus_named(seats)} {agreeing(seats, 'has', 'have')} {size} in use, and no process is listed."
    advice = (
        "Workers of a program that died often keep it. The GPU's details in the live view, "
        "or `fuser -v /dev/nvidia*`, name those that have the device open: end them with kill."
    )
    if host.snapshot.in_container:
        caveat = "This is a container, so the processes may be outside it: look from the host."
        advice = f"{caveat} {advice}"
    yield "unowned", finding("leftover", "note", host, held, since, message, advice)
