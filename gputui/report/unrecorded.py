"""A job summed up from what Slurm and its log know, where no recording tells."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple, Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.base import units
from gputui.base.background import BackgroundCalls
from gputui.base.clock import Instant
from gputui.base.errors import Failure
from gputui.base.text import clean
from gputui.collect.logs.errors import LogFailure, Weight
from gputui.collect.logs.outcome import JobLog, LogEnds, failure_in, progress_in
from gputui.collect.proc.files import user_name
from gputui.model import ending as causes
from gputui.model import thresholds
from gputui.model.ending import Ending, most_telling
from gputui.model.listed_job import instant
from gputui.model.progress import Progress
from gputui.model.snapshot import VERSION
from gputui.report.array import ArrayReport, Element, array_report
from gputui.report.figures import tenths
from gputui.slurm import accounting, commands
from gputui.slurm.accounting import JobRecord
from gputui.slurm.log_files import log_files

_LOG_SECONDS = 10.0  # without a single log being read, as on a mount that hangs
_SAMPLING_SECONDS = 30  # Slurm's default
_RECORD_IT = (
    "Start its command with `gputui run --` to learn what its GPUs did: "
    "idle and waiting time, stalls, and what to ask for."
)


class SlurmSummary(Struct, kw_only=True):
    """A job, or a component of a heterogeneous one. Field names are the JSON keys."""

    job: str
    name: str
    user: str
    state: str
    reason: Optional[str]
    cancelled_by: Optional[str]
    submitted: Optional[Instant]
    expected_start: Optional[Instant]
    start: Optional[Instant]
    end: Optional[Instant]
    elapsed_seconds: Optional[int]
    time_limit_seconds: Optional[int]
    nodes: Optional[str]
    node_count: int
    gpu_count: Optional[int]
    cores: Optional[int]  # on all its nodes, as is the next
    cores_used_mean: Optional[float]
    memory_peak_bytes: Optional[int]  # on a node, as is the next
    memory_limit_bytes: Optional[int]
    utilization_peak_percent: Optional[float]  # the mean of its GPUs' peaks
    gpu_memory_peak_bytes: Optional[int]  # the sum of its GPUs' peaks


class UnrecordedReport(Struct, kw_only=True):
    """Field names are the JSON keys."""

    version: int = VERSION
    job: str
    recorded: bool = False
    slurm: list[SlurmSummary]  # empty if Slurm has forgotten it
    logs: list[str]
    ending: Optional[Ending]
    progress: Optional[Progress]
    not_judged: list[str]
    advice: list[str]


class LogReading(NamedTuple):
    paths: Sequence[str] = ()
    failure: LogFailure | None = None
    progress: Progress | None = None
    problem: str | None = None
    written_at: float = 0

    @property
    def silent_seconds(self) -> float:
        return time.time() - self.written_at if self.paths else 0


def reports_on(job_id: str) -> list[UnrecordedReport]:
    """One, or one for each element of an array. A failure says why nothing is known."""
    try:
        records, accounting_error = accounting.look_up(job_id)
        why_not = _forgotten(job_id, accounting_error)
    except commands.SlurmUnreachable as error:
        records, accounting_error = [], None
        why_not = f"{error}." if commands.is_installed() else "There is no Slurm here to ask."
    if not records:
        return [_report_from_a_log_here(job_id, why_not)]
    return reports_of(records, accounting_error)


def reports_of(
    records: Sequence[JobRecord], accounting_error: str | None
) -> list[UnrecordedReport]:
    """The records are of one id: elements are jobs of their own, and components are not."""
    jobs = [[record] for record in records]
    if records and not records[0].array_id:
        jobs = [list(records)]
    readings = _read_logs_of([job[0] for job in jobs])
    return [_report(job, reading, accounting_error) for job, reading in zip(jobs, readings)]


def _forgotten(job_id: str, accounting_error: str | None) -> str:
    if accounting_error is None:
        return f"Slurm has no job {job_id} that you may see, in its queue or in its accounting."
    return (
        f"Slurm's queue has no job {job_id}. It forgets a job some minutes after its end, "
        f"and {accounting_error}."
    )


def _report_from_a_log_here(job_id: str, why_not: str) -> UnrecordedReport:
    path = f"slurm-{job_id}.out"
    if not os.path.isfile(path):
        advice = "If you have its log, try `gputui report --log FILE`."
        raise Failure(f"no recording shows job {job_id} on a GPU. {why_not} {advice}")
    reading = _read([path])
    ending = reading.failure.ending if reading.failure else None
    gaps = [why_not, reading.problem or f"So this rests on {path} alone, which has no exit status."]
    return UnrecordedReport(
        job=job_id,
        slurm=[],
        logs=list(reading.paths),
        ending=ending,
        progress=_without_forecast(reading.progress),
        not_judged=gaps,
        advice=list(filter(None, [ending.advice if ending else None, _RECORD_IT])),
    )


def _report(
    records: Sequence[JobRecord], reading: LogReading, accounting_error: str | None
) -> UnrecordedReport:
    """Of one job, which has several records if it is heterogeneous."""
    leader = records[0]
    ending = _ending(records, reading)
    has_stopped = ending is not None or reading.silent_seconds > thresholds.LONG_SILENCE_SECONDS
    return UnrecordedReport(
        job=leader.id if len(records) == 1 else leader.number,
        slurm=list(map(_summary, records)),
        logs=list(reading.paths),
        ending=ending,
        progress=_without_forecast(reading.progress) if has_stopped else reading.progress,
        not_judged=_gaps(records, reading, accounting_error),
        advice=_advice(leader, ending, reading),
    )


def _without_forecast(progress: Progress | None) -> Progress | None:
    return progress and replace(progress, seconds_left=None)


def _read_logs_of(records: Sequence[JobRecord]) -> list[LogReading]:
    def read(place: int) -> LogReading:
        return _read(log_files(records[place]))

    with closing(BackgroundCalls(read)) as calls:
        readings = calls.gather(range(len(records)), _LOG_SECONDS)
        while len(readings) < len(records) and (more := calls.wait(_LOG_SECONDS)):
            readings.update(more)
    too_slow = LogReading(problem=f"Its log could not be read within {_LOG_SECONDS:.0f} s.")
    return [readings.get(place, too_slow) for place in range(len(records))]


def _read(paths: Iterable[str]) -> LogReading:
    logs, problem = [], None
    for path in paths:
        try:
            with open(path, "rb") as file:
                written_at = os.fstat(file.fileno()).st_mtime
                logs.append(JobLog(clean(path), LogEnds.of_file(file), written_at))
        except OSError as error:
            problem = f"{clean(path)} cannot be read: {error.strerror}."
    names, written_at = [log.path for log in logs], max((log.written_at for log in logs), default=0)
    return LogReading(names, failure_in(logs), progress_in(logs), problem, written_at)


def _ending(records: Sequence[JobRecord], reading: LogReading) -> Ending | None:
    """Slurm knows what it did to the job, and the log what went wrong inside it."""
    by_slurm = most_telling(record.ending for record in records if record.ending)
    if by_slurm is None or not all(record.ending for record in records):
        return None
    failure = reading.failure
    if not by_slurm.failed:
        # A script's status is that of its last command, which may be an `echo`.
        is_finished = reading.progress is not None and reading.progress.is_finished
        # Many programs crash as they shut down. An exception then is a failed save or evaluation.
        is_harmless = is_finished and failure is not None and failure.weight < Weight.EXCEPTION
        return failure.ending if failure and _is_fatal(failure) and not is_harmless else by_slurm
    by_log = failure.ending if failure else Ending()
    cause = by_slurm.cause or by_log.cause
    if failure and by_slurm.cause:
        if not _is_fatal(failure):
            return by_slurm
        if cause == causes.CANCELLED:  # people cancel a job that has failed and hangs
            cause = by_log.cause
    if cause is None and by_slurm.signal == signal.SIGKILL:
        cause = causes.KILLED
    status = _uncut(by_slurm.exit_status, by_log.error)
    return replace(by_log, exit_status=status, signal=by_slurm.signal, cause=cause)


def _uncut(status: int | None, error: str | None) -> int | None:
    """sacct takes 128 off a status. The shell has named the signal that it stood for."""
    if status and status < signal.NSIG and (error or "").startswith(f"{signal.strsignal(status)}:"):
        return 128 + status
    return status


def _is_fatal(failure: LogFailure) -> bool:
    has_error = failure.ending.error is not None
    return has_error and failure.weight >= Weight.SYMPTOM and not failure.may_be_survived


def _summary(record: JobRecord) -> SlurmSummary:
    usage = record.usage
    cores_used = utilization = None
    if usage.cpu_seconds and record.elapsed_seconds:
        cores_used = usage.cpu_seconds / record.elapsed_seconds
    if usage.gpu_utilization_peak_percent and record.gpu_count:
        utilization = usage.gpu_utilization_peak_percent / record.gpu_count
    if utilization and utilization > 100:  # tasks that share a GPU were each given all its load
        utilization = None
    return SlurmSummary(
        job=record.id,
        name=record.name,
        user=record.user,
        state=record.state,
        reason=record.reason,
        cancelled_by=None if record.cancelled_by is None else user_name(record.cancelled_by),
        submitted=instant(record.submitted),
        expected_start=instant(record.expected_start),
        start=instant(record.start),
        end=instant(record.end),
        elapsed_seconds=record.elapsed_seconds,
        time_limit_seconds=record.time_limit_seconds,
        nodes=record.nodes,
        node_count=record.node_count,
        gpu_count=record.gpu_count,
        cores=record.cores,
        cores_used_mean=tenths(cores_used),
        memory_peak_bytes=usage.memory_peak_bytes,
        memory_limit_bytes=record.memory_limit_bytes,
        utilization_peak_percent=tenths(utilization),
        gpu_memory_peak_bytes=usage.gpu_memory_peak_bytes,
    )


def _gaps(
    records: Sequence[JobRecord], reading: LogReading, accounting_error: str | None
) -> list[str]:
    leader = records[0]
    if leader.start is None:
        return []
    gaps = [_gap_in_logs(leader, reading)]
    if leader.ending is None:
        gaps.append("Slurm stores its use of RAM and GPUs only when it has ended.")
    elif accounting_error:
        gaps.append(f"Its use of RAM and GPUs is unknown, since {accounting_error}.")
    elif not any(record.usage.memory_peak_bytes for record in records):
        gaps.append("Slurm has no figures of its use of RAM and GPUs.")
    else:
        gaps += [_gap_in_ram(leader), _gap_in_gpus(records)]
    return list(filter(None, gaps))


def _gap_in_ram(record: JobRecord) -> str | None:
    is_brief = (record.elapsed_seconds or 0) < 2 * _SAMPLING_SECONDS
    if is_brief or (record.ending and record.ending.cause == causes.HOST_MEMORY):
        return (
            f"Slurm usually samples RAM every {_SAMPLING_SECONDS} s, and may have missed its peak."
        )
    return None


def _gap_in_gpus(records: Sequence[JobRecord]) -> str | None:
    if any(record.usage.gpu_utilization_peak_percent for record in records):
        return "Slurm keeps only peaks of the GPUs' use, which a job that mostly idles has too."
    if any(record.gpu_count for record in records):
        return (
            "How busy its GPUs were is unknown. Slurm has no figure, or 0, "
            "which it also stores for MIG and for cards that it cannot read."
        )
    return None


def _gap_in_logs(record: JobRecord, reading: LogReading) -> str | None:
    if reading.problem or reading.paths:
        return reading.problem
    if record.is_later_component:
        return f"Its log is that of the whole job, {record.id.partition('+')[0]}."
    if not record.is_batch:
        return "It was no batch job, so Slurm knows of no log."
    return (
        f"No log of its own was found from {clean(record.folder)}: it may have been moved, "
        "written over or closed to you. `gputui report --log FILE` reads one."
    )


def _advice(record: JobRecord, ending: Ending | None, reading: LogReading) -> list[str]:
    advice = []
    if ending and ending.cause != causes.CANCELLED:  # the report already says by whom
        advice.append(ending.advice)
    if ending and ending.failed and record.state == "COMPLETED":
        advice.append("Its script went on after the error: `set -e` lets Slurm see a failure.")
    if record.state == "RUNNING":
        advice.append(_worry(record, reading))
    if record.state == "RUNNING" and os.getuid() in (0, record.uid):
        advice.append(f"`gputui --job {record.id.removesuffix('+0')}` shows it live.")
    return list(filter(None, [*advice, _RECORD_IT]))


def _worry(running: JobRecord, reading: LogReading) -> str | None:
    if reading.failure and _is_fatal(reading.failure):
        return f"Check that it does not hang. Its log ends in: {reading.failure.ending.error}"
    if reading.silent_seconds > thresholds.LONG_SILENCE_SECONDS:
        return f"Its log has not grown for {units.age(reading.silent_seconds)}."
    needed = reading.progress.seconds_left if reading.progress else None
    left = (running.time_limit_seconds or math.inf) - (running.elapsed_seconds or 0)
    if needed and needed > left:
        return f"Its log says {units.age(needed)} to go, but it has {units.age(left)} left."
    return None


def array_of(job_id: str, reports: Sequence[UnrecordedReport]) -> ArrayReport:
    array = array_report(job_id, list(map(as_element, reports)))
    submitted = reports[0].slurm[0].submitted or array.start
    array.start = array.start or submitted
    array.end = array.end or array.start
    array.not_judged.append("No recording has this id, so this is from Slurm and the logs.")
    array.advice.append(_RECORD_IT)
    return array


def as_element(report: UnrecordedReport) -> Element:
    if not report.slurm:  # it is known only from its log
        return Element(
            job=report.job, ending=report.ending, progress=report.progress, is_recorded=False
        )
    job = report.slurm[0]
    return Element(
        job=report.job,
        state=None if report.ending else job.state.lower(),
        ending=report.ending,
        start=job.start,
        end=job.end,
        gpu_count=job.gpu_count,
        gpu_memory_peak_bytes=job.gpu_memory_peak_bytes if job.gpu_count == 1 else None,
        memory_peak_bytes=job.memory_peak_bytes,
        progress=report.progress,
        is_recorded=False,
    )
