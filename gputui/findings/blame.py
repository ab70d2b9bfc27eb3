"""What a profile adds to a finding: the line at which the time goes, the cause, and what to do about it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.findings.wording import sentences, stacks_advice
from gputui.history.job import JobHistory, TakenProfile
from gputui.model import profile as kinds
from gputui.model import thresholds
from gputui.model.finding import Finding, Rank
from gputui.model.job import known
from gputui.model.profile import Profiled, ProfileGroup, Share, fractions, samples_in
from gputui.model.stacks import is_own_code

PROFILED_KINDS = ("underused", "slowed", "waiting", "stalled")
_MOST_NAMED = 4
_IN_STEP = (kinds.GPU, kinds.RANKS, kinds.LAUNCHING)  # where a rank may be waiting for others
_MAY_HIDE_THE_GPU = (kinds.OWN_PYTHON, kinds.UNKNOWN, kinds.COPYING, kinds.LAUNCHING)
_CAUSES_BY_WAIT = {kinds.NETWORK: "network", kinds.DISK: "io", kinds.SLEEP: "sleep"}
_CAUSES_BY_KIND = {
    kinds.SAVING: "saving",
    kinds.COMPILING: "compiling",
    kinds.COPYING: "copying",
    kinds.LAUNCHING: "launches",
    kinds.OWN_PYTHON: "python",
    kinds.RANKS: "ranks",
}
_MORE_WORKERS = "start more workers (num_workers in PyTorch)"
_INPUT_ADVICE = {
    "network": f"Copy the data to a local disk first, or {_MORE_WORKERS}: they need few cores.",
    "io": "Copy the data to a local disk first, or pack small files into large ones.",
    "sleep": f"Its input waits at {{line}} rather than computes. Remove that wait, or {_MORE_WORKERS}.",
    "workers": f"Make {{line}} cheaper, or {_MORE_WORKERS}.",
    "main_process": "Prepare the input in workers (num_workers in PyTorch), or make {line} cheaper.",
    "input": "Look at how batches reach it: their size, pin_memory and persistent_workers.",
}
_OUT_OF_THE_LOOP = "Take the wait at {line} out of the loop, or leave it to a background thread."
_ADVICE = {
    "network": _OUT_OF_THE_LOOP,
    "io": _OUT_OF_THE_LOOP,
    "sleep": _OUT_OF_THE_LOOP,
    "saving": "Save less often, to a faster disk, or in the background.",
    "compiling": "Look for shapes that change, and so compile anew. In PyTorch, TORCH_LOGS=recompiles names them.",
    "copying": "Keep the data on the GPU, or copy it from pinned memory with non_blocking=True.",
    "launches": "Its time goes into many small launches: try larger batches, torch.compile or CUDA graphs.",
    "python": "Make {line} cheaper, run it less often, or move it to the GPU or to a worker.",
    "ranks": "Look for a slow rank, for uneven batches, and at the network.",
}
_STOP_ADVICE = {
    "network": "Check the server that {line} talks to, and give that call a time-out.",
    "io": "Check the file system that {line} uses.",
    "sleep": "Look at what {line} waits for.",
    "saving": "Check the file system that {line} writes to, and that every rank takes part if it gathers from them.",
    "compiling": "Compiling can take minutes. If it never ends, run without it.",
    "input": "Look for a worker that has died, and give the loader a time-out.",
    "ranks": "They are in different collectives: look for a branch that only some ranks take.",
}
_LONG_STEP_ADVICE = "Look at {line} for a long step or an endless loop."


class _Spent(NamedTuple):
    """The samples of one activity."""

    shares: list[Share]
    fraction: float

    @property
    def kind(self) -> str:
        return self.shares[0].kind

    @property
    def waits_on(self) -> str | None:
        counts: Counter[str | None] = Counter()
        for share in self.shares:
            counts[share.waits_on] += share.samples
        return counts.most_common(1)[0][0]

    @property
    def in_chief_function(self) -> list[Share]:
        by_function = defaultdict(list)
        for share in self.shares:
            if share.function:
                by_function[share.function, share.file].append(share)
        return max(by_function.values(), key=samples_in, default=[])

    @property
    def line(self) -> str:
        """As in "augment (data.py:19)"."""
        if not self.in_chief_function:
            return "that code"
        share = self.in_chief_function[0]
        if not share.file:
            return f"the kernel's {share.function}"
        if share.function == "<module>":
            return share.location
        return f"{share.function} ({share.location})"

    def in_words(self, activity: str | None = None) -> str:
        """As in "68% saving, in main (train.py:88)"."""
        words = f"{self.fraction:.0%} {activity or self.shares[0].activity}"
        if not self.in_chief_function:
            return words
        is_spread = (
            samples_in(self.in_chief_function)
            < samples_in(self.shares) * thresholds.ONE_FUNCTION_SHARE
        )
        return f"{words}, {'most of all in' if is_spread else 'in'} {self.line}"


def with_profile(job: JobHistory, finding: Finding) -> Finding:
    """The same finding, if it has its profile already, or none was taken while it held."""
    if finding.kind not in PROFILED_KINDS or finding.profile or not job.profiles:
        return finding
    taken = _taken_during(job, finding)
    groups = _groups(tuple(each.profiled for each in taken))
    finding = replace(finding, profile=groups)
    read = [group for group in groups if group.samples]
    if not read:
        return finding
    if all(group.hint for group in read):
        return _without_frames(finding, read[0])
    read = [group for group in read if not group.hint]
    if finding.kind in ("stalled", "waiting"):
        return _of_the_odd_one(job, finding, read, taken)
    return _of_the_time_lost(job, finding, read, taken)


def _taken_during(job: JobHistory, finding: Finding) -> list[TakenProfile]:
    taken = []
    for period in finding.held:
        until = period.until or math.inf
        taken += [each for each in job.profiles if period.since <= each.middle <= until]
    if finding.kind == "waiting":  # its latest long wait says more than the short ones around it
        latest = max((each.standstill_start for each in taken), default=0)
        taken = [each for each in taken if each.standstill_start == latest]
    by_process = defaultdict(list)
    for each in taken:
        by_process[_key(each)].append(each)
    return [each for of_one in by_process.values() for each in of_one[-thresholds.PROFILES_ADDED :]]


def _key(taken: TakenProfile) -> tuple[str, int]:
    return taken.profiled.host, taken.profiled.process.pid


@lru_cache(maxsize=16)  # a finding is made anew every few seconds
def _groups(profiled: tuple[Profiled, ...]) -> tuple[ProfileGroup, ...]:
    return tuple(kinds.profile_groups(profiled))


def _activities(shares: Sequence[Share]) -> list[_Spent]:
    """The largest first."""
    by_activity = defaultdict(list)
    for share in shares:
        by_activity[share.activity].append(share)
    total = samples_in(shares)
    spent = [_Spent(alike, samples_in(alike) / total) for alike in by_activity.values()]
    return sorted(spent, key=lambda each: -each.fraction)


def _without_frames(finding: Finding, group: ProfileGroup) -> Finding:
    spent = _activities(group.shares)[0]
    if spent.in_chief_function:
        finding = _saying(finding, group, _sentence(finding, group, spent))
    return replace(finding, advice=sentences(finding.advice, group.hint))


def _of_the_time_lost(
    job: JobHistory, finding: Finding, groups: list[ProfileGroup], taken: Sequence[TakenProfile]
) -> Finding:
    """For a job that runs, but slowly. Ranks that wait for others come last, as the victims."""
    suspects = []
    for group in groups:
        load = _load(group, taken)
        spent = next((each for each in _activities(group.shares) if each.kind != kinds.GPU), None)
        if (
            spent is None
            or 1 - load < thresholds.BLAMED_IDLE_SHARE
            or not _is_to_blame(group, spent, load)
        ):
            continue
        if spent.kind != kinds.LAUNCHING or finding.kind == "underused":
            suspects.append((group, spent))
    if not suspects:
        return finding
    group, spent = min(suspects, key=lambda suspect: suspect[1].kind in _IN_STEP)
    finding = _saying(finding, group, _sentence(finding, group, spent))
    return _blaming(job, finding, group, spent, is_a_stop=False)


def _of_the_odd_one(
    job: JobHistory, finding: Finding, groups: list[ProfileGroup], taken: Sequence[TakenProfile]
) -> Finding:
    """For a job that has stopped, or waits for a few of its ranks."""
    awaited = {(rank.host, rank.pid) for rank in finding.waits_for}
    odd, *rest = sorted(groups, key=lambda group: awaited.isdisjoint(_members(group)))
    others = max(rest, key=lambda group: len(group.processes), default=None)
    spent = _most_in_excess(odd, others)
    is_a_stop = finding.kind == "stalled" or spent.fraction > thresholds.STANDSTILL_SHARE
    is_telling = spent.fraction >= thresholds.BLAMED_SHARE and spent.kind not in _IN_STEP
    if not is_a_stop and not is_telling:
        return finding
    said = _sentence(finding, odd, spent)
    load = _load(odd, taken)
    is_to_blame = is_telling and _is_to_blame(odd, spent, load)
    if others:
        theirs = _activities(others.shares)[0]
        # A launch or a backward pass that never returns is a wait.
        activity = "waiting" if is_a_stop and theirs.kind == kinds.LAUNCHING else None
        said += f" {_capital(_who(finding, others))} spent {theirs.in_words(activity)}."
        if is_telling and theirs.kind in _IN_STEP:
            # Equal ranks would hide equal waits for the GPU, unless this one's GPU hangs.
            is_to_blame |= _is_to_blame(odd, spent, 0) and load * 100 < thresholds.SPINNING_PERCENT
            if is_to_blame and not awaited:
                said = f"The others wait for {_who(finding, odd)}. {said}"
                finding = replace(finding, waits_for=_ranks(odd, taken))
        is_to_blame |= spent.kind == theirs.kind == kinds.RANKS and spent.line != theirs.line
    finding = _saying(finding, odd, said)
    # The rule may know better whom they wait for, as for a rank that has ended.
    if not is_to_blame or (awaited and awaited.isdisjoint(_members(odd))):
        return finding
    return _blaming(job, finding, odd, spent, is_a_stop)


def _members(group: ProfileGroup) -> set[tuple[str, int]]:
    return {(each.host, each.pid) for each in group.processes}


def _ranks(group: ProfileGroup, taken: Sequence[TakenProfile]) -> tuple[Rank, ...]:
    gpus = {_key(each): each.profiled.process.gpu for each in taken}
    return tuple(
        Rank(each.host, gpus[each.host, each.pid], each.pid, each.rank) for each in group.processes
    )


def _most_in_excess(group: ProfileGroup, others: ProfileGroup | None) -> _Spent:
    """What these ranks do, and the others do not."""
    usual = fractions(others.shares) if others else {}
    return max(
        _activities(group.shares),
        key=lambda spent: spent.fraction - usual.get(spent.shares[0].activity, 0),
    )


def _load(group: ProfileGroup, taken: Sequence[TakenProfile]) -> float:
    """Of those ranks' GPUs while they were sampled, as a share. Where it is unknown, it may be full."""
    members = _members(group)
    percents = known((each for each in taken if _key(each) in members), "utilization_percent")
    return units.mean_of(percents) / 100 if percents else 1


