"""Lists from the driver in one call each. pynvml makes two, the first only to learn the size."""

from __future__ import annotations

from ctypes import Array, Structure, byref, c_uint, c_ulonglong
from typing import Any

import pynvml

from gputui.collect.nvml.calls import INSUFFICIENT_SIZE, Calls

_FIRST_CAPACITY = 128
_MOST_RECORDS = 100_000
_ATTEMPTS = 3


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
    """Its records are valid until the next call."""

    record: type[Structure]

    def __init__(self, call: Calls) -> None:
        self._call = call
        self._count = c_uint()
        self._allocate(_FIRST_CAPACITY)

    def _allocate(self, capacity: int) -> None:
        self._capacity = capacity
        # Twice the room that the driver is told of, since some write overlong records.
        self._records: Array[Any] = (self.record * (2 * capacity))()

    def _fetch(self, function: str, *arguments: object) -> list[Any] | None:
        for _ in range(_ATTEMPTS):
            self._count.value = self._capacity
            self._call.through(self._fill, function, *arguments, key=function)
            if not self._call.error:
                return self._records[: min(self._count.value, self._capacity)]
            if self._call.error != INSUFFICIENT_SIZE:
                break
            needed = max(self._count.value, self._capacity)
            self._allocate(min(2 * needed, _MOST_RECORDS))
        return None

    def _fill(self, function: str, *arguments: object) -> None:
        code = pynvml._nvmlGetFunctionPointer(function)(*self._arguments(), *arguments)
        if code:
            raise pynvml.NVMLError(code)

    def _arguments(self) -> tuple[object, ...]:
        raise NotImplementedError


class ProcessBuffer(_Buffer):
    record = ProcessRecord

    def fetch(self, function: str) -> list[ProcessRecord] | None:
        return self._fetch(function)

    def _arguments(self) -> tuple[object, ...]:
        return self._call.handle, byref(self._count), self._records


class LoadBuffer(_Buffer):
    record = LoadRecord

    def fetch(self, since_microseconds: int) -> list[LoadRecord] | None:
        return self._fetch("nvmlDeviceGetProcessUtilization", c_ulonglong(since_microseconds))

    def _arguments(self) -> tuple[object, ...]:
        return self._call.handle, self._records, byref(self._count)
