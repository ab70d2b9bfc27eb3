"""GPUs that are held and not used: `idle`, and `stalled` for one that stops while its job goes on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from gputui.base import units
from gputui.findings.rules.stalled import holds_more_than_a_desktop, spinning_clause
from gputui.findings.window import Stop, Window
from gputui.findings.wording import (
    agreeing,
    finding,
    gpus_named,
    gpus_that,
    holders,
    log_sentence,
    sentences,
    stacks_advice,
)
from gputui.history.assignment import frozen
from gputui.history.job import JobHistory
from gputui.history.timeline import JobEvidence, Segment, State, joined
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.job import GpuKey, JobGpu, Role

_ADVICE = {
    Role.BATCH: "Check the log, and that the program runs on the GPU. If it is no longer needed, end it.",
    Role.NOTEBOOK: "Its kernel keeps the memory until it is restarted or shut down. Do that if you are done.",
    Role.SHELL: "The session keeps the memory until it ends. Leave it if you are done.",
    Role.SERVER: "That is normal between requests. Stop the server if nobody needs it.",
}
_SPINNING_SERVER_ADVICE = (
    "It is idle or hung: some servers spin between requests. Send it one, "
    "and restart it if no answer comes."
)
_ON_THE_CPU_ADVICE = (
    "It works on the CPU. Check that it uses its GPU, or do this part in a job without one."
)
_WITHOUT_A_GPU_ADVICE = "If this part needs no GPU, do it in a job without one."
_SET_UP_ADVICE = (
    "That was probably set-up. Where you can, prepare the data beforehand, without a GPU."
)
_SPREAD_ADVICE = "Check that the program spreads its work over every GPU, or give it fewer."
_HIDE_ADVICE = (
    "Some libraries reserve the memory of every GPU that they see. "
    "Hide the others with CUDA_VISIBLE_DEVICES, or spread the work over them."
)


def idle(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    """The whole job. One that was working and should still be is `stalled` instead."""
    evidence, is_over = stop.evidence, stop.until is not None
    if not evidence.gpus:
        found = _given_and_unused(job, evidence.vacant, stop.since, stop.until)
        return replace(found, advice=_WITHOUT_A_GPU_ADVICE) if window.phases.steady else found
    if evidence.role is Role.BATCH and evidence.is_advancing and not evidence.spinning:
        message = (
            f"{gpus_that(evidence.gpus, 'does', 'do')} no work, though the job's log counts on."
        )
        return finding(
            "idle", "warning", evidence.gpus, message, _ON_THE_CPU_ADVICE, stop.since, stop.until
        )
    has_computed = evidence.has_worked or evidence.spinning
    if (evidence.role is Role.BATCH and has_computed) or not holds_more_than_a_desktop(evidence):
        return None
    subject = gpus_that(evidence.gpus, "has", "have")
    advice = _ADVICE[evidence.role]
    if evidence.role is Role.BATCH:
        message = f"{subject} done no work, while {holders(evidence.gpus)}."
        message = sentences(message, log_sentence(evidence, job, is_over))
        advice = sentences(advice, stacks_advice(job, is_over))
    elif evidence.role is Role.SERVER and evidence.spinning:
        message = f"{spinning_clause(job, stop)}, under a server."
        advice = _SPINNING_SERVER_ADVICE
    else:
        message = (
            f"{subject} had no work from {_program(evidence)}, while {holders(evidence.gpus)}."
        )
    severity = "note" if evidence.role is Role.SERVER else "warning"
    gpus = [*evidence.gpus, *evidence.vacant]
    return finding("idle", severity, gpus, message, advice, stop.since, stop.until)


def _program(evidence: JobEvidence) -> str:
    process = evidence.gpus[0].main_process
    if process and process.notebook:
        return f"the notebook {process.notebook}"
    return f"{agreeing(evidence.gpus, 'its', 'their')} {evidence.role.value}"


def _given_and_unused(
    job: JobHistory, gpus: Sequence[JobGpu], since: float, until: float | None
) -> Finding:
    message = f"{gpus_that(gpus, 'was', 'were')} given to job {job.key.name}"
    message += f", which runs nothing on {agreeing(gpus, 'it', 'them')}."
    advice = "Check that the program uses every GPU that it asks for, or ask for fewer."
    return finding("idle", "warning", gpus, message, advice, since, until)


def long_set_up(job: JobHistory, window: Window) -> Iterator[Finding]:
    """The live view could not know that work or loading would follow, and called it idle."""
    if not window.is_whole:
        return
    first_work = window.steady[0].start if window.steady else math.inf
    set_up = joined([each for each in window.phases.starting if each.end < first_work])
    if set_up.seconds < job.patience * thresholds.LONG_SET_UP_PATIENCES:
        return
    gpus = frozen([each for each in job.assignments.values() if each.since <= first_work])
    outcome = "before it began to work" if window.steady else "without beginning to work"
    message = f"The job had its GPUs for {units.duration(set_up.seconds)} {outcome}."
    yield finding("idle", "note", gpus, message, _SET_UP_ADVICE, set_up.start, set_up.end)


def unused_gpus(job: JobHistory, window: Window) -> Iterator[Finding]:
    """Those that a job has and does not use, while it works on others."""
    if len(job.assignments) == 1:
        return
    # Its pauses and waits say nothing about one GPU.
    work = [each for each in window.phases.steady if each.state is State.WORKING]
    candidates: set[GpuKey] = set()
    for segment in work if window.is_whole else work[-1:]:
        candidates |= segment.resting
    alike: dict[tuple[bool, float | None], dict[GpuKey, float]] = defaultdict(dict)
    for key in sorted(candidates):
        for rest in _long_rests(job, key, work):
            has_worked = rest.start > work[0].start and job.role is Role.BATCH
            until = None if rest.end == work[-1].end and window.is_at_work else rest.end
            alike[has_worked, until][key] = rest.start
    for (has_worked, until), starts in alike.items():
        if found := _unused(job, list(starts), has_worked, min(starts.values()), until):
            yield found


def _long_rests(job: JobHistory, key: GpuKey, work: list[Segment]) -> Iterator[Segment]:
    """Ranks may take turns for minutes, but not for most of the time that was seen."""
    most_of_it = sum(segment.seconds for segment in work) * thresholds.LONG_REST_SHARE
    least_seconds = min(job.patience * thresholds.WINDOW_PATIENCES, most_of_it)
    for rests, segments in groupby(work, key=lambda segment: key in segment.resting):
        if rests and (rest := joined(list(segments))).lasts(max(least_seconds, job.patience)):
            may_be_starting = job.timeline.run_start <= rest.end < job.timeline.young_until
            if not may_be_starting:
                yield rest


def _unused(
    job: JobHistory, keys: list[GpuKey], has_worked: bool, since: float, until: float | None
) -> Finding | None:
    assignments = [job.assignments[key] for key in keys]
    given = [JobGpu(each.host.name, each.gpu) for each in assignments if not each.ran_in(since)]
    occupied = frozen([each for each in assignments if each.ran_in(since)])
    if job.role is Role.SERVER:
        occupied = []  # its models may each have a GPU, and no requests
    if not occupied:
        return _given_and_unused(job, given, since, until) if given else None
    if has_worked:
        message = f"{gpus_named(occupied)} fell to 0% while the job's other GPUs work on"
        message += f", and {holders(occupied)} there."
        advice = "Check the log of that part of the job."
        advice = sentences(advice, stacks_advice(job, until is not None))
        return finding("stalled", "warning", occupied, message, advice, since, until)
    gpus = [*occupied, *given]
    message = f"{gpus_that(gpus, 'does', 'do')} no work"
    message += f" while the job's other GPUs do, and {holders(occupied)} there."
    advice = _HIDE_ADVICE if is_filled_by_one_process(occupied, job) else _SPREAD_ADVICE
    return finding("idle", "warning", gpus, message, advice, since, until)


def is_filled_by_one_process(unused: Sequence[JobGpu], job: JobHistory) -> bool:
    """The process that works elsewhere has most of their memory, as TensorFlow and JAX take it."""
    pids = {each.process.pid for one in job.assignments.values() for each in one.processes}
    least_share, _ = thresholds.JAX_SHARES
    for each in unused:
        total = each.gpu.memory_total_bytes
        if not total or (each.memory_bytes or 0) < total * least_share:
            return False
    return len(pids) == 1
