"""What has been seen of one job, across its hosts. Each sample of its GPUs adds to its timeline."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

from gputui.base.units import mean_of
from gputui.history.activity import IDLE, SPINNING, UNKNOWN, WORKING
from gputui.history.assignment import Assignment, frozen
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.host import HostHistory
from gputui.history.steps import StepHistory
from gputui.history.timeline import JobEvidence, Segment, State, Timeline
from gputui.model import thresholds
from gputui.model.job import (
    GpuKey,
    JobGpu,
    JobKey,
    Role,
    Stay,
    gpus_at_once,
    is_scheduled,
    job_name,
    known,
    role_of,
)
from gputui.model.metrics import UTILIZATION
from gputui.model.process import Process
from gputui.model.profile import Profiled

_PROFILES_KEPT = 2000  # of one process each: ten days of eight ranks, once an hour


class TakenProfile(NamedTuple):
    profiled: Profiled
    middle: float
    utilization_percent: float | None  # of the process's GPU meanwhile
    standstill_start: float  # of the long wait or pause in which it was taken, or 0


class JobHistory:
    def __init__(self, key: JobKey, now: float, patience: float) -> None:
        self.key = key
        self.name = "unlisted processes" if key.tie == "gpus" else key.name
        self.role = Role.BATCH
        self.patience = patience
        self.first_seen = self.last_seen = now
        self.has_ended = False
        self.has_peers = False  # it has had several ranks
        self.timeline = Timeline(now, patience)
        self.steps: StepHistory | None = None  # of the latest run whose log told of any
        self.profiles: deque[TakenProfile] = deque(maxlen=_PROFILES_KEPT)
        self.work_start: float | None = None  # of the present run, as soon as there was one
        self.assignments: dict[GpuKey, Assignment] = {}  # all that it ever had
        self.occupied: list[Assignment] = []
        self.vacant: list[Assignment] = []
        self.processes: list[ProcessHistory] = []  # each once, on however many GPUs it is
        self.pacer: HostHistory | None = None  # the host whose samples advance it
        self._on_host: dict[HostHistory, list[Assignment]] = {}
        self._layouts: dict[HostHistory, object] = {}
        self._logger: ProcessHistory | None = None  # the process whose log `steps` follows
        self._is_in_step = False
        self._was_there_at_first = False

    @property
    def id(self) -> str | None:
        """The scheduler's number for it."""
        if self.key.tie == "scheduler" and is_scheduled(self.key.name):
            return self.key.name
        return None

    @property
    def identity(self) -> Hashable:
        """Outside a scheduler, a command that is run again is another job."""
        if self.key.tie == "scheduler":
            return self.key
        return self.key, self.first_seen

    @property
    def gpu_count(self) -> int:
        """The most that it had at once. Slices of one GPU count as one."""
        stays: dict[tuple[str, int], list[Stay]] = defaultdict(list)
        for each in self.assignments.values():
            stays[each.host.name, each.gpu.index] += each.stays
        return gpus_at_once(stays.values())

    @property
    def standstill_start(self) -> float:
        """Of the wait or pause that it is in, once that is long. Otherwise 0."""
        current = self.timeline.current
        if current and current.state is not State.WORKING and current.lasts(self.patience):
            return current.start
        return 0

    def processes_on(self, host: HostHistory) -> dict[int, tuple[Process, Assignment]]:
        """By PID, each with the GPU on which it worked last."""
        assignments = sorted(self.on(host), key=attrgetter("worked_at"))
        return {
            each.process.pid: (each.process, one) for one in assignments for each in one.processes
        }

    def add_profiles(self, host: HostHistory) -> None:
        """Those of its processes that the host's latest snapshot carries."""
        now, processes = host.snapshot.time, self.processes_on(host)
        for profile in host.snapshot.profiles:
            if profile.pid in processes:
                process, assignment = processes[profile.pid]
                start = now - profile.age_seconds
                load = assignment.history.series.between(UTILIZATION, start, now).mean
                profiled, middle = (
                    Profiled(host.name, process, profile),
                    start + profile.seconds / 2,
                )
                self.profiles.append(TakenProfile(profiled, middle, load, self.standstill_start))

    def on(self, host: HostHistory) -> list[Assignment]:
        return self._on_host.get(host, [])

    def assignment(self, host: HostHistory, history: GpuHistory) -> Assignment:
        found = self.assignments.get((host.name, history.gpu.place))
        if found is None or found.history is not history:
            found = Assignment(host, history, host.now if self.assignments else self.first_seen)
            self.assignments[found.key] = found
        return found

    def assign_gpus(self, host: HostHistory, assignments: list[Assignment]) -> None:
        """Replaces those that it has on one host."""
        now = host.now
        for assignment in set(self.on(host)).difference(assignments):
            assignment.let_go()
        for assignment in assignments:
            assignment.hold()
        layout = [(each, each.is_vacant, each.processes) for each in assignments]
        if layout and layout == self._layouts.get(host) and host is not self.pacer:
            return  # what follows covers the whole job, so a job on many hosts leaves it to one
        self._layouts[host] = layout
        self._on_host[host] = assignments
        if not assignments:
            del self._on_host[host]
        before, processes_before = self.occupied, self.processes
        self._take_stock()
        self.has_ended = not self._on_host
        if self.has_ended:
            self.timeline.break_off()
            return
        all_left = not self.occupied
        if processes_before:
            all_left = all(each.ended for each in processes_before)
        if before and all_left and self.work_start is not None:
            self.start_another_run(now)
        elif before != self.occupied:
            self._note_ended_ranks(before, now)
        is_first_run = self.timeline.run_start == self.first_seen
        if self.processes and self.key.tie != "gpus" and is_first_run:
            self.name = job_name(self.processes[0].process)
        if host.samples <= 1 and now - self.first_seen < thresholds.LATE_HOST_SECONDS:
            self._was_there_at_first = True
        if self.work_start is None:
            self.timeline.young_until = self._young_until(now)

    def start_another_run(self, now: float) -> None:
        self.timeline.start_another_run(now)
        self.work_start = None
        self._was_there_at_first = False
        for assignment in self.assignments.values():
            assignment.rank_ended_at = None

    def _take_stock(self) -> None:
        held = [assignment for of_host in self._on_host.values() for assignment in of_host]
        held.sort(key=attrgetter("key"))
        self.occupied = [assignment for assignment in held if not assignment.is_vacant]
        self.vacant = [assignment for assignment in held if assignment.is_vacant]
        by_pid: dict[tuple[str, int], ProcessHistory] = {}
        for assignment in self.occupied:
            for each in assignment.processes:
                by_pid.setdefault((assignment.host.name, each.process.pid), each)
        self.processes = list(by_pid.values())
        if not self.occupied:
            return
        processes = self.latest_processes()
        self.role = min(set(map(role_of, processes)), key=list(Role).index, default=Role.BATCH)
        self.timeline.is_meant_to_work = self.role is Role.BATCH
        has_several_gpus = len(self.occupied) > 1
        self.has_peers |= has_several_gpus or max(known(processes, "rank_count"), default=0) > 1
        is_one_program = len({process.script for process in processes}) <= 1
        self._is_in_step = has_several_gpus and is_one_program and self.key.tie != "command"

    def latest_processes(self) -> list[Process]:
        return [each.process for each in self.processes]

    def _note_ended_ranks(self, before: list[Assignment], now: float) -> None:
        for assignment in set(before).difference(self.occupied):
            if all(each.ended for each in assignment.processes):
                assignment.rank_ended_at = now
        for assignment in self.occupied:
            assignment.rank_ended_at = None

    def _young_until(self, now: float) -> float:
        """Its time on the GPU counts too, since that follows its imports."""
        by_gpu = self.timeline.run_start + self.patience * thresholds.NEW_ON_THE_GPU_PATIENCES
        age: int | None = min(known(self.latest_processes(), "running_seconds"), default=None)
        if age is None:
            return by_gpu
        by_age = now - age + self.patience * thresholds.YOUNG_PATIENCES
        return by_age if self._was_there_at_first else max(by_age, by_gpu)

    def advance(self, host: HostHistory) -> None:
        """Takes the latest sample of each of its GPUs, if it is this host's turn to ask."""
        now, gap_seconds = host.now, host.gap_seconds
        span = now - self.last_seen
        if self.pacer is not host and self.pacer is not None and span < gap_seconds / 2:
            return
        self.pacer = host
        self.last_seen = now
        assignments = self.occupied
        if len(self._on_host) > 1:
            fresh_after = now - max(gap_seconds, thresholds.LATE_HOST_SECONDS)
            assignments = [each for each in assignments if each.history.last_seen >= fresh_after]
        span = span if 0 < span <= gap_seconds else 0
        sample = self._sample(assignments, now, span)
        self._follow_steps(now, span)
        self._add(sample)

    @property
    def present_steps(self) -> StepHistory | None:
        """None once the program that made them has ended, or its log tells no more."""
        return self.steps if self._logger and self._logger.process.progress else None

    def _follow_steps(self, now: float, span: float) -> None:
        if self._logger is None or self._logger.ended:
            self._logger = None
            for each in self.processes:
                if each.process.progress:
                    self._logger = each
                    self.steps = StepHistory(each.process.progress, now, self.patience)
                    break
        if self.steps and self._logger and (progress := self._logger.process.progress):
            self.steps.add(progress, now, span, self.occupied)

    def _add(self, sample: Segment | None) -> None:
        timeline = self.timeline
        if sample is None:
            timeline.break_off()
            return
        timeline.append(sample)
        if sample.state is not State.WORKING:
            self._keep_evidence()
        elif self.work_start is None:
            self.work_start = timeline.work_start()

    def _sample(self, assignments: list[Assignment], now: float, span: float) -> Segment | None:
        """None if what it does is unknown."""
        # A GPU that has not worked since then is left out of the load: it is idle, not slow.
        used_after = max(now - self.patience * thresholds.WINDOW_PATIENCES, self.work_start or 0)
        working = spinning = in_use = peak_memory = 0
        total_load = utilization = peak_load = 0.0
        lowest_load = 100.0
        resting = [each.key for each in self.vacant if each.history.activity is not UNKNOWN]
        idle = 0
        for each in assignments:
            gpu = each.gpu = each.history.gpu
            each.activity = each.history.activity
            own = each.load = gpu.utilization_percent or 0
            if each.neighbours or each.uses_mps or (gpu.process_count or 0) > len(each.processes):
                own = each.read_shared(span)
                if each.is_shared:
                    each.shared_at = now
                    each.shared_seconds += span
            if each.activity is WORKING:
                working += 1
                each.worked_at = now
                if gpu.encoder_percent or gpu.decoder_percent:
                    each.did_video = True
            elif each.activity is SPINNING:
                spinning += 1
                each.worked_at = now
            elif each.activity is IDLE:
                idle += 1
                resting.append(each.key)
            else:
                continue
            utilization += own
            if (gpu.memory_used_bytes or 0) > peak_memory:
                peak_memory = gpu.memory_used_bytes or 0
            if each.worked_at >= used_after:
                load = each.load
                in_use += 1
                total_load += load
                if load > peak_load:
                    peak_load = load
                if load < lowest_load:
                    lowest_load = load
        gpu_count = working + spinning + len(resting)
        if not gpu_count or (self.occupied and not working + spinning + idle):
            return None
        sample = Segment(State.WORKING, now, now, 1, span)
        sample.load_seconds = span * total_load / (in_use or 1)
        sample.utilization_seconds = span * utilization / gpu_count
        sample.peak_load = peak_load
        sample.peak_memory_bytes = peak_memory
        if resting:
            sample.resting = frozenset(resting)
        if spinning >= working + idle > 0:
            _mark_waiting(sample, assignments)
        elif not working:
            _mark_paused(sample, spins=spinning > 0)
        elif self._is_in_step and lowest_load <= thresholds.SLOW_RANK_PERCENT:
            _mark_slow_ranks(sample, assignments)
        return sample

    def _keep_evidence(self) -> None:
        """Of a wait or a pause that may become a finding, since a report is made when all is over."""
        segment = self.timeline.current
        if segment is None or not segment.lasts(0 if self.work_start is None else self.patience):
            return
        grain = self.patience * thresholds.SEGMENT_PATIENCES
        is_due = segment.evidence is None or segment.end - segment.evidence.time >= grain
        is_new = segment.samples <= 2 * thresholds.LEAST_SAMPLES  # a log may be found late
        if is_due or is_new:
            segment.evidence = self._evidence(segment)

    def _evidence(self, segment: Segment) -> JobEvidence:
        spinning = [each for each in self.occupied if each.activity is SPINNING]
        ended = []
        for each in self.assignments.values():
            if (each.rank_ended_at or -math.inf) >= segment.start - self.patience:
                ended.append(each)
        doing = {}
        for assignment in self.occupied:
            for process in assignment.processes:
                if words := process.doing(self.patience * thresholds.DOING_PATIENCES):
                    doing[assignment.host.name, process.process.pid] = words
        log_age = min(known(self.latest_processes(), "log_age_seconds"), default=None)
        steps, stepped_at = self.present_steps, None
        # A log is read a little late, so the last steps of its work may seem to fall in the pause.
        has_stepped = steps and steps.moved_at > segment.start + self._log_lag()
        if steps and (has_stepped or self._was_found_between_steps(steps)):
            stepped_at = steps.moved_at
        return JobEvidence(
            time=segment.end,
            role=self.role,
            has_worked=self.work_start is not None,
            has_peers=self.has_peers,
            gpus=frozen(self.occupied),
            vacant=[JobGpu(each.host.name, each.history.gpu) for each in self.vacant],
            ended=frozen(ended),
            spinning=frozen(spinning),
            is_near_idle=bool(spinning) and _is_near_idle(spinning[0]),
            doing=doing,
            log_age_seconds=log_age,
            silent_since=self._silent_since(segment, log_age),
            stepped_at=stepped_at,
            is_advancing=stepped_at is not None and steps is not None and not steps.has_stopped,
        )

    def _was_found_between_steps(self, steps: StepHistory) -> bool:
        """Its log had counted and then stopped short, so it is neither starting nor done."""
        was_found_so = self._was_there_at_first and self.work_start is None
        age = min(known(self.latest_processes(), "running_seconds"), default=0)
        is_of_this_run = steps.silence < age  # a log that is appended to has the last run's steps
        return (
            was_found_so and is_of_this_run and steps.has_stopped and not steps.progress.is_finished
        )

    def _log_lag(self) -> float:
        return min(thresholds.LOG_SLACK_SECONDS, self.patience / 2)

    def _silent_since(self, segment: Segment, log_age: float | None) -> float | None:
        """When a job stopped that was not seen to work. A log that only ever held its first lines says nothing."""
        was_found_so = self._was_there_at_first and self.work_start is None
        if log_age is None or not was_found_so:
            return None
        oldest = max(known(self.latest_processes(), "running_seconds"), default=math.inf)
        first_lines_age = oldest * thresholds.FIRST_LINES_SHARE - thresholds.LOG_SLACK_SECONDS
        written_at = segment.end - log_age
        steps = self.present_steps
        has_counted = steps is not None and self._was_found_between_steps(steps)
        if (log_age > first_lines_age and not has_counted) or written_at >= self.first_seen:
            return None
        return written_at


