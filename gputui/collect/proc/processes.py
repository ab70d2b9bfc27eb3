"""Joins the driver's PIDs with what /proc says about them."""

from __future__ import annotations

import os
import pwd
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import psutil

from gputui.base.background import BackgroundCalls
from gputui.base.text import ELLIPSIS, clean
from gputui.collect.proc import jobs
from gputui.collect.proc.stat import TICKS_PER_SECOND, Stat, ancestors, read_cpu_clock, read_stat

MAX_COMMAND = 4096
_WAIT_SECONDS = 0.25
_REREAD_TICKS = 30  # memory can be paged out of a process that is asleep
_NOT_VISIBLE = "not visible: hidden, in another container, or just ended"
_LASTING = ("uid", "user", "command", "job", "array_job", "container", "start_ticks")
T = TypeVar("T")
_Identity = tuple[int, int, bytes]  # PID, start ticks, and the name, which changes on exec


class _Owner(NamedTuple):
    uid: int | None
    cgroup: str
    job: str | None
    container: str | None
    foreign: bool


class _Launch(NamedTuple):
    command: str | None
    job: str | None
    array_job: str | None
    container: str | None


def _or(fallback: T, read: Callable[[], T]) -> T:
    try:
        return read()
    except (psutil.Error, OSError):
        return fallback


def command_of(pid: int) -> str:
    return " ".join(_or([], lambda: psutil.Process(pid).cmdline())).strip()


def has_gpu_open(pid: int) -> bool | None:
    """None if we may not look."""
    try:
        descriptors = list(os.scandir(f"/proc/{pid}/fd"))
    except OSError:
        return None
    return any(_or("", lambda path=entry.path: os.readlink(path)).startswith("/dev/nvidia") for entry in descriptors)  # type: ignore[misc]


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return clean(pwd.getpwuid(uid).pw_name)
    return str(uid)


def _job_from_step_daemon(pid: int) -> str | None:
    titles = (re.match(r"slurmstepd: \[(\d+)\.", command_of(parent)) for parent in ancestors(pid))
    return next((title[1] for title in titles if title), None)


