"""`gputui report --group user`: the GPU time that each person held, and what became of it.

Each sample of a GPU is shared out among those who are on it, so the rows add up to the whole.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.history.activity import Activity, ActivityReader, PowerRange
from gputui.history.unlisted import UnlistedUse
from gputui.model import thresholds
from gputui.model.gpu import Gpu
from gputui.model.job import computes, is_stray_context, known, largest_holdings
from gputui.model.process import Process
from gputui.model.query import Query
from gputui.model.snapshot import VERSION, Snapshot
from gputui.recording.batches import BatchReader
from gputui.recording.catalog import Part, ShowProgress, Warn
from gputui.recording.selection import Selection


class PersonSummary(Struct):
    """Field names are the JSON keys. Times are summed over GPUs."""

    user: Optional[str]
    gpu_seconds: float
    idle_seconds: Optional[float]
    waiting_seconds: Optional[float]
    unjudged_seconds: float  # in which it is unknown whether they worked
    energy_joules: Optional[float]
    unmetered_seconds: float  # with no reading of power


class PeopleReport(Struct, kw_only=True):
    version: int = VERSION
    start: Instant
    end: Instant
    hosts: list[str]
    gpu_count: int
    observed_seconds: float  # summed over GPUs, whether anyone held them or not
    users: list[PersonSummary]
    total: PersonSummary


class _Spender(NamedTuple):
    """A user, or a job whose user may turn up later. With neither, it is someone unknown."""

    user: str | None = None
    job: str | None = None


class _Spending:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(Activity, 0.0)
        self.spin_seen_seconds = 0.0  # in which waiting could have been told from work
        self.metered_seconds = 0.0
        self.joules = 0.0


class _WatchedGpu:
    def __init__(self, power: PowerRange) -> None:
        self.reader = ActivityReader(power)
        self.unlisted_use = UnlistedUse(thresholds.PATIENCE_SECONDS)
        self.last_seen = -math.inf


def report_on_people(
    parts: Sequence[Part], selection: Selection, warn: Warn, progress: ShowProgress
) -> PeopleReport | None:
    """Everyone's samples are read, so that a person's share is the same with -u as without."""
    tally = PeopleTally()
    for part in parts:
        if part.header and part.header.run_id and part.header.user:
            tally.owners[part.header.run_id] = part.header.user
    everyone = Selection(Query(gpus=selection.query.gpus), selection.since, selection.until)
    for snapshot in BatchReader(everyone, warn, progress).read(parts):
        tally.add(snapshot)
    return tally.report(selection.query)


class PeopleTally:
    def __init__(self) -> None:
        self.owners: dict[str, str] = {}  # by job
        self._uids: dict[str, int | None] = {}
        self._spendings: dict[_Spender, _Spending] = defaultdict(_Spending)
        self._gpus: dict[tuple[str, str], _WatchedGpu] = {}
        self._power: dict[tuple[str, str | None], PowerRange] = defaultdict(PowerRange)
        self._start = self._end = self._observed = 0.0

    def add(self, snapshot: Snapshot) -> None:
        if snapshot.error:
            return
        now, largest = snapshot.time, largest_holdings(snapshot.processes)
        by_gpu = defaultdict(list)
        for process in snapshot.processes:
            by_gpu[process.gpu].append(process)
            if process.user:
                self._uids[process.user] = process.uid
            if process.user and process.job:
                self.owners[process.job] = process.user
        for gpu in snapshot.gpus:
            watched = self._watched(snapshot.host, gpu)
            span = now - watched.last_seen
            if gpu.error or gpu.stale_seconds or span <= 0:
                continue
            span = span if span <= snapshot.gap_seconds else 0
            watched.last_seen = self._end = now
            self._start = self._start or now
            self._observed += span
            activity = watched.reader.read(gpu)
            watched.unlisted_use.changes(gpu, now)
            processes = _at_work(gpu, by_gpu[gpu.index], largest)
            if processes:
                processes += _unseen(gpu, by_gpu[gpu.index])
                self._share_out(gpu, processes, span, activity, watched)
            elif _is_held_whole(gpu) or (watched.unlisted_use.is_in_use and not by_gpu[gpu.index]):
                self._charge(_Spender(job=gpu.allocated_to), gpu, span, span, activity, watched)

    def _watched(self, host: str, gpu: Gpu) -> _WatchedGpu:
        if (host, gpu.key) not in self._gpus:
            self._gpus[host, gpu.key] = _WatchedGpu(self._power[host, gpu.name])
        return self._gpus[host, gpu.key]

    def _share_out(
        self,
        gpu: Gpu,
        processes: list[Process],
        span: float,
        activity: Activity,
        watched: _WatchedGpu,
    ) -> None:
        shares = _time_shares(gpu, processes)
        if _is_only_the_desktop(gpu, processes):
            activity = Activity.IDLE
        loads = _loads(processes) if len(shares) > 1 and activity is not Activity.IDLE else {}
        for spender, share in shares.items():
            own_activity = activity
            if loads:
                energy_share = loads[spender] / sum(loads.values())
            else:
                energy_share = share / sum(shares.values()) if gpu.instances else share
            if share < 1 and activity is not Activity.IDLE and not loads.get(spender):
                own_activity = Activity.UNKNOWN  # the load may be all a neighbour's
            if gpu.instances:
                own_activity = _activity_on_slices(gpu, spender, processes)
            self._charge(spender, gpu, span * share, span * energy_share, own_activity, watched)

    def _charge(
        self,
        spender: _Spender,
        gpu: Gpu,
        seconds: float,
        powered_seconds: float,
        activity: Activity,
        watched: _WatchedGpu,
    ) -> None:
        spending = self._spendings[spender]
        spending.seconds[activity] += seconds
        if gpu.power_watts is not None:
            spending.metered_seconds += seconds
            spending.joules += gpu.power_watts * powered_seconds
        can_see_spinning = gpu.power_watts is not None or watched.reader.moved_memory
        if can_see_spinning and activity is not Activity.UNKNOWN and not gpu.instances:
            spending.spin_seen_seconds += seconds

    def report(self, query: Query) -> PeopleReport | None:
        by_user: dict[str | None, list[_Spending]] = defaultdict(list)
        for spender, spending in self._spendings.items():
            user = spender.user or self.owners.get(spender.job or "")
            if query.admits_user(user, self._uids.get(user or "")):
                by_user[user].append(spending)
        if not by_user:
            return None
        users = [_summary(user, spendings) for user, spendings in by_user.items()]
        seen = [host for (host, _), gpu in self._gpus.items() if gpu.last_seen > 0]
        return PeopleReport(
            start=Instant(self._start),
            end=Instant(self._end),
            hosts=sorted(set(seen)),
            gpu_count=len(seen),
            observed_seconds=round(self._observed, 1),
            users=sorted(users, key=lambda each: (-each.gpu_seconds, each.user or "")),
            total=_summary(None, [each for spendings in by_user.values() for each in spendings]),
        )


def _is_only_the_desktop(gpu: Gpu, at_work: list[Process]) -> bool:
    """Whether the little load that the GPU has is that of its other processes."""
    has_others = (gpu.process_count or 0) > len(at_work)
    is_light = (
        gpu.utilization_percent is not None and gpu.utilization_percent < thresholds.LOADED_PERCENT
    )
    return has_others and is_light and all(each.utilization_percent == 0 for each in at_work)


def _activity_on_slices(gpu: Gpu, spender: _Spender, processes: list[Process]) -> Activity:
    own = {each.instance for each in processes if _spender_of(each) == spender}
    of_others = {each.instance for each in processes if _spender_of(each) != spender}
    loads = [part.utilization_percent for part in gpu.instances if part.index in own]
    if not loads or None in loads or (any(loads) and own & of_others):
        return Activity.UNKNOWN
    return Activity.WORKING if any(loads) else Activity.IDLE


def _is_held_whole(gpu: Gpu) -> bool:
    """By the job that it was given to. With slices or others on it, that job's part is unknown."""
    return bool(gpu.allocated_to) and not gpu.instances and not gpu.compute_user_count