def _is_near_idle(assignment: Assignment) -> bool:
    knows_traffic = assignment.gpu.memory_bandwidth_percent is not None
    return knows_traffic and assignment.history.reader.is_near_idle(assignment.gpu)


def _mark_paused(sample: Segment, spins: bool) -> None:
    sample.state = State.PAUSED
    sample.paused_samples = 1
    if spins:
        sample.spun_seconds = sample.seconds
        sample.spinning_rows = 1
    else:
        sample.idle_seconds = sample.seconds


def _mark_waiting(sample: Segment, assignments: Sequence[Assignment]) -> None:
    sample.state = State.WAITING
    sample.waited_seconds = sample.seconds
    sample.spinning_rows = 1
    elsewhere = [each.key for each in assignments if each.activity in (WORKING, IDLE)]
    sample.awaited = dict.fromkeys(elsewhere, sample.seconds)


def _mark_slow_ranks(sample: Segment, assignments: Sequence[Assignment]) -> None:
    """Waits within each step are too short to see. The ranks that read 100% then draw no more than the slow one."""
    fast = [each for each in assignments if each.load >= thresholds.FAST_RANK_PERCENT]
    if len(fast) < len(assignments) / 2:
        return
    slow = [each for each in assignments if 0 < each.load <= thresholds.SLOW_RANK_PERCENT]
    fast_watts, slow_watts = _mean_watts(fast), _mean_watts(slow)
    if not fast_watts or not slow_watts:
        return
    if fast_watts > slow_watts * thresholds.SAME_WORK_POWER_FACTOR:
        return
    limit = fast[0].gpu.power_limit_watts
    if limit and fast_watts > limit * thresholds.AT_THE_LIMIT_SHARE:
        return  # there, equal power does not mean equal work
    lost_share = 1 - mean_of(each.load for each in slow) / mean_of(each.load for each in fast)
    sample.waited_seconds = sample.slowed_seconds = sample.seconds * lost_share
    sample.awaited = {each.key: sample.waited_seconds for each in slow}


def _mean_watts(assignments: Sequence[Assignment]) -> float | None:
    readings = [each.gpu.power_watts or 0 for each in assignments]
    if not readings or 0 in readings:
        return None
    return mean_of(readings)
