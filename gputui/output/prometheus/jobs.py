"""A snapshot's processes, added up by whose they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot


class Owner(NamedTuple):
    """The field names are the labels. A user's processes outside any job have no jobid."""

    jobid: str = ""
    user: str = ""


class JobTotals(NamedTuple):
    owner: Owner
    gpus: list[Gpu]
    gpu_count: int
    process_count: int
    utilization_percent: float | None
    gpu_memory_bytes: float | None
    cpu_percent: float | None
    host_memory_bytes: float | None


def owner_of(process: Process) -> Owner:
    user = process.user or ""
    if not user and process.uid is not None:
        user = str(process.uid)
    return Owner(process.job or "", user)


def job_totals(snapshot: Snapshot) -> list[JobTotals]:
    rows_of: dict[Owner, list[Process]] = defaultdict(list)
    for process in snapshot.processes:
        rows_of[owner_of(process)].append(process)
    running = set(map(attrgetter("jobid"), rows_of))
    for gpu in snapshot.gpus:
        if gpu.allocated_to and gpu.allocated_to not in running:
            rows_of[Owner(gpu.allocated_to)] = []
    rows_of.pop(Owner(), None)  # nothing is known of whose they are
    return [_totals(owner, rows, snapshot) for owner, rows in rows_of.items()]


def _totals(owner: Owner, rows: list[Process], snapshot: Snapshot) -> JobTotals:
    gpus = []
    loads = []
    for gpu in snapshot.gpus:
        rows_here = [row for row in rows if row.gpu == gpu.index]
        if rows_here or gpu.allocated_to == owner.jobid:
            gpus.append(gpu)
            loads.append(_load(gpu, rows_here))
    utilization = None
    if gpus and (total := _sum(loads)) is not None:
        utilization = total / len(gpus)
    # A process has a row on each of its GPUs, but its CPU and RAM only once.
    processes = {row.pid: row for row in rows}.values()
    return JobTotals(
        owner=owner,
        gpus=gpus,
        gpu_count=len(gpus),
        process_count=len(processes),
        utilization_percent=utilization,
        gpu_memory_bytes=_sum(map(attrgetter("gpu_memory_bytes"), rows)),
        cpu_percent=_sum(map(attrgetter("cpu_percent"), processes)),
        host_memory_bytes=_sum(map(attrgetter("host_memory_bytes"), processes)),
    )


def _load(gpu: Gpu, rows: list[Process]) -> float | None:
    """The GPU's own figure where the job has it to itself, since that needs no second sample."""
    if gpu.process_count is None:
        return None
    if gpu.process_count == len(rows):
        return gpu.utilization_percent
    total = _sum(map(attrgetter("utilization_percent"), rows))
    if total is None:
        return None
    return min(total, 100)


def _sum(values: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total
