"""Processes summed up by job or by user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from gputui.base.text import listed
from gputui.history.grouping import job_key, job_name
from gputui.model.arrangement import Grouping
from gputui.model.columns import Row
from gputui.model.process import Process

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


def grouped(rows: Iterable[Row], grouping: Grouping) -> list[Group]:
    members = defaultdict(list)
    for row in rows:
        members[group_key(row, grouping)].append(row)
    groups = []
    for key, of_group in members.items():
        first = of_group[0].process
        name = f"user {first.user or 'unknown'}"
        if grouping is Grouping.JOB:
            name = f"job {job_name(first)}"
        groups.append(Group(key, name, of_group, _totals(of_group)))
    return groups


def _totals(rows: list[Row]) -> Row:
    # A process on two GPUs has two rows, which both give the whole of its CPU and RAM.
    processes = list({(row.host, row.process.pid): row.process for row in rows}.values())
    by_gpu = defaultdict(list)
    for row in rows:
        by_gpu[row.host, row.process.gpu].append(row.process)
    totals = Process(
        pid=len(processes),
        gpu=len(by_gpu),
        user=_summary(process.user for process in processes),
        job=_summary(process.array_job or process.job for process in processes),
        command=_programs(processes),
        gpu_memory_bytes=_sum([row.process for row in rows], "gpu_memory_bytes"),
        utilization_percent=_mean_utilization(by_gpu.values()),
        cpu_percent=_sum(processes, "cpu_percent"),
        host_memory_bytes=_sum(processes, "host_memory_bytes"),
        running_seconds=max(_known(processes, "running_seconds"), default=None),
        worker_count=_sum(processes, "worker_count"),
        workers_blocked=_sum(processes, "workers_blocked"),
        worker_cpu_percent=_sum(processes, "worker_cpu_percent"),
        worker_read_bytes_per_second=_sum(processes, "worker_read_bytes_per_second"),
    )
    hosts = _summary(row.host for row in rows) or ""
    return Row(hosts, totals, any(row.mine for row in rows))


def _known(processes: list[Process], key: str) -> list[int]:
    values = []
    for process in processes:
        if (value := getattr(process, key)) is not None:
            values.append(value)
    return values


def _sum(processes: list[Process], key: str) -> int | None:
    values = _known(processes, key)
    if not values:
        return None
    return sum(values)


def _mean_utilization(gpus: Iterable[list[Process]]) -> float | None:
    """Over the GPUs on which it is known for all of the group's processes."""
    loads = []
    for processes in gpus:
        shares = _known(processes, "utilization_percent")
        if len(shares) == len(processes):
            loads.append(min(sum(shares), 100))
    if not loads:
        return None
    return sum(loads) / len(loads)


def _summary(names: Iterable[str | None]) -> str | None:
    """The first, and how many others there are."""
    distinct = sorted(set(filter(None, names)))
    if len(distinct) > 1:
        return f"{distinct[0]} +{len(distinct) - 1}"
    return next(iter(distinct), None)


def _programs(processes: list[Process]) -> str:
    names = dict.fromkeys(process.notebook or process.program or "unknown" for process in processes)
    return listed(names, _MOST_NAMES)
