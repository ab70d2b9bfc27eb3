"""How a finding is made, and the phrases that several rules use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.text import counted, listed
from gputui.history.gpu import GpuHistory
from gputui.history.host import HostHistory
from gputui.history.job import JobHistory
from gputui.history.timeline import JobEvidence
from gputui.model import thresholds
from gputui.model.finding import Finding, Place
from gputui.model.gpu import GpuSlice
from gputui.model.job import JobGpu, computes

MOST_PIDS_IN_A_COMMAND = 8


def finding(
    kind: str,
    severity: str,
    gpus: Iterable[JobGpu],
    message: str,
    advice: str,
    since: float,
    until: float | None = None,
) -> Finding:
    gpus = sorted(gpus, key=attrgetter("key"))
    places = []
    for host, group in groupby(gpus, key=attrgetter("host")):
        here = list(group)
        indices = {each.gpu.index for each in here}
        pids = {process.pid for each in here for process in each.processes}
        places.append(Place(host, tuple(sorted(indices)), tuple(sorted(pids))))
    first, *others = places
    return Finding(
        kind,
        severity,
        first.gpus,
        first.pids,
        Instant(since),
        message,
        advice,
        first.host,
        until=None if until is None else Instant(until),
        other_hosts=tuple(others),
        slices=tuple(each.gpu.label for each in gpus if isinstance(each.gpu, GpuSlice)),
    )


def with_neighbours(gpus: Iterable[JobGpu]) -> list[JobGpu]:
    """For a trouble of the GPUs themselves, which concerns whoever computes on them."""
    found = []
    for each in gpus:
        others = [process for process in each.neighbours if computes(process, each.gpu)]
        found.append(each._replace(processes=[*each.processes, *others]))
    return found


def with_everyone(host: HostHistory, gpus: Iterable[GpuHistory]) -> list[JobGpu]:
    """The same, for a trouble that is no job's."""
    return with_neighbours(
        JobGpu(host.name, each.gpu, neighbours=[history.process for history in each.processes])
        for each in gpus
    )


def gpus_named(gpus: Sequence[JobGpu]) -> str:
    hosts = {each.host for each in gpus}
    if len(hosts) > 1:
        return f"{len(gpus)} GPUs on {len(hosts)} nodes"
    labels = [each.gpu.label for each in sorted(gpus, key=attrgetter("key"))]
    if len(labels) == 1:
        return f"GPU {labels[0]}"
    first = min(each.gpu.index for each in gpus)
    if len(labels) > 2 and labels == [str(first + step) for step in range(len(labels))]:
        return f"GPUs {labels[0]} to {labels[-1]}"
    return f"GPUs {listed(labels)}"


def gpus_that(gpus: Sequence[JobGpu], one: str, several: str) -> str:
    """As in "GPU 0 has" and "GPUs 0 to 3 have"."""
    return f"{gpus_named(gpus)} {agreeing(gpus, one, several)}"


def gpu_named(gpu: JobGpu, job: JobHistory) -> str:
    """With its host, if the job has several."""
    if any(host != gpu.host for host, _ in job.assignments):
        return f"{gpu.host} GPU {gpu.gpu.label}"
    return f"GPU {gpu.gpu.label}"


def agreeing(things: Sequence[object], one: str, several: str) -> str:
    """The form of a verb or pronoun that goes with them."""
    if len(things) == 1:
        return one
    return several


def holders(gpus: Sequence[JobGpu]) -> str:
    """As in "PID 7 holds 6.0G"."""
    pids = {(each.host, process.pid) for each in gpus for process in each.processes}
    held = sum(each.memory_bytes or 0 for each in gpus)
    amount = units.size(held) if held else "memory"
    if not pids:
        return f"something holds {amount}"
    if len(pids) > 1:
        return f"{counted(len(pids), 'process')} hold {amount}"
    _, pid = pids.pop()
    return f"PID {pid} holds {amount}"


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def doings(evidence: JobEvidence, gpus: Sequence[JobGpu]) -> Counter[str]:
    """How many of the processes on those GPUs were asleep, stopped and so on."""
    processes = dict.fromkeys((each.host, one.pid) for each in gpus for one in each.processes)
    return Counter(evidence.doing[key] for key in processes if key in evidence.doing)


def log_is_alive(evidence: JobEvidence, patience: float) -> bool:
    age = evidence.log_age_seconds
    return age is not None and age < patience * thresholds.LIVE_LOG_PATIENCES


def log_sentence(evidence: JobEvidence, job: JobHistory, is_over: bool) -> str | None:
    if evidence.log_age_seconds is None:
        return None
    if log_is_alive(evidence, job.patience):
        return "Its log went on meanwhile." if is_over else "Its log is still being written."
    if is_over:
        return "Its log was silent meanwhile."
    age = evidence.log_age_seconds + job.last_seen - evidence.time
    return f"Its log was last written {units.age(age)} ago."


def stacks_advice(job: JobHistory, is_over: bool) -> str | None:
    """Only where they can be had."""
    pids = [str(each.process.pid) for each in job.processes if each.process.stacks_readable]
    if is_over or not pids:
        return None
    choice = f"--pid {','.join(pids[:MOST_PIDS_IN_A_COMMAND])}"
    if job.id:
        choice = f"--job {job.id}"
    return f"`gputui stacks {choice}`, or w in the live view, shows where each process is."
