"""Ranks that spin while a few others are elsewhere, slower or gone: `waiting`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.text import counted, listed
from gputui.findings.window import Spell, Stop, Window, in_use
from gputui.findings.wording import (
    agreeing,
    doings,
    finding,
    gpu_named,
    log_sentence,
    sentences,
    stacks_advice,
)
from gputui.history.assignment import frozen
from gputui.history.job import JobHistory
from gputui.history.timeline import Segment, State, is_dated_by_the_log, joined
from gputui.model import thresholds
from gputui.model.finding import Finding, Period, Rank
from gputui.model.job import GpuKey, JobGpu, Role

_MOST_NAMED = 4
_ENDED_ADVICE = "The others cannot go on without it. Find its last lines in the log"
_END_IT = ", and end the job: it holds its GPUs until a time-out or its time limit"
_ELSEWHERE_ADVICE = (
    "Look for work that only some ranks do, such as saving checkpoints or evaluating, "
    "and do it less often, in the background, or on all of them."
)
_HANG_ADVICE = (
    "Unless this is a long checkpoint or evaluation, the job hangs: "
    "look in the log of the rank that they wait for."
)
_SLOWER_ADVICE = (
    "The slowest rank sets the pace. Compare its input, its cores and its share of the work."
)
_UNSEEN_ADVICE = (
    "Look for a slow rank on another node, for uneven batches or input, and at the network."
)


def waiting_for_ended_ranks(job: JobHistory, window: Window, stop: Stop) -> Finding | None:
    evidence, ended = stop.evidence, stop.evidence.ended
    if evidence.role is not Role.BATCH or not stop.segment.spins or evidence.is_advancing:
        return None
    if not 0 < len(ended) <= len(evidence.gpus):
        return None
    message = f"{counted(len(evidence.gpus), 'GPU')} {agreeing(evidence.gpus, 'waits', 'wait')}"
    message += f" for {_named(job, ended)}"
    message += f", which {agreeing(ended, 'has', 'have')} ended."
    message += f" That has cost {units.age(stop.segment.spun_seconds)}."
    advice = _ENDED_ADVICE + (_END_IT if stop.until is None else "") + "."
    gpus = [*evidence.gpus, *ended]
    found = finding("waiting", "warning", gpus, message, advice, stop.since, stop.until)
    return replace(found, waits_for=tuple(map(_rank, ended)))


def waiting(job: JobHistory, window: Window) -> Iterator[Finding]:
    """For ranks that are alive: again and again, or once for long."""
    if job.role is not Role.BATCH or not job.has_peers:
        return
    long_waits = [each for each in window.steady if _is_long_wait(each, job.patience)]
    spell = _recurring(job, window)
    if spell is None and not long_waits:
        return
    periods = _periods(window, spell, long_waits)
    since, until = periods[0].since, periods[-1].until
    gpus = frozen(in_use(job, since, until or job.last_seen))
    lasts_now = bool(long_waits) and long_waits[-1] is window.current
    blamed = joined(long_waits)
    if lasts_now:
        blamed = long_waits[-1]
    elif spell:
        blamed = spell.total
    laggards = frozen([job.assignments[key] for key in _awaited(blamed, len(job.assignments))])
    total = spell.total if spell else window.total
    others = [each for each in gpus if each.key not in {laggard.key for laggard in laggards}]
    whom = f"for {_named(job, laggards)}"
    if not laggards:
        whom = "for each other, or for ranks that are not in view"
    share = _share(total)
    spend, their = agreeing(others, "spends", "spend"), agreeing(others, "its", "their")
    message = f"{counted(len(others), 'GPU')} {spend} {share:.0%} of {their} time waiting {whom}"
    message += f", which has cost {units.age(_cost(window))}."
    advice = _advice(laggards, total)
    ends_in_a_wait = bool(long_waits) and long_waits[-1] is job.timeline.current
    if ends_in_a_wait and len(long_waits) == 1:
        advice = _HANG_ADVICE
    if long_waits:
        message = sentences(message, _longest_wait(job, window, long_waits, laggards))
        advice = sentences(advice, stacks_advice(job, is_over=not lasts_now))
    present_share = _share(joined(window.recent)) if until is None else 0
    is_grave = long_waits or max(share, present_share) >= thresholds.WAITING_WARNING_SHARE
    severity = "warning" if is_grave else "note"
    found = finding("waiting", severity, [*others, *laggards], message, advice, since, until)
    waits_for = tuple(map(_rank, laggards))
    yield replace(found, waits_for=waits_for, periods=periods if len(periods) > 1 else ())


def _lost_seconds(segment: Segment) -> float:
    return segment.waited_seconds + segment.spun_seconds


def _share(total: Segment) -> float:
    return _lost_seconds(total) / (total.seconds or 1)


def _is_long_wait(segment: Segment, patience: float) -> bool:
    if segment.state is not State.WAITING or segment.rows > 1:
        return False
    return segment.lasts(patience) or is_dated_by_the_log(segment, patience)


def _start_of(wait: Segment) -> float:
    return (wait.evidence and wait.evidence.silent_since) or wait.start


def _cost(window: Window) -> float:
    """Over the whole job, with the time before it was found waiting."""
    steady = window.phases.steady
    return sum(map(_lost_seconds, steady)) + steady[0].start - _start_of(steady[0])


def _recurring(job: JobHistory, window: Window) -> Spell | None:
    spell = window.spell(
        lambda each: _lost_seconds(each) - each.seconds * thresholds.WAITING_NOTE_SHARE
    )
    if spell is None and window.is_whole and window.is_at_work:
        # What the live view warns of now is in the report, however small a part of the job it is.
        recent = joined(window.recent)
        if recent.lasts(job.patience) and _share(recent) >= thresholds.WAITING_WARNING_SHARE:
            spell = Spell(window.recent, recent, None)
    if spell is None:
        return None
    total = spell.total
    recurs = total.spinning_rows > 1 or total.slowed_seconds
    if not recurs or total.samples < 2 * thresholds.LEAST_SAMPLES:
        return None
    # Starved ranks get their input at different moments, and so seem to wait for each other in turn.
    is_starved = total.mean_load < thresholds.HALF_UTILIZATION_PERCENT
    if is_starved and not _awaited(total, len(job.assignments)):
        return None
    return spell


def _periods(window: Window, spell: Spell | None, long_waits: list[Segment]) -> tuple[Period, ...]:
    spans = [(_start_of(wait), window.until(wait)) for wait in long_waits]
    if spell:
        spans.append((spell.since, spell.until))
    periods: list[Period] = []
    for since, until in sorted(spans, key=lambda span: span[0]):
        if periods and (periods[-1].until is None or since <= periods[-1].until):
            before = periods.pop()
            since = before.since
            until = until and before.until and max(until, before.until)
        periods.append(Period(Instant(since), None if until is None else Instant(until)))
    return tuple(periods)


def _awaited(total: Segment, gpu_count: int) -> list[GpuKey]:
    """The few that account for the waiting, if a few do."""
    lost_to = total.awaited or {}
    most = max(lost_to.values(), default=0)
    laggards = [key for key, seconds in lost_to.items() if seconds > most / 2]
    if len(laggards) > gpu_count / 2 or most < _lost_seconds(total) * thresholds.BLAME_SHARE:
        return []
    return sorted(laggards)


def _longest_wait(
    job: JobHistory, window: Window, waits: list[Segment], laggards: Sequence[JobGpu]
) -> str:
    """Or the present one, which matters more."""
    is_over = waits[-1] is not window.current
    wait = max(waits, key=lambda each: each.seconds) if is_over else waits[-1]
    lasted = units.age(wait.seconds + wait.start - _start_of(wait))
    sentence = (
        f"The longest wait lasted {lasted}" if is_over else f"The latest wait has lasted {lasted}"
    )
    if wait.evidence is None:
        return f"{sentence}."
    if counts := doings(wait.evidence, laggards):
        verbs = (
            ("that rank was", "those ranks were")
            if is_over
            else ("that rank is", "those ranks are")
        )
        sentence += f", while {agreeing(laggards, *verbs)} {listed(counts)}"
    return sentences(f"{sentence}.", log_sentence(wait.evidence, job, is_over))


def _advice(laggards: Sequence[JobGpu], total: Segment) -> str:
    if not laggards:
        return _UNSEEN_ADVICE
    if total.slowed_seconds > total.waited_seconds / 2:
        return _SLOWER_ADVICE
    return _ELSEWHERE_ADVICE


def _rank(gpu: JobGpu) -> Rank:
    process = gpu.main_process
    if process is None:
        return Rank(gpu.host, gpu.gpu.index, None, None)
    return Rank(gpu.host, gpu.gpu.index, process.pid, process.rank)


def _named(job: JobHistory, gpus: Sequence[JobGpu]) -> str:
    names = []
    for gpu in gpus:
        rank = _rank(gpu).rank
        name = gpu_named(gpu, job)
        names.append(name if rank is None else f"rank {rank} ({name})")
    return listed(names, _MOST_NAMED)