def _is_to_blame(group: ProfileGroup, spent: _Spent, load: float) -> bool:
    """`if loss > 1`, a copy and a launch may each wait for the GPU, though only while that is busy."""
    if spent.fraction < thresholds.BLAMED_SHARE or spent.waits_on == kinds.SIGNAL:
        return False
    if spent.kind not in _MAY_HIDE_THE_GPU:
        return True
    if spent.waits_on:  # outside the user's code, that is a notebook between two cells
        return any(is_own_code(share.file) for share in spent.in_chief_function)
    plain_waits = samples_in(each for each in group.shares if each.kind in (kinds.GPU, kinds.RANKS))
    hidden_waits = max(load - plain_waits / group.samples, 0)
    return spent.fraction - hidden_waits >= thresholds.SURELY_BLAMED_SHARE


def _of_its_workers(group: ProfileGroup, spent: _Spent) -> _Spent | None:
    """Their chief work, if it is their input that the group waits for."""
    if spent.kind != kinds.INPUT or spent.waits_on not in (kinds.WORKERS, None):
        return None
    working = [share for share in group.worker_shares if share.kind != kinds.IDLE]
    if not working:
        return None
    # Each of them counts as input, so what sets them apart is what they wait on.
    waits_on = _Spent(working, 0).waits_on
    chief = [share for share in working if share.waits_on == waits_on]
    return _Spent(chief, samples_in(chief) / group.worker_samples)


