"""Processes summed up by job or by user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from gputui.base.text import listed
from gputui.model.columns import Row
from gputui.model.job import JobGpu, job_gpus, job_key, job_title, summed
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.model.table import Grouping

_MOST_NAMES = 4


class Group(NamedTuple):
    key: Hashable
    name: str
    members: list[Row]
    # A row like any other, so that it sorts and draws like one.
    # In place of a PID and a GPU's index, it holds the number of processes and of GPUs.
    totals: Row


def group_key(row: Row, grouping: Grouping) -> Hashable:
    if grouping is Grouping.JOB:
        return job_key(row.host, row.process)
    return row.process.user


def grouped(rows: Iterable[Row], grouping: Grouping, snapshots: Sequence[Snapshot]) -> list[Group]:
    members = defaultdict(list)
    for row in rows:
        members[group_key(row, grouping)].append(row)
    by_host = {snapshot.host: snapshot for snapshot in snapshots}
    groups = []
    for key, of_group in members.items():
        first = of_group[0].process
        name = f"user {first.user or 'unknown'}"
        if grouping is Grouping.JOB:
            name = f"job {job_title(first)}"
        groups.append(Group(key, name, of_group, _totals(of_group, by_host)))
    return groups


def _totals(rows: list[Row], snapshots: dict[str, Snapshot]) -> Row:
    by_host = defaultdict(list)
    for row in rows:
        by_host[row.host].append(row.process)
    gpus: list[JobGpu] = []
    for host, own in by_host.items():
        gpus += job_gpus(host, snapshots[host].gpus, snapshots[host].processes, own)
    job = summed(gpus)
    processes = [row.process for row in rows]
    totals = Process(
        pid=job.process_count,
        gpu=job.gpu_count,
        user=_summary(process.user for process in processes),
        job=_summary(process.array_job or process.job for process in processes),
        command=_programs(processes),
        gpu_memory_bytes=job.gpu_memory_bytes,
        utilization_percent=job.utilization_percent,
        cpu_percent=job.cpu_percent,
        host_memory_bytes=job.host_memory_bytes,
        running_seconds=job.running_seconds,
        worker_count=job.worker_count,
        workers_blocked=job.workers_blocked,
        worker_cpu_percent=job.worker_cpu_percent,
        worker_read_bytes_per_second=job.worker_read_bytes_per_second,
        progress=job.progress,
    )
    return Row(_summary(by_host) or "", totals, any(row.mine for row in rows))


def _summary(names: Iterable[str | None]) -> str | None:
    """The first, and how many others there are."""
    distinct = sorted(set(filter(None, names)))
    if len(distinct) > 1:
        return f"{distinct[0]} +{len(distinct) - 1}"
    return next(iter(distinct), None)


def _programs(processes: list[Process]) -> str:
    names = dict.fromkeys(process.notebook or process.program or "unknown" for process in processes)
    return listed(names, _MOST_NAMES)
