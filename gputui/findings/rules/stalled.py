"""A job that should be working, and is not: `stalled`."""

from __future__ import annotations

from collections import Counter

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.findings.window import Stop, Window, last_of
from gputui.findings.wording import (
    agreeing,
    doings,
    finding,
    gpu_named,
    gpus_named,
    gpus_that,
    log_is_alive,
    log_sentence,
    sentences,
    stacks_advice,
)
from gputui.history.job import JobHistory
from gputui.history.timeline import JobEvidence, joined
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.job import Role, known
from gputui.model.metrics import POWER

_RANKS_ADVICE = (
    "Ranks that wait in a collective read 100%. Look in every rank's log, on every node, "
    "for one that failed or took another branch."
)
_KERNEL_ADVICE = "A kernel may be in an endless loop, or waiting for a peer."
_END_IT = "If it does not recover, end the job."
_CHECKS = {
    "spinning on a CPU": "Check the log for a long step on the CPU, or for a rank that failed.",
    "blocked on I/O": "Check the file system that the job reads and writes.",
    "stopped": "If it was stopped by mistake, resume it with the CONT signal.",
    "dead but not yet reaped": "Check the parent process, and workers that still have the GPU open.",
    "asleep": "Check the log for a deadlock, a dead data loader or a wait for input.",
    "lightly busy": "Check the log: the job may be polling for something, or waiting for another rank.",
}


def stalled(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    evidence = stop.evidence
    if evidence.role is not Role.BATCH or not evidence.gpus or evidence.is_advancing:
        return None
    if evidence.spinning:
        return _hung(job, stop) if is_sure_to_be_hung(evidence, job.patience) else None
    has_run = (
        evidence.has_worked or evidence.stepped_at or stop.segment.spun_seconds >= job.patience
    )
    if not has_run or not holds_more_than_a_desktop(evidence):
        return None
    return _fell_silent(job, window, stop)


def holds_more_than_a_desktop(evidence: JobEvidence) -> bool:
    """With no process list, only the memory that it holds says that a job is still there."""
    least = thresholds.LEFTOVER_WITH_RESERVED_BYTES
    if evidence.has_worked:
        least = thresholds.MORE_THAN_A_CONTEXT_BYTES
    return any(each.processes or (each.memory_bytes or 0) >= least for each in evidence.gpus)


def is_sure_to_be_hung(evidence: JobEvidence, patience: float) -> bool:
    """A small kernel that runs for hours draws little too, so a job never seen to do more needs more signs."""
    if evidence.has_worked or evidence.stepped_at or len(evidence.spinning) < len(evidence.gpus):
        return True
    if evidence.has_peers:
        return evidence.is_near_idle or not log_is_alive(evidence, patience)
    return evidence.is_near_idle and evidence.silent_since is not None


def _fell_silent(job: JobHistory, window: Window, stop: Stop) -> Finding:
    evidence, is_over = stop.evidence, stop.until is not None
    earlier = [each for each in window.phases.steady if each.end < stop.segment.start]
    load_before = joined(last_of(earlier, job.patience)).mean_load
    message = f"{gpus_named(evidence.gpus)} fell from {load_before:.0f}% to 0%"
    if load_before < thresholds.RESTING_PERCENT:
        have = agreeing(evidence.gpus, "has", "have")
        message = f"{gpus_named(evidence.gpus)} worked now and then, and {have} stopped"
    if not evidence.has_worked and evidence.stepped_at:
        message = f"{gpus_that(evidence.gpus, 'is', 'are')} at 0%, and the job's steps have stopped"
    counts = doings(evidence, evidence.gpus)
    if counts:
        message += f"; {_doings_clause(counts)}, {_company(evidence)}"
    message = sentences(
        f"{message}.", _departures(job, evidence), log_sentence(evidence, job, is_over)
    )
    checks = " ".join(_CHECKS[doing] for doing, _ in counts.most_common()) or "Check the job's log."
    advice = sentences(checks, stacks_advice(job, is_over))
    return finding("stalled", "warning", evidence.gpus, message, advice, stop.since, stop.until)


def _hung(job: JobHistory, stop: Stop) -> Finding:
    evidence, is_over = stop.evidence, stop.until is not None
    message = spinning_clause(job, stop)
    spinning = {each.key for each in evidence.spinning}
    if idle := [each for each in evidence.gpus if each.key not in spinning]:
        message += f", and {gpus_that(idle, 'is', 'are')} at 0%"
    if counts := doings(evidence, evidence.gpus):
        message += f". {_doings_clause(counts)}"
    ranks = _departures(job, evidence) or _missing_ranks(evidence)
    message = sentences(f"{message}.", ranks, log_sentence(evidence, job, is_over))
    checks = _RANKS_ADVICE if evidence.has_peers else _KERNEL_ADVICE
    advice = sentences(checks, None if is_over else _END_IT, stacks_advice(job, is_over))
    return finding("stalled", "warning", evidence.gpus, message, advice, stop.since, stop.until)


def spinning_clause(job: JobHistory, stop: Stop) -> str:
    """As in "GPU 0 reads 100% but does no work, at 146W against up to 540W before"."""
    spinning = stop.evidence.spinning
    subject = gpus_that(spinning, "reads 100% but does", "read 100% but do")
    return f"{subject} no work, {signs_of_spinning(job, stop)}"


def signs_of_spinning(job: JobHistory, stop: Stop) -> str:
    spinning = stop.evidence.spinning
    watts = [each.gpu.power_watts or 0 for each in spinning]
    if not all(watts):
        return "with no memory traffic"
    clause = f"at {units.watts(units.mean_of(watts))}"
    series = job.assignments[spinning[0].key].history.series
    start = stop.segment.start
    before = series.between(POWER, start - thresholds.PATIENCE_SECONDS, start).peak
    if before and before > max(watts) * thresholds.NEAR_IDLE_FACTOR:
        return f"{clause} against up to {units.watts(before)} before"
    if limit := spinning[0].gpu.power_limit_watts:
        return f"{clause} of {units.watts(limit)}"
    return clause


def _doings_clause(counts: Counter[str]) -> str:
    """As in "4 processes are asleep (3) and stopped (1)"."""
    total = sum(counts.values())
    doing = listed(counts)
    if len(counts) > 1:
        doing = listed(f"{words} ({count})" for words, count in counts.most_common())
    return f"{counted(total, 'process')} {agreeing(range(total), 'is', 'are')} {doing}"


def _company(evidence: JobEvidence) -> str:
    sharing = max(
        each.gpu.process_count or len(each.processes) + len(each.neighbours)
        for each in evidence.gpus
    )
    which = agreeing(evidence.gpus, "the", "each")
    if sharing > 1:
        return f"with {sharing} sharing {which} GPU"
    return f"alone on {which} GPU"


def _departures(job: JobHistory, evidence: JobEvidence) -> str | None:
    if len(evidence.ended) > 1:
        return f"Its processes on {gpus_named(evidence.ended)} have ended."
    if evidence.ended:
        return f"Its process on {gpu_named(evidence.ended[0], job)} has ended."
    return None


def _missing_ranks(evidence: JobEvidence) -> str | None:
    processes = [process for each in evidence.gpus for process in each.processes]
    seen = set(known(processes, "rank"))
    expected = max(known(processes, "rank_count"), default=0)
    if not seen or len(seen) >= expected:
        return None
    return f"Only {len(seen)} of its {expected} ranks are in view: the others have ended, or are on other nodes."