def _sentence(finding: Finding, group: ProfileGroup, spent: _Spent) -> str:
    said = f"{_capital(_who(finding, group))} spent {spent.in_words(_with_its_wait(spent))}."
    if workers := _of_its_workers(group, spent):
        whose = "Its" if len(group.processes) == 1 else "Their"
        activity = kinds.WAITS.get(workers.waits_on or "", "working")
        said += f" {whose} {counted(group.worker_count, 'worker')} spent"
        said += f" {workers.in_words(activity)}."
    return said


def _with_its_wait(spent: _Spent) -> str:
    return replace(spent.shares[0], waits_on=spent.waits_on).activity_and_wait


def _who(finding: Finding, group: ProfileGroup) -> str:
    count = len(group.processes)
    if len(finding.profile) == 1:
        return "it" if count == 1 else f"its {count} processes"
    if len(group.ranks) == count:
        return f"{'rank' if count == 1 else 'ranks'} {listed(group.ranks, _MOST_NAMED)}"
    pids = [each.pid for each in group.processes]
    return f"{'PID' if count == 1 else 'PIDs'} {listed(pids, _MOST_NAMED)}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _saying(finding: Finding, group: ProfileGroup, said: str) -> Finding:
    """After the first sentence, since the overview shows only the start of a message."""
    first, stop, rest = finding.message.partition(". ")
    samples = counted(group.samples, "sample")
    basis = f"That is from a profile of {units.duration(group.seconds)} ({samples})."
    return replace(finding, message=sentences(first + stop.strip(), said, basis, rest))


