"""Why a job's GPUs wait for their input."""

from __future__ import annotations

from statistics import fmean
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import counted
from gputui.history.jobs import JobTrack
from gputui.history.tracks import ProcessTrack
from gputui.model import metrics, thresholds


class Starvation(NamedTuple):
    cause: str
    evidence: str
    advice: str


class _CpuUse(NamedTuple):
    """Means over a while, for one process."""

    track: ProcessTrack
    own_percent: float
    workers_percent: float
    workers_blocked: float
    workers: int  # helpers that sleep, such as a logger's, are not workers

    @property
    def cores(self) -> float:
        return (self.own_percent + self.workers_percent) / 100


def starvation(job: JobTrack, seconds: float) -> Starvation | None:
    """Judged on the job's first host, over the last `seconds`. None unless the evidence is plain."""
    uses = [_cpu_use(track, seconds) for track in job.processes_on(job.seats[0].host)]
    if not uses:
        return None
    return _out_of_cores(job, uses) or _waiting_for_io(uses) or _too_few_workers(uses) or _one_core(uses)


def _cpu_use(track: ProcessTrack, seconds: float) -> _CpuUse:
    def mean(metric: metrics.Metric) -> float:
        return track.series.between(metric, track.last_seen - seconds, track.last_seen).mean or 0

    own = mean(metrics.CPU)
    if track.process.worker_count is None:
        return _CpuUse(track, own, 0, 0, 0)
    workers = round(mean(metrics.WORKERS_ACTIVE))
    return _CpuUse(track, own, mean(metrics.WORKER_CPU), mean(metrics.WORKERS_BLOCKED), workers)


def _lack_of_cores(who: str, uses: list[_CpuUse], cores: float | None) -> str | None:
    workers = sum(use.workers for use in uses)
    if not cores or (not workers and len(uses) == 1 and cores < 2):
        return None  # one thread would not use a second core either
    its_cores = "its one core" if cores == 1 else f"its {cores:g} cores"
    share = sum(use.cores for use in uses) / cores
    if share >= thresholds.BUSY_CORES_SHARE and workers:
        return f"{who} uses all of {its_cores}, with {counted(workers, 'worker')}"
    if share >= thresholds.BUSY_CORES_SHARE:
        return f"{who} uses all of {its_cores}"
    # Where other programs use the same cores, the job never gets all of them.
    runnable = workers - round(sum(use.workers_blocked for use in uses))
    if runnable >= cores * thresholds.CROWDED_WORKERS_PER_CORE and share >= thresholds.CROWDED_CORES_SHARE:
        return f"{who} has {runnable} busy workers on {its_cores}"
    return None


def _out_of_cores(job: JobTrack, uses: list[_CpuUse]) -> Starvation | None:
    evidence = _lack_of_cores("The job", uses, uses[0].track.process.job_cores)
    if evidence is None:  # each rank may be bound to a few of the job's cores
        busiest = max(uses, key=lambda use: use.cores)
        process = busiest.track.process
        evidence = _lack_of_cores(f"PID {process.pid}", [busiest], process.cores)
    if evidence is None:
        return None
    advice = "Give it more cores: check what limits them here, such as taskset or a container's quota."
    if job.id:
        advice = "Ask for more cores (--cpus-per-task): one for each worker, and one for the main process."
    return Starvation("cores", evidence + ".", advice)


def _waiting_for_io(uses: list[_CpuUse]) -> Starvation | None:
    blocked = sum(use.workers_blocked for use in uses)
    workers = max(sum(use.workers for use in uses), round(blocked))
    if workers and blocked >= workers * thresholds.BLOCKED_SHARE:
        evidence = f"On average, {blocked:.1f} of its {counted(workers, 'worker')} wait for the disk or the network"
        rate = sum(use.track.process.worker_read_bytes_per_second or 0 for use in uses)
        if rate:
            evidence += f", and they read {units.rate(rate)}"
    elif fmean(use.track.blocked_share for use in uses) >= thresholds.BLOCKED_SHARE:
        evidence = f"PID {uses[0].track.process.pid} often waits for the disk or the network"
    else:
        return None
    advice = "Copy the data to a local disk first, or pack small files into large ones. More cores will not help."
    return Starvation("io", evidence + ".", advice)


def _too_few_workers(uses: list[_CpuUse]) -> Starvation | None:
    workers = sum(use.workers for use in uses)
    busy_cores = sum(use.workers_percent for use in uses) / 100
    if not workers or busy_cores < workers * thresholds.BUSY_CORES_SHARE:
        return None
    evidence = f"Its {workers} workers are all busy" if workers > 1 else "Its one worker is always busy"
    cores = uses[0].track.process.job_cores
    if cores:
        evidence += f", and it uses {sum(use.cores for use in uses):.1f} of its {cores:g} cores"
    advice = "Start more workers (num_workers in PyTorch), or make each item cheaper to prepare."
    return Starvation("workers", evidence + ".", advice)


def _one_core(uses: list[_CpuUse]) -> Starvation | None:
    low, high = thresholds.ONE_CORE_PERCENT
    pinned = [use for use in uses if low <= use.own_percent <= high and not use.workers]
    if len(pinned) <= len(uses) / 2:
        return None
    process = pinned[0].track.process
    evidence = f"PID {process.pid} is pinned at one full core"
    if process.workers_active == 0:
        evidence += ", with no workers"
    advice = "The CPU may be the limit. Prepare the input in worker processes, or try a larger batch."
    return Starvation("main_process", evidence + ".", advice)
