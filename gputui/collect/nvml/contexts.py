"""The processes that the driver knows on one GPU or MIG slice."""

from __future__ import annotations

import time
from collections.abc import Iterable
from ctypes import Array, Structure, byref, c_uint, c_ulonglong
from typing import Any, NamedTuple

import pynvml

from gputui.collect.nvml.calls import (
    ABSENT,
    FUNCTION_NOT_FOUND,
    INSUFFICIENT_SIZE,
    NOT_FOUND,
    Calls,
    describe,
    plausible_bytes,
    up_to,
)
from gputui.collect.nvml.library import Driver

_FIRST_CAPACITY = 128
_MOST_RECORDS = 100_000
_ATTEMPTS = 3
UNRELIABLE = "the driver's process list holds impossible PIDs"
_LISTS = {
    "C": "nvmlDeviceGetComputeRunningProcesses",
    "G": "nvmlDeviceGetGraphicsRunningProcesses",
    "M": "nvmlDeviceGetMPSComputeRunningProcesses",
}
_HIGHEST_PID = 4_194_304
_SECOND = 1_000_000  # in the driver's microseconds


class ProcessRecord(Structure):
    _fields_ = (
        ("pid", c_uint),
        ("memory_bytes", c_ulonglong),
        ("gpu_instance", c_uint),
        ("compute_instance", c_uint),
    )


class LoadRecord(Structure):
    _fields_ = (
        ("pid", c_uint),
        ("microseconds", c_ulonglong),
        ("sm_percent", c_uint),
        ("memory_percent", c_uint),
        ("encoder_percent", c_uint),
        ("decoder_percent", c_uint),
    )


class _Buffer:
    """Fetches a list in one call. pynvml makes two, the first only to learn the size."""

    def __init__(self, call: Calls, record: type[Structure]) -> None:
        self._call = call
        self._record = record
        self._allocate(_FIRST_CAPACITY)

    def _allocate(self, capacity: int) -> None:
        self._capacity = capacity
        # Twice the room that the driver is told of, since some write overlong records.
        self._records: Array[Any] = (self._record * (2 * capacity))()

    def fetch(self, function: str, since: int | None = None) -> list[Any] | None:
        """The records are valid until the next call. Only samples are asked for `since` a time."""
        call = self._call
        for _ in range(_ATTEMPTS):
            count = c_uint(self._capacity)
            arguments: tuple[object, ...] = (byref(count), self._records)
            if since is not None:
                arguments = (self._records, byref(count), c_ulonglong(since))
            call.through(_call_directly, function, call.handle, *arguments, key=function)
            if not call.error:
                return self._records[: min(count.value, self._capacity)]
            if call.error != INSUFFICIENT_SIZE:
                break
            needed = max(count.value, self._capacity)
            self._allocate(min(2 * needed, _MOST_RECORDS))
        return None


def _call_directly(function: str, *arguments: object) -> None:
    if code := pynvml._nvmlGetFunctionPointer(function)(*arguments):
        raise pynvml.NVMLError(code)


class Context(NamedTuple):
    pid: int
    type: str
    memory_bytes: int | None
    instance: int | None


class ProcessList(NamedTuple):
    contexts: list[Context]
    error: str | None


def unaccounted_bytes(used: int | None, contexts: Iterable[Context]) -> int | None:
    if used is None:
        return None
    for context in contexts:
        if context.memory_bytes is None:
            return None
        used -= context.memory_bytes
    return max(used, 0)


class ContextReader:
    """Reads the compute list each time, and the other two when they may have changed."""

    def __init__(self, call: Calls, driver: Driver, instance: int | None = None) -> None:
        self._call = call
        self._buffer = _Buffer(call, ProcessRecord)
        self._instance = instance
        self._version = "_v3"
        # Early 535 drivers lay out version 3 records in their own way, and report no error.
        if driver.between((535,), (535, 104)):
            self._version = "_v2"
        self._found: dict[int, Context] = {}
        self._error: str | None = None
        self._kinds_in_use: list[str] = []
        self._compute_state: object = None

    def read(self, used_bytes: int | None, every_list: bool) -> ProcessList:
        self._found = {}
        self._error = None
        self._add_list("C")
        # A new process of another kind takes memory, or shows in the compute list as well.
        unaccounted = unaccounted_bytes(used_bytes, self._found.values())
        state = (unaccounted, set(self._found))
        kinds = self._kinds_in_use
        if every_list or unaccounted is None or state != self._compute_state:
            kinds = ["G", "M"]
        self._compute_state = state
        self._kinds_in_use = list(filter(self._add_list, kinds))
        return ProcessList(list(self._found.values()), self._error)

    def _add_list(self, kind: str) -> bool:
        """Returns whether it has to be read again next time."""
        records = self._buffer.fetch(_LISTS[kind] + self._version)
        if self._call.error == FUNCTION_NOT_FOUND:
            records = self._buffer.fetch(_LISTS[kind] + "_v2")
        if records is None:
            if kind != "C" and self._call.error in ABSENT:
                return False
            self._error = f"the process list is unavailable ({describe(self._call.error)})"
            return True
        for record in records:
            self._add(record.pid, kind, plausible_bytes(record.memory_bytes))
        return bool(records)

    def _add(self, pid: int, kind: str, memory_bytes: int | None) -> None:
        if not 1 <= pid <= _HIGHEST_PID:
            self._error = UNRELIABLE
            return
        known = self._found.get(pid)
        if known is None:
            self._found[pid] = Context(pid, kind, memory_bytes, self._instance)
        elif kind not in known.type:
            memory_bytes = known.memory_bytes or memory_bytes
            kinds = f"{known.type}+{kind}"
            self._found[pid] = known._replace(type=kinds, memory_bytes=memory_bytes)


class ProcessLoad:
    """Per-process utilization since the previous call."""

    def __init__(self, call: Calls) -> None:
        self._call = call
        self._buffer = _Buffer(call, LoadRecord)
        self._cursor = 0  # the time of the newest sample so far
        self._read_at = 0
        self._latest: dict[int, int | None] = {}

    def read(self, contexts: list[Context], gpu_percent: float | None) -> dict[int, int | None]:
        """By PID. One that is missing is unknown."""
        now = int(time.time() * _SECOND)
        since = now - _SECOND
        if self._read_at - 2 * _SECOND < self._cursor <= now:
            since = self._cursor
        self._read_at = now
        samples = self._buffer.fetch("nvmlDeviceGetProcessUtilization", since)
        if self._call.error not in (0, NOT_FOUND):
            return {}
        newest = _newest_samples(samples or [], contexts, since)
        if not newest and 0 <= now - self._cursor < _SECOND:
            return self._latest  # asked again before the driver took its next sample
        self._cursor = 0
        self._latest = {}
        if not newest and gpu_percent != 0:
            return self._latest  # something may be running, and the driver does not say what
        for context in contexts:
            # Only active processes have a sample, but an MPS client's may go to the server.
            if "M" not in context.type:
                self._latest[context.pid] = 0
        for pid, sample in newest.items():
            self._latest[pid] = up_to(100, sample.sm_percent)
            self._cursor = max(self._cursor, sample.microseconds)
        return self._latest


def _newest_samples(
    samples: list[LoadRecord], contexts: list[Context], since: int
) -> dict[int, LoadRecord]:
    """Drivers also give samples that are old, or of processes that they do not list."""
    seen_until = {context.pid: since for context in contexts}
    newest = {}
    for sample in samples:
        pid = sample.pid
        if pid in seen_until and sample.microseconds > seen_until[pid]:
            seen_until[pid] = sample.microseconds
            newest[pid] = sample
    return newest
