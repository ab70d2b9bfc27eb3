"""GPUs that are bigger than their work: `underused`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.findings.rules.starvation import Starvation, mean_cores, starvation
from gputui.findings.window import Spell, Window, in_use
from gputui.findings.wording import finding, gpus_that, with_neighbours
from gputui.history.assignment import Assignment, frozen
from gputui.history.gpu import ProcessHistory
from gputui.history.job import JobHistory
from gputui.history.timeline import joined
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.job import Role
from gputui.model.mig import smaller_gpu

_BURSTS_ADVICE = (
    "It works in bursts, so look at what it does between them: input, CPU work or communication."
)
_FAINT_ADVICE = (
    "It hardly works, so look at what it does instead: input, CPU work or communication."
)
_SERVER_ADVICE = "It has room for more requests at once."
_RESERVING = {
    "vLLM": re.compile(r"\bvllm", re.IGNORECASE),
    "SGLang": re.compile(r"\bsglang", re.IGNORECASE),
    "JAX": re.compile(r"(?<![a-z])(jax|flax|maxtext)(?![a-z])", re.IGNORECASE),
    "TensorFlow": re.compile(r"tensorflow", re.IGNORECASE),
}


class Underuse(NamedTuple):
    """What both the finding and a report's advice are made from."""

    spell: Spell
    gpus: Sequence[Assignment]
    cause: Starvation | None
    is_starved: bool  # it would be as idle on a smaller GPU
    may_be_starved: bool


def underuse(job: JobHistory, window: Window) -> Underuse | None:
    half = thresholds.HALF_UTILIZATION_PERCENT
    spell = window.spell(lambda each: half * each.seconds - each.load_seconds)
    if spell is None:
        return None
    start, end = spell.total.start, spell.total.end
    gpus = in_use(job, start, end)
    if not gpus or any(each.did_video for each in gpus):
        return None
    if job.role is Role.SERVER:
        return Underuse(spell, gpus, None, is_starved=False, may_be_starved=False)
    processes = _on_first_host(gpus)
    cause = starvation(processes, start, end)
    hardly_works = joined(spell.segments).mean_load < thresholds.RESTING_PERCENT
    is_starved = bool(cause) or _is_bursty(spell) or hardly_works
    # A job that only has too little to compute keeps a core busy with launching kernels.
    cores = mean_cores(processes, start, end)
    sleeps = cores is not None and cores * 100 < thresholds.SPINNING_CPU_PERCENT
    has_workers = any(each.process.worker_count for each in processes)
    return Underuse(spell, gpus, cause, is_starved, is_starved or sleeps or has_workers)


def _is_bursty(spell: Spell) -> bool:
    """A segment at either end may reach into a phase of full work."""
    inner = spell.segments[1:-1] or spell.segments
    return max(segment.peak_load for segment in inner) >= thresholds.BURST_PERCENT


def _on_first_host(gpus: Sequence[Assignment]) -> list[ProcessHistory]:
    here = [each for gpu in gpus if gpu.host is gpus[0].host for each in gpu.processes]
    return list({each.process.pid: each for each in here}.values())


def underused(job: JobHistory, window: Window) -> Iterator[Finding]:
    verdict = underuse(job, window)
    if verdict is None:
        return
    spell, gpus = verdict.spell, frozen(verdict.gpus)
    whole = joined([segment for phase in window.phases for segment in phase])
    dated = joined(spell.segments)
    is_one_phase = spell.total.mean_load - dated.mean_load > thresholds.ANOTHER_PHASE_PERCENT
    is_one_phase |= spell.total.seconds - dated.seconds >= job.patience
    total = dated if is_one_phase else spell.total
    mean = f"{total.mean_load:.0f}%" if total.mean_load >= 1 else "under 1%"
    message = f"{gpus_that(gpus, 'averages', 'average')} {mean} utilization"
    if total.peak_load == whole.peak_load:  # any other would contradict the graph
        message += f" (peak {whole.peak_load:.0f}%)"
    size = gpus[0].gpu.memory_total_bytes
    is_from_another_phase = total.peak_memory_bytes * thresholds.HEADROOM < whole.peak_memory_bytes
    if whole.peak_memory_bytes and size and not is_from_another_phase:
        peak = units.size(whole.peak_memory_bytes)
        message += f", and memory peaked at {peak} of {units.size(size)}"
    message += "."
    advice = _advice(job, window, verdict, whole.peak_memory_bytes)
    if verdict.cause:
        message, advice = f"{message} {verdict.cause.evidence}", verdict.cause.advice
    everyone = with_neighbours(gpus)
    found = finding("underused", "note", everyone, message, advice, spell.since, spell.until)
    yield replace(found, cause=verdict.cause.cause if verdict.cause else None)


def _advice(job: JobHistory, window: Window, verdict: Underuse, peak_bytes: int) -> str:
    if job.role is Role.SERVER:
        return _SERVER_ADVICE
    if verdict.is_starved:
        return _BURSTS_ADVICE if _is_bursty(verdict.spell) else _FAINT_ADVICE
    if len(verdict.gpus) > 1:
        return "Check that its input keeps up, and compare a run on fewer GPUs."
    (only,) = verdict.gpus
    total = only.gpu.memory_total_bytes
    if not peak_bytes or not total or peak_bytes * thresholds.HEADROOM > total:
        return "Check that its input keeps up, and profile a step to see what the GPU waits for."
    advice = "Check that its input keeps up, and try a larger batch."
    is_whole_job = verdict.spell.total.seconds >= joined(window.phases.steady).seconds / 2
    if verdict.may_be_starved or only.host.snapshot.is_workstation or not is_whole_job:
        return advice
    smaller = smaller_gpu(only.gpu.whole, peak_bytes, total, verdict.spell.total.mean_load)
    if smaller and not reserved_by(job, window):
        advice += f" As it is, it would fit {smaller}."
    return advice


class ReservedMemory(NamedTuple):
    library: str
    is_certain: bool


def reserved_by(job: JobHistory, window: Window) -> ReservedMemory | None:
    """Some libraries take a fixed part of a GPU's memory at their start, whatever they need."""
    assignments = list(job.assignments.values())
    scripts = " ".join({each.process.script for one in assignments for each in one.processes})
    total = max(assignments, key=lambda each: each.worked_at).gpu.memory_total_bytes
    whole = joined([segment for phase in window.phases for segment in phase])
    share = whole.peak_memory_bytes / total if total else 0
    least_share, most_share = thresholds.JAX_SHARES
    for library, pattern in _RESERVING.items():
        # The servers reserve whatever part they are told to. The others can be told not to.
        if pattern.search(scripts) and (job.role is Role.SERVER or share >= least_share):
            return ReservedMemory(library, is_certain=True)
    # Other programs reach their peak only once they work.
    at_first = joined(window.phases.starting or window.phases.steady[:1]).peak_memory_bytes
    reached = at_first / (whole.peak_memory_bytes or 1)
    if least_share <= share <= most_share and reached >= thresholds.JAX_FLAT_MEMORY_SHARE:
        return ReservedMemory("JAX", is_certain=False)
    if share >= thresholds.RESERVED_NEARLY_ALL_SHARE and reached >= thresholds.FLAT_MEMORY_SHARE:
        return ReservedMemory("TensorFlow or vLLM", is_certain=False)
    return None
