"""All that has been seen: the hosts, the jobs, and which job has which GPU."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from operator import attrgetter

from gputui.history.assignment import Assignment
from gputui.history.gpu import LIVE, Depth, GpuHistory, ProcessHistory
from gputui.history.host import HostHistory, ProcessEvent
from gputui.history.job import JobHistory
from gputui.history.unlisted import UnlistedUse
from gputui.model import thresholds
from gputui.model.job import JobKey, computes, is_stray_context, job_key, largest_holdings
from gputui.model.snapshot import Snapshot

_EVENTS_KEPT = 2000
# A new process's command, job and rank are read in the background, and may come a sample or two late.
_SETTLING_SAMPLES = 3

# All that says which job has which GPU, and what sort of job that is.
_of_a_gpu = attrgetter("error", "stale_seconds", "allocated_to", "display_active", "instances")
_of_a_process = attrgetter(
    *("type", "gpu_memory_bytes", "job", "job_name", "rank_group", "rank_count"),
    *("command", "parent_command", "notebook", "user", "uid", "error"),
)

_Members = dict[JobKey, list[ProcessHistory]]


class History:
    def __init__(self, depth: Depth = LIVE, patience: float = thresholds.PATIENCE_SECONDS) -> None:
        self.hosts: dict[str, HostHistory] = {}
        self.jobs = JobIndex(patience, depth.ended_jobs)
        self.events: deque[ProcessEvent] = deque(maxlen=_EVENTS_KEPT)
        self.start = math.inf
        self.now = 0.0
        self._depth = depth

    def add(self, snapshot: Snapshot) -> HostHistory | None:
        """Returns None, and changes nothing, for a snapshot no newer than its host's latest."""
        host = self.hosts.get(snapshot.host)
        if host is None:
            host = self.hosts[snapshot.host] = HostHistory(snapshot, self._depth, self.events)
            self.start = min(self.start, snapshot.time)
        elif snapshot.time <= host.now:
            return None
        host.add(snapshot)
        self.jobs.add(host)
        if host.now > self.now:
            self.now = host.now
        return host


class _HostState:
    def __init__(self, patience: float) -> None:
        self.jobs: list[JobHistory] = []
        self.looked_at = -math.inf
        self.grounds: object = None  # on which its GPUs were last assigned
        self.unlisted_use: dict[GpuHistory, UnlistedUse] = defaultdict(
            lambda: UnlistedUse(patience)
        )
        self.unnamed_keys: dict[GpuHistory, JobKey] = {}

    def lose_sight(self, host: HostHistory) -> None:
        """In a gap between its samples, its jobs may have been elsewhere."""
        for job in self.jobs:
            for assignment in job.on(host):
                assignment.let_go()
        self.looked_at, self.grounds = -math.inf, None


