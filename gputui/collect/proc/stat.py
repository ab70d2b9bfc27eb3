"""The counters of a process, from one read of /proc/PID/stat."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_STATES = {b"R": "running", b"D": "disk-sleep", b"T": "stopped", b"t": "stopped", b"Z": "zombie", b"X": "zombie"}


class Stat(NamedTuple):
    name: bytes
    state: str
    parent: int
    start_ticks: int  # with the PID, an identity that no clock step can change
    cpu_seconds: float
    resident_bytes: int
    read_at: float


def read_cpu_clock(pid: int) -> float | None:
    """Seconds of CPU so far, to the nanosecond. It never blocks, and costs a small part of a read of /proc."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) names
    except OSError:
        return None


def read_stat(pid: int) -> Stat | None:
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            text = os.read(descriptor, 2048)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    head, _, tail = text.rpartition(b") ")
    fields = tail.split(b" ", 22)
    if len(fields) < 22:
        return None
    # The file's own ticks are too coarse for a short sample.
    cpu_seconds = read_cpu_clock(pid) or (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND
    name, state = head.partition(b"(")[2], _STATES.get(fields[0], "sleeping")
    resident = int(fields[21]) * _PAGE_BYTES
    return Stat(name, state, int(fields[1]), int(fields[19]), cpu_seconds, resident, time.monotonic())


def is_alive(pid: int, start_ticks: int | None) -> bool:
    stat = read_stat(pid)
    return stat is not None and stat.start_ticks == start_ticks


def ancestors(pid: int) -> list[int]:
    """Nearest first."""
    chain: list[int] = []
    while (stat := read_stat(pid)) and (pid := stat.parent) and pid not in chain:
        chain.append(pid)
    return chain
