"""Answers the view's requests about processes. This runs only on demand, off the sampling thread."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.logs.file import LogFile
from gputui.collect.logs.finder import ERROR, OUTPUT, Logs, find_logs, reason_for
from gputui.collect.logs.watch import kept_logs
from gputui.collect.proc import jobs
from gputui.collect.proc.family import ProcessTree
from gputui.collect.proc.files import masked_command
from gputui.collect.proc.holders import find_holders
from gputui.collect.proc.launch import LaunchReader
from gputui.collect.proc.stat import BLOCKED, Stat, ancestors, read_running, read_stat, title_of
from gputui.collect.proc.workers import CounterReading
from gputui.model.requests import (
    Answer,
    Child,
    Details,
    Holders,
    Identity,
    Inspect,
    ListHolders,
    Log,
    Parent,
    ProcRequest,
    TakeProfiles,
)
from gputui.slurm import facts

_MOST_RELATIVES = 200
_MOST_HOLDERS_NAMED = 20
_SCAN_SECONDS = 10  # finding who has a device or a pipe open means looking at every process
_LOG_PARTS = {OUTPUT: "log", ERROR: "error_log"}

_Values = dict[str, Any]  # fields of Details


class DetailsReader:
    def __init__(self) -> None:
        self._subject: _Inspected | None = None
        self._holders: dict[int | None, Holders] = {}
        self._scanned_at = 0.0

    def answer(self, request: ProcRequest) -> Answer:
        if isinstance(request, Inspect):
            return self.inspect(request)
        if isinstance(request, ListHolders):
            return Answer(holders=self._holders_of(request.minor))
        if isinstance(request, TakeProfiles):
            from gputui.collect.stacks.profiles import take_profiles

            return take_profiles(request)
        from gputui.collect.stacks.reader import read_stacks

        return Answer(stacks=read_stacks(request))

    def inspect(self, request: Inspect) -> Answer:
        identity = Identity(request.pid, request.start_ticks)
        subject = self._subject
        if subject is None or subject.identity != identity:
            subject = self._subject = _Inspected(identity)
        with subject.lock:
            if stat := read_running(*identity):
                return Answer(details=subject.details(stat, request.search))
            return Answer(self._gone(request.pid), subject.last_details(request.search))

    def _holders_of(self, minor: int | None) -> Holders:
        holders = self._holders
        if time.monotonic() - self._scanned_at > _SCAN_SECONDS:
            holders = self._holders = {}
            self._scanned_at = time.monotonic()
        if minor not in holders:
            holders[minor] = find_holders(minor)
        return holders[minor]

    def _gone(self, pid: int) -> str:
        message = f"PID {pid} has ended or is not visible from here"
        holders = self._holders_of(None).processes[:_MOST_HOLDERS_NAMED]
        if not holders:
            return message
        pids = " ".join(str(holder.pid) for holder in holders)
        return f"{message}; these have a GPU open, and may be its workers: {pids}"


class _Inspected:
    """The process that is being inspected."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.lock = threading.Lock()
        self._details = Details()
        self._logs = kept_logs(identity)
        self._logs_found_at = 0.0
        self._tree = ProcessTree()
        self._reading: CounterReading | None = None
        self._seen = False

    def details(self, stat: Stat, search: str) -> Details:
        readers: dict[str, Callable[[psutil.Process], _Values]] = {
            "command": _command,
            "environment": _environment,
            "directory": _directory,
        }
        values = self._family(stat)
        unreadable = {}
        if self._reading and not self._reading.counters[self.identity].traffic:
            unreadable["disk"] = "not readable: permission denied"
        for part, read in readers.items():
            if stat.state == BLOCKED and read is not _directory:
                unreadable[part] = "not read while the process is blocked on I/O"
                continue
            try:
                values.update(read(psutil.Process(stat.pid)))
            except psutil.AccessDenied:
                unreadable[part] = "not readable: permission denied"
            except (psutil.Error, OSError):
                unreadable[part] = "not readable"
        self._details = Details(**values, threads=stat.threads, unreadable=unreadable)
        self._seen = True
        self._find_logs(stat)
        return with_logs(self._details, self._logs, search)

    def last_details(self, search: str) -> Details | None:
        """What a process wrote as it died is the part of its log that matters most."""
        if not self._seen and self._logs is None:
            return None
        return with_logs(replace(self._details, usage={}), self._logs, search)

    def _family(self, stat: Stat) -> _Values:
        self._tree.refresh()
        descendants = self._tree.family_of(stat.pid).descendants[:_MOST_RELATIVES]
        children = []
        stats = [stat]
        for child in descendants:
            children.append(Child(child.depth, child.stat.pid, title_of(child.stat)))
            stats.append(child.stat)
        parents = []
        for pid in reversed(ancestors(stat.pid)):
            parents.append(Parent(pid, title_of(read_stat(pid))))
        before, self._reading = self._reading, CounterReading(stats)
        usage = self._reading.usage(before)
        own = usage.pop(stat.pid)
        return {
            "parents": tuple(parents),
            "children": tuple(children),
            "usage": usage,
            "read_bytes_per_second": own.read_bytes_per_second,
            "written_bytes_per_second": own.written_bytes_per_second,
        }

    def _find_logs(self, stat: Stat) -> None:
        if time.monotonic() - self._logs_found_at < _SCAN_SECONDS:
            return
        if stat.state == BLOCKED:
            job = jobs.job_in_cgroup(jobs.read_cgroup(stat.pid))
        else:
            job = LaunchReader().read(stat, jobs.read_cgroup(stat.pid)).slurm_job
        logs = find_logs(stat.pid, job)
        # If it ended meanwhile, what was found may belong to the next process of that PID.
        if read_running(*self.identity) and (logs.files or not self._logs or not self._logs.files):
            self._logs = logs
        self._logs_found_at = time.monotonic()
        if job:
            facts.ask_soon(job)  # for its time limit, which the next snapshots then carry


def with_logs(details: Details, logs: Logs | None, search: str) -> Details:
    if logs is None:
        return details
    unreadable = dict(details.unreadable)
    for part in _LOG_PARTS.values():
        unreadable.pop(part, None)
    for stream, reason in logs.reasons.items():
        unreadable[_LOG_PARTS[stream]] = reason
    try:
        if logs.output:
            log = _read(logs.output, "standard output", search)
            age = log.age_seconds
            details = replace(details, log_path=log.path, log=log.lines, log_age_seconds=age)
    except OSError as error:
        unreadable["log"] = reason_for(error)
    try:
        if logs.error:
            details = replace(details, error_log=_read(logs.error, "standard error", search))
    except OSError as error:
        unreadable["error_log"] = reason_for(error)
    return replace(details, unreadable=unreadable)


def _read(file: LogFile, name: str, search: str) -> Log:
    if search:
        return Log(name, file.path, file.search(search), file.age_seconds())
    return Log(name, file.path, file.tail(), file.age_seconds())


def _command(process: psutil.Process) -> _Values:
    arguments = process.cmdline()
    masked = masked_command(arguments)
    typed = clean(" ".join(arguments)).strip()
    # As with the environment, only its owner and root are shown a command's secrets.
    if typed != masked and os.geteuid() in (0, process.uids().real):
        return {"command": masked, "unmasked_command": typed}
    return {"command": masked}


def _environment(process: psutil.Process) -> _Values:
    variables = []
    for name, value in sorted(process.environ().items()):
        variables.append((clean(name), clean(value)))
    return {"environment": tuple(variables)}


def _directory(process: psutil.Process) -> _Values:
    return {"directory": clean(process.cwd())}
