"""What the inspector shows of one process. Read only while it is open, and off the sampling thread."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.collect.proc.processes import command_of, has_gpu_open
from gputui.collect.proc.stat import ancestors, read_stat
from gputui.model.requests import Answer, Details, Inspect, ProcRequest

_LOG_BYTES = 64 * 1024
_LOG_LINES = 200
_MOST_RELATIVES = 200
_SCAN_SECONDS = 10  # finding children or orphans means reading all of /proc
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mKA]")


def _title(pid: int) -> str:
    found = read_stat(pid)
    if found is None:
        return "(not visible)"
    command = "" if found.state == "disk-sleep" else command_of(pid)
    return clean(command[:500] or f"[{os.fsdecode(found.name)}]")


def _descendants(pid: int) -> tuple[tuple[int, int, str], ...]:
    children: dict[int, list[int]] = {}
    for other in psutil.pids():
        if found := read_stat(other):
            children.setdefault(found.parent, []).append(other)
    tree: list[tuple[int, int, str]] = []
    stack = [(0, child) for child in reversed(children.get(pid, []))]
    while stack and len(tree) < _MOST_RELATIVES:
        depth, child = stack.pop()
        tree.append((depth, child, _title(child)))
        stack += [(depth + 1, grandchild) for grandchild in reversed(children.get(child, []))]
    return tuple(tree)


def _log(link: str, path: str) -> dict[str, Any]:
    path = clean(path)
    # Opening a pipe or a terminal could steal the job's output, so the file is pinned and checked before it is opened.
    pinned = os.open(link, os.O_PATH)
    try:
        status = os.fstat(pinned)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError(f"its standard output is not a file ({path})")
        with open(f"/proc/self/fd/{pinned}", "rb") as file:
            start = file.seek(max(status.st_size - _LOG_BYTES, 0))
            text = file.read(_LOG_BYTES).decode(errors="replace")
    finally:
        os.close(pinned)
    lines = text.rstrip("\n").split("\n") if text else []
    lines = lines[1:] if start and len(lines) > 1 else lines
    # A progress bar redraws itself after a carriage return; its last state is the line.
    shown = (_COLOUR.sub("", line.rstrip("\r").rpartition("\r")[2]) for line in lines[-_LOG_LINES:])
    return {"log_path": path, "log": tuple(clean(line.expandtabs()[:1000]) for line in shown)}


def _gone(pid: int) -> str:
    """The driver keeps a dead process's memory for as long as its orphaned workers have the device open."""
    holders = [p for p in psutil.pids() if p != os.getpid() and has_gpu_open(p)]
    hint = f"; these have a GPU open, and may be its workers: {' '.join(map(str, holders[:20]))}" if holders else ""
    return f"PID {pid} has ended or is not visible from here{hint}"


class Inspector:
    def __init__(self) -> None:
        self._subject: Inspect | None = None
        self._details: Details | None = None
        self._log_path = ""
        self._disk: tuple[float, int, int] | None = None
        self._scans: dict[Callable[[int], Any], tuple[float, Any]] = {}

    def _now_and_then(self, scan: Callable[[int], Any], pid: int) -> Any:
        if scan not in self._scans or time.monotonic() - self._scans[scan][0] > _SCAN_SECONDS:
            self._scans[scan] = (time.monotonic(), scan(pid))
        return self._scans[scan][1]

    def answer(self, request: ProcRequest) -> Answer:
        if isinstance(request, Inspect):
            return self.inspect(request)
        return Answer(error="not available here")

    def inspect(self, subject: Inspect) -> Answer:
        pid, found = subject.pid, read_stat(subject.pid)
        if subject != self._subject:
            self._subject, self._disk, self._scans, self._details = subject, None, {}, None
        if not found or found.start_ticks != subject.start_ticks or found.state == "zombie":
            return Answer(self._now_and_then(_gone, pid), self._with_last_words())
        readers: dict[str, Callable[[psutil.Process], dict[str, Any]]] = {
            "command": lambda process: {"command": clean(" ".join(process.cmdline()))},
            "environment": lambda process: {
                "environment": tuple(sorted((clean(name), clean(value)) for name, value in process.environ().items()))
            },
            "directory": lambda process: {"directory": clean(process.cwd())},
            "threads": lambda process: {"threads": process.num_threads()},
            "disk": self._disk_rates,
            "log": self._live_log,
            "family": lambda _: self._now_and_then(self._family, pid),
        }
        values: dict[str, Any] = {}
        unreadable = {}
        for name, read in readers.items():
            try:
                if found.state == "disk-sleep" and name in ("command", "environment"):
                    raise ValueError("not read while the process is blocked on I/O")
                values.update(read(psutil.Process(pid)))
            except (psutil.AccessDenied, PermissionError):
                unreadable[name] = "not readable: permission denied"
            except (psutil.Error, OSError, AttributeError):
                unreadable[name] = "not readable"
            except ValueError as reason:
                unreadable[name] = str(reason)
        self._details = Details(**values, unreadable=unreadable)
        return Answer(details=self._details)

    def _live_log(self, process: psutil.Process) -> dict[str, Any]:
        link = f"/proc/{process.pid}/fd/1"
        self._log_path = os.readlink(link)
        return _log(link, self._log_path)

    def _with_last_words(self) -> Details | None:
        """What a process wrote as it died is the part of its log that matters most."""
        with suppress(OSError, ValueError):
            if self._details and self._details.log is not None:
                return replace(self._details, **_log(self._log_path, self._log_path))
        return self._details

    @staticmethod
    def _family(pid: int) -> dict[str, Any]:
        parents = tuple((parent, _title(parent)) for parent in reversed(ancestors(pid)))
        return {"parents": parents, "children": _descendants(pid)}

    def _disk_rates(self, process: psutil.Process) -> dict[str, Any]:
        counters = process.io_counters()
        before, self._disk = self._disk, (time.monotonic(), counters.read_bytes, counters.write_bytes)
        if before is None:
            return {}
        seconds, read, written = (now - then for now, then in zip(self._disk, before))
        return {"read_bytes_per_second": int(read / seconds), "written_bytes_per_second": int(written / seconds)}