class ProcessReader:
    """Each kind of read that can block has its own calls, so that none holds up another."""

    def __init__(self, foreign_pids: bool = False) -> None:
        self._foreign_pids = foreign_pids
        self._stat_calls = BackgroundCalls(read_stat)
        self._owner_calls = BackgroundCalls(self._read_owner)
        self._launch_calls = BackgroundCalls(self._read_launch, most_threads=16)
        self._name_calls = BackgroundCalls(_user_name, most_threads=4)
        self._stats: dict[int, Stat | None] = {}
        self._owners: dict[_Identity, _Owner] = {}
        self._launches: dict[_Identity, _Launch] = {}
        self._names: dict[int, str] = {}
        self.counted_at = 0.0
        self._ticks = 0
        self.latest: dict[int, dict[str, Any]] = {}

    def _read_owner(self, identity: _Identity) -> _Owner:
        pid = identity[0]
        uid: int | None = _or(None, lambda: psutil.Process(pid).uids().real)
        cgroup = jobs.read_cgroup(pid)
        foreign = self._foreign_pids and not has_gpu_open(pid)
        return _Owner(uid, cgroup, jobs.job_in_cgroup(cgroup), jobs.container_of(cgroup, {}), foreign)

    def _read_launch(self, identity: _Identity) -> _Launch:
        pid = identity[0]
        command = command_of(pid)
        command = clean(command if len(command) <= MAX_COMMAND else command[: MAX_COMMAND - 1] + ELLIPSIS)
        environment: dict[str, str] = _or({}, lambda: psutil.Process(pid).environ())
        cgroup = owner.cgroup if (owner := self._owners.get(identity)) else ""
        job = jobs.job_of(cgroup, environment)
        if jobs.is_opaque(job):
            job = _job_from_step_daemon(pid) or job
        return _Launch(
            command or None, job, jobs.array_job_of(job, environment), jobs.container_of(cgroup, environment)
        )

    def _read_stats(self, pids: list[int], wait_seconds: float) -> dict[int, Stat | None]:
        """A process that has not run since the last tick has not changed, so most ticks leave its file unread."""
        self._ticks += 1
        now, stats, changed = time.monotonic(), {}, []
        for pid in pids:
            known = stats[pid] = self._stats.get(pid)
            if known and (self._ticks + pid) % _REREAD_TICKS and read_cpu_clock(pid) == known.cpu_seconds:
                stats[pid] = Stat(*known[:-1], now)
            else:
                changed.append(pid)
        fresh = self._stat_calls.gather(changed, wait_seconds)
        stats.update((pid, stat) for pid, stat in fresh.items() if pid in stats)
        self.counted_at = time.monotonic()
        return stats

    def read(self, pids: Iterable[int], wait_seconds: float = _WAIT_SECONDS) -> dict[int, dict[str, Any]]:
        """For each PID, the fields of a Process that come from the host."""
        pids = list(dict.fromkeys(pids))
        before, self._stats = self._stats, self._read_stats(pids, wait_seconds)
        identities = {(pid, stat.start_ticks, stat.name): stat for pid, stat in self._stats.items() if stat}
        self._owners = _refreshed(self._owners, self._owner_calls, identities, identities, wait_seconds)
        # The command line of a process in state D can block its reader for as long as the process is blocked.
        awake = [key for key, stat in identities.items() if stat.state != "disk-sleep" and key in self._owners]
        self._launches = _refreshed(self._launches, self._launch_calls, awake, identities, wait_seconds)
        uids = {owner.uid for owner in self._owners.values() if owner.uid is not None}
        self._names.update(self._name_calls.gather(uids - self._names.keys(), _WAIT_SECONDS))
        uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
        self.latest = {pid: self._fields(pid, before.get(pid), uptime) for pid in pids}
        return self.latest

    def _fields(self, pid: int, before: Stat | None, uptime: float) -> dict[str, Any]:
        stat = self._stats[pid]
        if stat is None:
            # One that ended after the driver listed it keeps its identity, or it would pass for a new process.
            known = self.latest.get(pid, {})
            return {**{name: known.get(name) for name in _LASTING}, "error": _NOT_VISIBLE}
        identity = (pid, stat.start_ticks, stat.name)
        owner, launch = self._owners.get(identity), self._launches.get(identity)
        if owner and owner.foreign:
            return {"error": "this PID belongs to the host, outside this container"}
        uid = owner.uid if owner else None
        cpu = None
        if before and before.start_ticks == stat.start_ticks and stat.read_at - before.read_at > 0.04:
            cpu = float(round(max(stat.cpu_seconds - before.cpu_seconds, 0) / (stat.read_at - before.read_at) * 100))
        origin = launch or owner
        return {
            "uid": uid,
            "user": None if uid is None else self._names.get(uid) or str(uid),
            "command": (launch and launch.command) or f"[{clean(os.fsdecode(stat.name))}]",
            "job": origin and origin.job,
            "array_job": launch and launch.array_job,
            "container": origin and origin.container,
            "start_ticks": stat.start_ticks,
            "state": stat.state,
            "cpu_percent": cpu,
            "host_memory_bytes": stat.resident_bytes,
            "running_seconds": max(int(uptime - stat.start_ticks / TICKS_PER_SECOND), 0),
        }


def _refreshed(
    cache: dict[_Identity, T],
    calls: BackgroundCalls[_Identity, T],
    wanted: Iterable[_Identity],
    alive: dict[_Identity, Stat],
    wait_seconds: float,
) -> dict[_Identity, T]:
    found = calls.gather([identity for identity in wanted if identity not in cache], wait_seconds)
    return {identity: value for identity, value in {**cache, **found}.items() if identity in alive}
