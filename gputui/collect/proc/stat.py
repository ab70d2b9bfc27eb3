"""The counters of a process, from one read of /proc/PID/stat."""

from __future__ import annotations

import os
import time

from msgspec import Struct

from gputui.base.text import clean
from gputui.collect.proc.files import command_of, read_bytes

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
RUNNING = "running"
SLEEPING = "sleeping"
BLOCKED = "disk-sleep"
STOPPED = "stopped"
ZOMBIE = "zombie"
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_STATES = {b"R": RUNNING, b"D": BLOCKED, b"T": STOPPED, b"t": STOPPED, b"Z": ZOMBIE, b"X": ZOMBIE}
_MOST_TITLE = 500

# Places among the fields that follow the name. proc(5) counts from 3 higher.
_STATE, _PARENT, _TERMINAL = 0, 1, 4
_USER, _SYSTEM, _CHILDREN_USER, _CHILDREN_SYSTEM = 11, 12, 13, 14
_THREADS, _START, _RESIDENT = 17, 19, 21


class Stat(Struct, frozen=True, gc=False):
    pid: int
    name: str  # outside text, which changes on exec
    state: str
    parent: int
    terminal: int  # the device number of its controlling terminal, or 0
    threads: int
    start_ticks: int  # with the PID, an identity that no clock step can change
    cpu_seconds: float
    reaped_cpu_seconds: float  # of the descendants that have ended and were waited for
    resident_bytes: int
    read_at: float


def read_cpu_clock(pid: int) -> float | None:
    """Seconds of CPU so far, to the nanosecond. It never blocks, and costs a small part of a read of /proc."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) names
    except (OSError, OverflowError):
        return None


def read_stat(pid: int) -> Stat | None:
    # The file's own ticks are too coarse for a short sample.
    return _parse(pid, read_bytes(f"/proc/{pid}/stat"), read_cpu_clock(pid))


def read_thread_stat(pid: int, thread: int) -> Stat | None:
    return _parse(thread, read_bytes(f"/proc/{pid}/task/{thread}/stat"), None)


def _parse(pid: int, text: bytes, cpu_seconds: float | None) -> Stat | None:
    head, _, tail = text.rpartition(b") ")
    fields = tail.split(b" ", _RESIDENT + 1)
    if len(fields) <= _RESIDENT:
        return None
    if cpu_seconds is None:
        cpu_seconds = (int(fields[_USER]) + int(fields[_SYSTEM])) / TICKS_PER_SECOND
    reaped_ticks = int(fields[_CHILDREN_USER]) + int(fields[_CHILDREN_SYSTEM])
    return Stat(
        pid=pid,
        name=os.fsdecode(head.partition(b"(")[2]),
        state=_STATES.get(fields[_STATE], SLEEPING),
        parent=int(fields[_PARENT]),
        terminal=int(fields[_TERMINAL]),
        threads=int(fields[_THREADS]),
        start_ticks=int(fields[_START]),
        cpu_seconds=cpu_seconds,
        reaped_cpu_seconds=reaped_ticks / TICKS_PER_SECOND,
        resident_bytes=int(fields[_RESIDENT]) * _PAGE_BYTES,
        read_at=time.monotonic(),
    )


def uptime() -> float:
    """The clock on which processes' starts are counted."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def is_alive(pid: int, start_ticks: int | None) -> bool:
    stat = read_stat(pid)
    return stat is not None and stat.start_ticks == start_ticks


def read_running(pid: int, start_ticks: int | None) -> Stat | None:
    """None if that very process has ended, even if nobody has waited for it yet."""
    stat = read_stat(pid)
    if stat is None or stat.start_ticks != start_ticks:
        return None
    if stat.state == ZOMBIE and stat.threads <= 1:  # other threads can outlive the first
        return None
    return stat


def ancestors(pid: int) -> list[int]:
    """Nearest first."""
    chain: list[int] = []
    stat = read_stat(pid)
    while stat and stat.parent and stat.parent not in chain:
        chain.append(stat.parent)
        stat = read_stat(stat.parent)
    return chain


def title_of(stat: Stat | None) -> str:
    """The start of its command, for a list of processes."""
    if stat is None:
        return "(not visible)"
    command = ""
    if stat.state != BLOCKED:
        command = command_of(stat.pid, _MOST_TITLE)
    return command or f"[{clean(stat.name)}]"
