"""Why a job's GPUs wait for their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import counted
from gputui.history.gpu import ProcessHistory
from gputui.model import metrics, thresholds
from gputui.model.process import Process

_IO_ADVICE = "Copy the data to a local disk first, or pack small files into large ones."
_WORKERS_ADVICE = (
    "Start more workers (num_workers in PyTorch), or make each item cheaper to prepare."
)
_ONE_CORE_ADVICE = "The CPU may be the limit. Prepare the input in workers, or try a larger batch."


class Starvation(NamedTuple):
    cause: str
    evidence: str
    advice: str


class _CpuUse(NamedTuple):
    """Means over a while, for one process or summed over several."""

    processes: int
    own_cores: float
    worker_cores: float
    active_workers: float  # helpers that sleep, such as a logger's, are not among them
    blocked_workers: float
    read_bytes_per_second: float
    blocked_processes: float

    @property
    def cores(self) -> float:
        return self.own_cores + self.worker_cores

    @property
    def workers(self) -> int:
        return round(max(self.active_workers, self.blocked_workers))


def mean_cores(processes: Sequence[ProcessHistory], start: float, end: float) -> float | None:
    """That the busiest of them used, without its workers."""
    means = [each.series.between(metrics.CPU, start, end).mean for each in processes]
    return max((mean / 100 for mean in means if mean is not None), default=None)


def starvation(processes: Sequence[ProcessHistory], start: float, end: float) -> Starvation | None:
    """From a job's processes on one host. None unless the evidence is plain."""
    uses = {each.process: _cpu_use(each, start, end) for each in processes}
    if not uses:
        return None
    total = _CpuUse._make(map(sum, zip(*uses.values())))
    busiest = max(uses, key=lambda process: uses[process].cores)
    lack = _lack_of_cores("The job", total, busiest.job_cores)
    # Each rank may be bound to a few of the job's cores.
    lack = lack or _lack_of_cores(f"PID {busiest.pid}", uses[busiest], busiest.cores)
    if lack:
        return Starvation("cores", lack, _cores_advice(busiest))
    return _waiting_for_io(total) or _too_few_workers(total, busiest.job_cores) or _one_core(uses)


def _cores_advice(process: Process) -> str:
    if not process.job:
        return "Give it more cores: check what limits them, such as taskset or a container."
    flag = " (--cpus-per-task)" if process.scheduler in ("slurm", None) else ""
    return f"Ask for more cores{flag}: one for each worker, and one to spare."


def _cpu_use(history: ProcessHistory, start: float, end: float) -> _CpuUse:
    def mean(metric: metrics.Metric) -> float:
        return history.series.between(metric, start, end).mean or 0

    own_cores = mean(metrics.CPU) / 100
    if history.process.worker_count is None:
        return _CpuUse(1, own_cores, 0, 0, 0, 0, history.blocked_share)
    return _CpuUse(
        processes=1,
        own_cores=own_cores,
        worker_cores=mean(metrics.WORKER_CPU) / 100,
        active_workers=mean(metrics.WORKERS_ACTIVE),
        blocked_workers=mean(metrics.WORKERS_BLOCKED),
        read_bytes_per_second=mean(metrics.WORKER_READ),
        blocked_processes=history.blocked_share,
    )


def _lack_of_cores(who: str, use: _CpuUse, cores: float | None) -> str | None:
    if not cores or (use.processes + use.workers == 1 and cores < 2):
        return None  # one thread would not use a second core either
    its_cores = "its one core" if cores == 1 else f"its {cores:g} cores"
    share = use.cores / cores
    if share >= thresholds.BUSY_CORES_SHARE and use.workers:
        return f"{who} uses all of {its_cores}, with {counted(use.workers, 'worker')}."
    if share >= thresholds.BUSY_CORES_SHARE:
        return f"{who} uses all of {its_cores}."
    # Where other programs use the same cores, the job never gets all of them.
    runnable = use.workers - round(use.blocked_workers)
    is_crowded = runnable >= cores * thresholds.CROWDED_WORKERS_PER_CORE
    if is_crowded and share >= thresholds.CROWDED_CORES_SHARE:
        return f"{who} has {runnable} busy workers on {its_cores}."
    return None


def _waiting_for_io(use: _CpuUse) -> Starvation | None:
    if use.workers and use.blocked_workers >= use.workers * thresholds.BLOCKED_SHARE:
        evidence = f"On average, {use.blocked_workers:.1f} of its {counted(use.workers, 'worker')}"
        evidence += " wait for the disk or the network"
        if use.read_bytes_per_second:
            evidence += f", and they read {units.rate(use.read_bytes_per_second)}"
        return Starvation("io", evidence + ".", _IO_ADVICE)
    if use.blocked_processes >= use.processes * thresholds.BLOCKED_SHARE:
        return Starvation("io", "It often waits for the disk or the network.", _IO_ADVICE)
    return None


def _too_few_workers(use: _CpuUse, cores: float | None) -> Starvation | None:
    if not use.workers or use.worker_cores < use.workers * thresholds.BUSY_CORES_SHARE:
        return None
    evidence = f"Its {use.workers} workers are all busy"
    if use.workers == 1:
        evidence = "Its one worker is always busy"
    if cores:
        evidence += f", and it uses {use.cores:.1f} of its {cores:g} cores"
    return Starvation("workers", evidence + ".", _WORKERS_ADVICE)


def _one_core(uses: dict[Process, _CpuUse]) -> Starvation | None:
    low, high = thresholds.ONE_CORE_PERCENT
    pinned = []
    for process, use in uses.items():
        if low <= use.own_cores * 100 <= high and not use.workers:
            pinned.append(process)
    if len(pinned) <= len(uses) / 2:
        return None
    evidence = f"PID {pinned[0].pid} is pinned at one full core"
    if pinned[0].workers_active == 0:
        evidence += ", with no workers"
    return Starvation("main_process", evidence + ".", _ONE_CORE_ADVICE)
