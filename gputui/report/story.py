"""One job, judged as a whole: how its time was spent, its findings, and what they say about its size."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.base.clock import Instant
from gputui.findings.bottleneck import Bottleneck, Room, bottleneck, room_beside
from gputui.findings.engine import Occurrence, explained, judge, merged
from gputui.findings.log import FindingLog
from gputui.findings.rules.progress import unjudged_silence, with_recovery
from gputui.findings.rules.underused import ReservedMemory, reserved_by, underuse
from gputui.findings.window import Means, Window, in_use
from gputui.history.assignment import Assignment
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.job import JobHistory
from gputui.history.timeline import State, joined
from gputui.model import thresholds
from gputui.model.finding import Finding
from gputui.model.job import Role
from gputui.model.metrics import PROCESS_UTILIZATION
from gputui.report.figures import JobSummary, tenths
from gputui.report.tallies import JobTally


class Story(NamedTuple):
    summary: JobSummary
    role: Role
    findings: list[Finding]
    gpus: set[GpuHistory]
    mean_load: float | None  # of the GPUs in use, while it was at work
    stoppage: Finding | None  # which took so much time that the figures say little about its needs
    doubt: str | None  # whether it was still at work when last seen
    blind_spot: str | None  # a part of its time that could not be judged
    is_underused: bool  # for most of its time
    is_starved: bool
    may_be_starved: bool
    reservation: ReservedMemory | None
    workers: int
    tasks_per_node: int

    @property
    def seconds(self) -> float:
        return self.summary.end - self.summary.start


def story_of(tally: JobTally, log: FindingLog, is_over: bool, has_succeeded: bool) -> Story:
    job = tally.history
    window = Window(job, is_whole=True, is_over=is_over)
    occurrences = judge(job, window, log.of_readings(job))
    if has_succeeded:  # in time after all
        occurrences = [each for each in occurrences if each.finding.kind != "overrun"]
        occurrences = _forgiven(job, occurrences)
    findings = [with_recovery(job, each) for each in merged(job, occurrences)]
    verdict = None
    if any(finding.kind == "underused" for finding in findings):
        verdict = underuse(job, window)
    if verdict and verdict.spell.total.seconds < window.total.seconds / 2:
        verdict = None
    summary, reservation = _summary(tally, window), reserved_by(job, window)
    if has_succeeded and summary.progress:
        summary.progress = replace(summary.progress, seconds_left=None)
    summary.bottleneck = _bottleneck(job, window, findings)
    if not reservation:
        summary.room = _room(job, window)
    has_a_cause = any(each.kind == "underused" and each.cause for each in findings)
    return Story(
        summary=summary,
        role=job.role,
        findings=findings,
        gpus={
            each.host.gpu(each.gpu.whole.key) or each.history for each in job.assignments.values()
        },
        mean_load=_own_load(job, window, summary),
        blind_spot=_blind_spot(job),
        stoppage=_stoppage(job, occurrences, has_succeeded),
        doubt=None if has_succeeded else _doubt(job, window),
        is_underused=verdict is not None,
        is_starved=verdict is not None and (verdict.is_starved or has_a_cause),
        may_be_starved=verdict is not None and verdict.may_be_starved,
        reservation=reservation,
        workers=tally.workers,
        tasks_per_node=_tasks_per_node(job),
    )


def _own_load(job: JobHistory, window: Window, summary: JobSummary) -> float | None:
    if not window.total.load_seconds:
        return None
    shared = [each for each in job.assignments.values() if each.was_shared_in(window.total)]
    if not shared:
        return window.total.mean_load
    load = summary.utilization_mean_percent
    histories = [process for each in shared for process in each.processes]
    is_told_apart = all(
        each.series.total(PROCESS_UTILIZATION).peak is not None for each in histories
    )
    # Otherwise it includes its neighbours', and says something only if it is low even so.
    return load if is_told_apart or (load or 0) < thresholds.HALF_UTILIZATION_PERCENT else None


def _blind_spot(job: JobHistory) -> str | None:
    seconds = max((each.drowned_seconds for each in job.assignments.values()), default=0)
    if seconds < max(job.patience, (job.last_seen - job.first_seen) * thresholds.PASSING_SHARE):
        return None
    return f"for {units.duration(seconds)} its share of a busy GPU read 0%, which may be a stall or a small share"


def _forgiven(job: JobHistory, occurrences: list[Occurrence]) -> list[Occurrence]:
    """In a job that has finished well, pauses that took little of its time are only notes."""
    pauses = [each for each in occurrences if each.finding.kind in ("stalled", "idle")]
    most_seconds = (job.last_seen - job.first_seen) * thresholds.PASSING_SHARE
    if sum(each.seconds for each in pauses) > most_seconds:
        return occurrences
    notes = [each._replace(finding=replace(each.finding, severity="note")) for each in pauses]
    return [each for each in occurrences if each not in pauses] + notes


def _own_gpus(job: JobHistory, window: Window) -> list[Assignment]:
    """Those that worked. There are none to judge if it shared one, or hardly worked."""
    total = window.total
    gpus = in_use(job, total.start, total.end)
    if not total.lasts(job.patience) or any(each.was_shared_in(total) for each in gpus):
        return []
    return gpus


def _bottleneck(job: JobHistory, window: Window, findings: list[Finding]) -> Bottleneck | None:
    """Only one that each of its GPUs has."""
    gpus, spans = _own_gpus(job, window), window.spans_of_work()
    if not gpus:
        return None
    found = bottleneck(Means.while_held(gpus, spans), gpus[0].gpu)
    if found is None:
        return None
    if found.kind == "small_kernels" and not any(each.kind == "shallow" for each in findings):
        return None  # another finding explains why it does so little
    for each in gpus:
        own = bottleneck(Means.while_held([each], spans), each.gpu)
        if own is None or own.kind != found.kind:
            return None
    return found


def _room(job: JobHistory, window: Window) -> Room | None:
    """Beside a job that keeps one GPU busy. A starved one would only starve the more."""
    gpus = _own_gpus(job, window)
    if len(gpus) != 1 or window.total.mean_load < thresholds.HIGH_UTILIZATION_PERCENT:
        return None
    (only,) = gpus
    means = Means.while_held(gpus, window.spans_of_work())
    peak_bytes = max(joined(phase).peak_memory_bytes for phase in window.phases)
    return room_beside(means, only.gpu, peak_bytes, len(only.processes))


def _last_process(job: JobHistory) -> ProcessHistory | None:
    histories = [each for assignment in job.assignments.values() for each in assignment.processes]
    return max(histories, key=lambda each: each.last_seen, default=None)


def _summary(tally: JobTally, window: Window) -> JobSummary:
    job = tally.history
    summary = JobSummary(
        job=job.id,
        name=job.name,
        start=Instant(job.first_seen),
        end=Instant(job.last_seen),
        gpu_count=job.gpu_count,
        cores_used_mean=tenths(tally.cores_used),
        memory_peak_bytes=tally.memory_peak,
        oom_kills=tally.oom_kills,
        progress=job.steps.outlook if job.steps else None,
    )
    _add_times(summary, job, window)
    if window.total.seconds:
        mean = window.total.utilization_seconds / window.total.seconds
        summary.utilization_mean_percent = tenths(mean)
    if last := _last_process(job):
        process = last.last_read
        summary.array_job = process.array_job
        summary.scheduler = process.scheduler
        summary.user = process.user
        summary.pid = process.pid
        summary.cores = process.job_cores
        summary.memory_limit_bytes = process.job_memory_limit_bytes
        summary.time_limit_seconds = process.time_limit_seconds
        if process.time_left_seconds is not None:  # it may have gone on without its GPUs
            summary.time_left_seconds = max(
                process.time_left_seconds - int(job.last_seen - last.last_seen), 0
            )
    return summary


def _add_times(summary: JobSummary, job: JobHistory, window: Window) -> None:
    phases = window.phases
    starting = joined(phases.starting).seconds
    rest = joined([*phases.steady, *phases.stops, *phases.undecided])
    if not starting and not rest.seconds:
        return
    waiting = rest.waited_seconds + rest.spun_seconds
    for stop in window.stops:
        occurrence = explained(job, window, stop)
        if occurrence and occurrence.finding.kind == "shallow":
            waiting -= stop.segment.spun_seconds  # nothing says that this kernel waits
    summary.starting_seconds = round(float(starting), 1)
    summary.waiting_seconds = round(float(waiting), 1)
    summary.idle_seconds = round(float(rest.idle_seconds), 1)
    summary.working_seconds = round(max(rest.seconds - waiting - rest.idle_seconds, 0.0), 1)


def _stoppage(
    job: JobHistory, occurrences: list[Occurrence], has_succeeded: bool
) -> Finding | None:
    lost = []
    for each in occurrences:
        if each.is_of_a_stop or each.finding.kind in ("waiting", "stalled"):
            lost.append(each)
    if not lost:
        return None
    last = max(lost, key=lambda each: each.finding.until or job.last_seen)
    if (last.finding.until or job.last_seen) >= job.last_seen and not has_succeeded:
        return last.finding
    least_seconds = (job.last_seen - job.first_seen) * thresholds.MAIN_TROUBLE_SHARE
    if sum(each.seconds for each in lost) >= least_seconds:
        return max(lost, key=lambda each: each.seconds).finding
    return None


def _doubt(job: JobHistory, window: Window) -> str | None:
    """So that the rules' silence is not taken for good news."""
    phases, current = window.phases, window.current
    if not window.stops and (silence := unjudged_silence(job)):
        return silence
    if current and phases.starting and phases.starting[-1] is current:
        return "it may still be starting" if job.occupied else None
    pause = phases.undecided[-1] if phases.undecided else None
    if pause is None or pause.state is not State.PAUSED or job.role is not Role.BATCH:
        return None
    if not pause.lasts(0) or any(phase and phase[-1].end > pause.end for phase in phases):
        return None
    usual = max((each.idle_seconds for each in phases.steady if each.rows == 1), default=0)
    least_seconds = max(job.patience * thresholds.DOUBTFUL_PAUSE_PATIENCES, usual)
    is_long = pause is current and job.work_start is not None and pause.seconds > least_seconds
    if not pause.spins and not is_long:
        return None
    doing = "read 100% but only waited" if pause.spins else "did no work"
    return f"it {doing} for its last {units.duration(pause.seconds)}, which may be the start of a stall"


def _tasks_per_node(job: JobHistory) -> int:
    last = _last_process(job)
    process = last.last_read if last else None
    if process is None or not process.cores or not process.job_cores:
        return 1
    # A task is bound to its share of the cores, and has a GPU.
    return max(min(round(process.job_cores / process.cores), len(job.assignments)), 1)