def _blaming(
    job: JobHistory, finding: Finding, group: ProfileGroup, spent: _Spent, is_a_stop: bool
) -> Finding:
    cause, culprit = _cause(group, spent, is_a_stop)
    if cause is None:
        return finding
    if spent.kind == kinds.INPUT and cause != "network" and finding.cause in ("cores", "io"):
        return finding  # the counters say why its input is slow
    advice = (_INPUT_ADVICE if spent.kind == kinds.INPUT else _ADVICE)[cause]
    if is_a_stop:
        advice = _STOP_ADVICE.get(cause, _LONG_STEP_ADVICE)
    advice = advice.format(line=culprit.line)
    if is_a_stop:
        advice = sentences(advice, stacks_advice(job, is_over=finding.until is not None))
    return replace(finding, cause=cause, advice=advice)


def _cause(group: ProfileGroup, spent: _Spent, is_a_stop: bool) -> tuple[str | None, _Spent]:
    """With the samples that show it, which may be those of its workers."""
    by_wait = _CAUSES_BY_WAIT.get(spent.waits_on or "")
    if spent.kind in (kinds.OWN_PYTHON, kinds.UNKNOWN) and by_wait:
        return by_wait, spent
    if spent.kind != kinds.INPUT:
        return _CAUSES_BY_KIND.get(spent.kind), spent
    workers = _of_its_workers(group, spent)
    # One worker that hangs stops the loader, and leaves the others idle.
    if workers and (is_a_stop or workers.fraction >= thresholds.BLAMED_SHARE):
        return _CAUSES_BY_WAIT.get(workers.waits_on or "", "workers"), workers
    if spent.waits_on == kinds.WORKERS:
        return "input", spent
    return by_wait or "main_process", spent
