"""What the descendants of a process do, from two readings of their counters."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from gputui.collect.proc.family import Descendants
from gputui.collect.proc.files import kernel_wait_of, read_figures
from gputui.collect.proc.stat import (
    BLOCKED,
    RUNNING,
    SLEEPING,
    TICKS_PER_SECOND,
    ZOMBIE,
    Stat,
    read_stat,
    uptime,
)
from gputui.model import thresholds
from gputui.model.requests import Identity, Usage

SHORTEST_SAMPLE_SECONDS = 0.04
NO_WORKERS: dict[str, Any] = dict.fromkeys(
    (
        "worker_count",
        "workers_active",
        "workers_blocked",
        "worker_cpu_percent",
        "worker_read_bytes_per_second",
        "worker_written_bytes_per_second",
    ),
    0,
)
_STEP_ASIDE_SECONDS = 0.0005
_FUSE_WAIT = "request_wait_answer"  # s3fs, gcsfuse and squashfuse keep their readers in state S


class Traffic(Struct, frozen=True):
    read: float
    written: float

    def plus(self, other: Traffic, times: float = 1) -> Traffic:
        return Traffic(self.read + times * other.read, self.written + times * other.written)


_NO_TRAFFIC = Traffic(0, 0)


class Counters(Struct, frozen=True):
    stat: Stat
    traffic: Traffic | None  # None for another user's process


class _Used(Struct, frozen=True):
    cpu_seconds: float
    reaped_cpu_seconds: float
    traffic: Traffic | None


def read_counters(stat: Stat) -> Counters:
    figures = read_figures(f"/proc/{stat.pid}/io")
    if "read_bytes" not in figures:
        return Counters(stat, None)
    return Counters(stat, Traffic(figures["read_bytes"], figures["write_bytes"]))


def _is_blocked(stat: Stat, usage: Usage) -> bool:
    if stat.state == SLEEPING:
        return kernel_wait_of(f"/proc/{stat.pid}") == _FUSE_WAIT
    if usage.read_bytes_per_second or usage.written_bytes_per_second:
        # A fast disk answers while we are busy reading, and the worker then waits for the core that we hold.
        time.sleep(_STEP_ASIDE_SECONDS)
        stat = read_stat(stat.pid) or stat
    return stat.state == BLOCKED


def _percent(cpu_seconds: float, seconds: float) -> int:
    return round(100 * max(cpu_seconds, 0) / seconds)


def _rate(byte_count: float, seconds: float) -> int:
    """To three digits, since the rest is noise that makes recordings larger."""
    return int(float(f"{max(byte_count, 0) / seconds:.3g}"))


def _usage(state: str, used: _Used, seconds: float) -> Usage:
    cpu_percent = _percent(used.cpu_seconds, seconds)
    if used.traffic is None:
        return Usage(state, cpu_percent)
    read_rate = _rate(used.traffic.read, seconds)
    written_rate = _rate(used.traffic.written, seconds)
    return Usage(state, cpu_percent, read_rate, written_rate)


class CounterReading:
    """The counters of some processes at one moment."""

    def __init__(self, stats: Iterable[Stat]) -> None:
        self.at = uptime()
        self.counters: dict[Identity, Counters] = {}
        for stat in stats:
            self.counters[Identity(stat.pid, stat.start_ticks)] = read_counters(stat)

    def usage(self, before: CounterReading | None) -> dict[int, Usage]:
        """By PID."""
        usage = {}
        for identity, now in self.counters.items():
            if before is None or self.at - before.at < SHORTEST_SAMPLE_SECONDS:
                usage[identity.pid] = Usage(now.stat.state)
            else:
                seconds = self.at - before.at
                usage[identity.pid] = _usage(now.stat.state, before.used_since(now), seconds)
        return usage

    def used_since(self, now: Counters) -> _Used:
        stat = now.stat
        then = self.counters.get(Identity(stat.pid, stat.start_ticks))
        if then is None:
            if (stat.start_ticks + 1) / TICKS_PER_SECOND >= self.at:
                return _Used(stat.cpu_seconds, stat.reaped_cpu_seconds, now.traffic)
            then = now  # it is older than this reading, so its counters hold its past as well
        traffic = None
        if now.traffic and then.traffic:
            traffic = now.traffic.plus(then.traffic, -1)
        reaped = stat.reaped_cpu_seconds - then.stat.reaped_cpu_seconds
        return _Used(stat.cpu_seconds - then.stat.cpu_seconds, reaped, traffic)


class Workers(CounterReading):
    """The workers of one process at one moment."""

    def __init__(self, root: Stat, family: Descendants) -> None:
        super().__init__(descendant.stat for descendant in family.descendants)
        self._root = root
        self._left_out = family.left_out

    def fields(self, before: Workers | None) -> dict[str, Any]:
        """Those of a Process."""
        count = active = blocked = 0
        usage = self.usage(before)
        for counters in self.counters.values():
            stat = counters.stat
            if stat.state == ZOMBIE:
                continue
            is_blocked = _is_blocked(stat, usage[stat.pid])
            is_busy = (
                stat.state == RUNNING
                or (usage[stat.pid].cpu_percent or 0) >= thresholds.ACTIVE_WORKER_PERCENT
            )
            count += 1
            blocked += is_blocked
            active += is_blocked or is_busy
        fields = dict.fromkeys(NO_WORKERS)
        fields.update(worker_count=count, workers_blocked=blocked)
        if before is None or self.at - before.at < SHORTEST_SAMPLE_SECONDS:
            return fields
        total = _usage("", self._used_together(before), self.at - before.at)
        fields.update(
            workers_active=active,
            worker_cpu_percent=total.cpu_percent,
            worker_read_bytes_per_second=total.read_bytes_per_second,
            worker_written_bytes_per_second=total.written_bytes_per_second,
        )
        return fields

    def _used_together(self, before: Workers) -> _Used:
        """A worker that ends passes its counters to its parent, which is how short-lived ones get counted."""
        cpu = 0.0
        reaped = self._root.reaped_cpu_seconds - before._root.reaped_cpu_seconds
        traffic = _NO_TRAFFIC
        readable = 0
        for now in self.counters.values():
            used = before.used_since(now)
            cpu += used.cpu_seconds
            reaped += used.reaped_cpu_seconds
            if used.traffic:
                traffic = traffic.plus(used.traffic)
                readable += 1
        for identity in before.counters.keys() - self.counters.keys():
            ended = before.counters[identity]  # this much of it has been counted already
            reaped -= ended.stat.cpu_seconds + ended.stat.reaped_cpu_seconds
            if ended.traffic and ended.stat.parent != self._root.pid:
                traffic = traffic.plus(ended.traffic, -1)
        if before._left_out - self._left_out:
            reaped = 0  # it holds the whole life of a child that was no worker
        cpu += max(reaped, 0)
        if self.counters and not readable:
            return _Used(cpu, 0, None)
        return _Used(cpu, 0, traffic)