def _at_work(gpu: Gpu, processes: Iterable[Process], largest: dict[int, int]) -> list[Process]:
    """Not a desktop's programs, a context that is never used, or MPS's own server."""
    kept = []
    for process in processes:
        does_no_work = process.is_mps_server or is_stray_context(process, largest)
        if computes(process, gpu) and not does_no_work:
            kept.append(process)
    return kept


def _unseen(gpu: Gpu, listed: list[Process]) -> list[Process]:
    """Stands for other people's processes, which the recording of a run leaves out."""
    users = {process.uid for process in listed if process.type != "G"}
    is_whole = (gpu.process_count or 0) <= len(listed)
    if is_whole or gpu.instances or (gpu.compute_user_count or 0) <= len(users):
        return []
    load = None
    if gpu.utilization_percent is not None:
        load = max(gpu.utilization_percent - sum(known(listed, "utilization_percent")), 0)
    return [Process(0, gpu.index, utilization_percent=load)]


def _spender_of(process: Process) -> _Spender:
    return _Spender(process.user) if process.user else _Spender(job=process.job)


def _time_shares(gpu: Gpu, processes: list[Process]) -> dict[_Spender, float]:
    """A GPU, or each MIG slice by its part of the memory, goes in equal parts to those on it."""
    sizes: dict[int | None, int | None] = {
        each.index: each.memory_total_bytes for each in gpu.instances
    }
    spenders_by_slice: dict[int | None, set[_Spender]] = defaultdict(set)
    has_sizes = gpu.memory_total_bytes and all(sizes.get(each.instance) for each in processes)
    for process in processes:
        spenders_by_slice[process.instance if has_sizes else None].add(_spender_of(process))
    shares: dict[_Spender, float] = defaultdict(float)
    for index, spenders in spenders_by_slice.items():
        part = 1.0 if index is None else (sizes[index] or 0) / (gpu.memory_total_bytes or 1)
        for spender in spenders:
            shares[spender] += part / len(spenders)
    return shares


def _loads(processes: list[Process]) -> dict[_Spender, float]:
    """Each spender's utilization. Empty unless all are known, which they are not under MPS."""
    loads: dict[_Spender, float] = defaultdict(float)
    for process in processes:
        if process.utilization_percent is None or "M" in process.type:
            return {}
        loads[_spender_of(process)] += process.utilization_percent
    return dict(loads) if any(loads.values()) else {}


def _summary(user: str | None, spendings: Sequence[_Spending]) -> PersonSummary:
    seconds = {activity: sum(each.seconds[activity] for each in spendings) for activity in Activity}
    held, unjudged = sum(seconds.values()), seconds[Activity.UNKNOWN]
    metered = sum(each.metered_seconds for each in spendings)
    could_spin = any(each.spin_seen_seconds for each in spendings) or seconds[Activity.SPINNING]
    return PersonSummary(
        user=user,
        gpu_seconds=round(held, 1),
        idle_seconds=round(seconds[Activity.IDLE], 1) if held > unjudged else None,
        waiting_seconds=round(seconds[Activity.SPINNING], 1) if could_spin else None,
        unjudged_seconds=round(unjudged, 1),
        energy_joules=round(sum(each.joules for each in spendings), 1) if metered else None,
        unmetered_seconds=round(max(held - metered, 0), 1),
    )