class JobIndex:
    def __init__(self, patience: float, ended_kept: int) -> None:
        self.running: dict[JobKey, JobHistory] = {}
        self._ended: dict[JobKey, JobHistory] = {}
        self._ended_kept = ended_kept
        self._patience = patience
        self._hosts: dict[HostHistory, _HostState] = defaultdict(lambda: _HostState(patience))
        self._unnamed_count = 0

    def on(self, host: HostHistory) -> list[JobHistory]:
        return self._hosts[host].jobs

    def may_go_on(self, job: JobHistory) -> bool:
        return not job.has_ended or self._ended.get(job.key) is job

    def unlisted_use(self, host: HostHistory, gpu: GpuHistory) -> UnlistedUse:
        return self._hosts[host].unlisted_use[gpu]

    def add(self, host: HostHistory) -> None:
        state, now = self._hosts[host], host.now
        if host.snapshot.profiles:
            for job in state.jobs:  # first, since it may just have ended
                job.add_profiles(host)
        has_changed = host.samples_since_change < _SETTLING_SAMPLES
        if now - host.before > host.gap_seconds:
            state.lose_sight(host)
        for gpu in host.gpus:
            if not gpu.processes and gpu.last_seen == now:
                has_changed |= state.unlisted_use[gpu].changes(gpu.gpu, now)
        is_due = now - state.looked_at >= self._patience * thresholds.REASSIGN_PATIENCES
        if (has_changed or is_due) and not host.snapshot.error:
            grounds = _grounds(host.snapshot)
            is_starting = any(job.work_start is None for job in state.jobs)
            if has_changed or is_starting or grounds != state.grounds:
                self._assign_gpus(host, state)
            state.looked_at, state.grounds = now, grounds
        for job in state.jobs:
            job.advance(host)

    def _assign_gpus(self, host: HostHistory, state: _HostState) -> None:
        largest = largest_holdings(host.snapshot.processes)
        assigned: dict[JobHistory, list[Assignment]] = defaultdict(list)
        for gpu in host.gpus:
            members = self._members(host, gpu, state, largest)
            is_vacant = not members
            if is_vacant and gpu.gpu.allocated_to:
                members = {JobKey("scheduler", gpu.gpu.allocated_to): []}
            for key, processes in members.items():
                job = self.running.get(key) or self._begin(key, host, gpu)
                for part, there in gpu.by_slice(processes).items():
                    assignment = job.assignment(host, part)
                    assignment.is_vacant = is_vacant
                    if not is_vacant:
                        _occupy(assignment, there)
                    assigned[job].append(assignment)
        for job in state.jobs:
            if job not in assigned:
                self._leave(job, host)
        state.jobs = list(assigned)
        for job, assignments in assigned.items():
            job.assign_gpus(host, assignments)

    def _members(
        self, host: HostHistory, gpu: GpuHistory, state: _HostState, largest: dict[int, int]
    ) -> _Members:
        """The jobs that compute on a GPU, with their processes there."""
        if gpu.gpu.error or (gpu.gpu.stale_seconds and not gpu.processes):
            return _as_before(host, gpu, state.jobs)
        members: _Members = defaultdict(list)
        unnamed = []  # of which nothing but the PID is known
        for each in gpu.processes:
            if not computes(each.process, gpu.gpu) or is_stray_context(each.process, largest):
                continue
            key = job_key(host.name, each.process, gpu.gpu)
            if key.tie == "process":
                unnamed.append(each)
            else:
                members[key].append(each)
        if gpu.processes:
            state.unlisted_use.pop(gpu, None)
        if unnamed or (not gpu.processes and state.unlisted_use[gpu].is_in_use):
            members[self._unnamed_key(host, gpu, state)] += unnamed
        else:
            state.unnamed_keys.pop(gpu, None)
        return members

    def _unnamed_key(self, host: HostHistory, gpu: GpuHistory, state: _HostState) -> JobKey:
        """Where no process can be told, the GPUs that come into use together are one job."""
        if gpu.gpu.allocated_to:
            return JobKey("scheduler", gpu.gpu.allocated_to)
        if gpu not in state.unnamed_keys:
            starting = next(filter(self._is_starting, state.unnamed_keys.values()), None)
            self._unnamed_count += 1
            new = JobKey("gpus", str(self._unnamed_count), host.name)
            state.unnamed_keys[gpu] = starting or new
        return state.unnamed_keys[gpu]

    def _is_starting(self, key: JobKey) -> bool:
        job = self.running.get(key)
        if job is None or job.work_start is None:
            return True
        return job.last_seen - job.work_start < self._patience * thresholds.JOINING_PATIENCES

    def _begin(self, key: JobKey, host: HostHistory, gpu: GpuHistory) -> JobHistory:
        now = host.now
        job = self._ended.pop(key, None)
        if job:
            job.start_another_run(now)
            job.last_seen = now
        elif key.tie == "gpus" and (earlier := list(self.unlisted_use(host, gpu).backfill(gpu))):
            job = JobHistory(key, earlier[0].start, self._patience)
            job.last_seen = earlier[-1].end
            job.timeline.young_until += self._patience * thresholds.NEW_ON_THE_GPU_PATIENCES
            for sample in earlier:
                job.timeline.append(sample)
            job.work_start = job.timeline.work_start()
        else:
            job = JobHistory(key, now, self._patience)
        self.running[key] = job
        return job

    def _leave(self, job: JobHistory, host: HostHistory) -> None:
        job.assign_gpus(host, [])
        if job.pacer is host:
            job.pacer = None
        if not job.has_ended:
            return
        del self.running[job.key]
        if job.key.tie == "scheduler":
            self._ended[job.key] = job
        if len(self._ended) > self._ended_kept:
            del self._ended[next(iter(self._ended))]


def _grounds(snapshot: Snapshot) -> object:
    gpus = list(map(_of_a_gpu, snapshot.gpus))
    processes = list(map(_of_a_process, snapshot.processes))
    without_load = [not process.utilization_percent for process in snapshot.processes]
    return gpus, processes, without_load


def _occupy(assignment: Assignment, processes: list[ProcessHistory]) -> None:
    everyone = assignment.history.processes
    assignment.processes = processes
    assignment.neighbours = []
    if len(everyone) > len(processes):
        own = set(processes)
        assignment.neighbours = [each for each in everyone if each not in own]
    assignment.uses_mps = uses_mps(assignment.history)


def _as_before(host: HostHistory, gpu: GpuHistory, jobs: list[JobHistory]) -> _Members:
    """Nothing is known of who is there now, which is not to say that they left."""
    members: _Members = defaultdict(list)
    parts = [gpu, *gpu.slices.values()]
    for job in jobs:
        for assignment in job.on(host):
            if assignment.history in parts and assignment.processes and not assignment.is_vacant:
                members[job.key] += assignment.processes
    return members


def uses_mps(gpu: GpuHistory) -> bool:
    return any("M" in each.process.type or each.process.is_mps_server for each in gpu.processes)
