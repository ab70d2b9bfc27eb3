"""Calling NVML without trusting it."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

import pynvml

from gputui.base.text import clean
from gputui.model import gpu

NOT_SUPPORTED = 3
NO_PERMISSION = 4
NOT_FOUND = 6
INSUFFICIENT_SIZE = 7
TIMEOUT = 10
FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
RESET_REQUIRED = 16
VERSION_MISMATCH = 25
UNKNOWN = 999

_MEANINGS = {
    0: "ok",
    NOT_SUPPORTED: "not supported",
    NO_PERMISSION: gpu.NO_PERMISSION,
    NOT_FOUND: "nothing found",
    INSUFFICIENT_SIZE: "too little room",
    TIMEOUT: "nothing new",
    FUNCTION_NOT_FOUND: "not offered by this driver",
    GPU_IS_LOST: "lost (off the bus)",
    RESET_REQUIRED: "needs a reset",
    UNKNOWN: "unknown driver error",
}
_TOO_NEW = (FUNCTION_NOT_FOUND, VERSION_MISMATCH)
ABSENT = (NOT_SUPPORTED, *_TOO_NEW)


class GpuFailed(Exception):
    """The whole GPU is out of reach, not just one reading."""


class Call(NamedTuple):
    function: str
    error: int
    seconds: float


class CallTimer:
    """Follows one thread's calls, so that another can tell a slow driver from a stuck one."""

    def __init__(self, log: list[Call] | None = None) -> None:
        self.pending: str | None = None  # the function that has not returned yet
        self.started_at = 0.0  # of the latest call
        self.answered_at = 0.0
        self.answer_seconds = 0.0
        self._log = log

    def begin(self, function: str) -> None:
        self.started_at = monotonic()
        self.pending = function

    def end(self, function: str, error: int) -> None:
        self.pending = None
        now = monotonic()
        self.answer_seconds = now - self.started_at
        self.answered_at = now
        if self._log is not None:
            self._log.append(Call(function, error, self.answer_seconds))


class Calls:
    """Calls on one handle. A failed one gives None and leaves its code in `error`."""

    def __init__(self, handle: object, timer: CallTimer | None = None) -> None:
        self.handle = handle
        self.timer = timer or CallTimer()
        self.error = 0
        self._absent: dict[object, int] = {}  # what the driver lacks is not asked for again

    def __call__(self, function: str, *arguments: Any) -> Any:
        key = (function, *arguments)
        return self.plain("nvmlDevice" + function, self.handle, *arguments, key=key)

    def either(self, newer: str, older: str, *arguments: Any) -> Any:
        value = self(newer, *arguments)
        if self.error in _TOO_NEW:
            return self(older, *arguments)
        return value

    def plain(self, function: str, *arguments: Any, key: object = None) -> Any:
        return self.through(_call_binding, function, *arguments, key=key)

    def through(
        self, caller: Callable[..., Any], function: str, *arguments: Any, key: object = None
    ) -> Any:
        self.error = self._absent.get(key, 0)
        if self.error:
            return None
        value = None
        self.timer.begin(function)
        try:
            value = caller(function, *arguments)
        except Exception as error:  # pynvml also raises errors outside its own hierarchy
            self.error = _code_of(error)
        self.timer.end(function, self.error)
        if self.error in (GPU_IS_LOST, RESET_REQUIRED):
            raise GpuFailed(describe(self.error))
        if key and self.error in ABSENT:
            self._absent[key] = self.error
        return value

    def forget(self) -> None:
        """What is supported changes with the MIG mode and across a reset."""
        self._absent.clear()


def _call_binding(function: str, *arguments: Any) -> Any:
    return getattr(pynvml, function)(*arguments)


def _code_of(error: Exception) -> int:
    if isinstance(error, pynvml.NVMLError):
        return int(error.value)
    if isinstance(error, (AttributeError, pynvml.NVMLLibraryMismatchError)):
        return FUNCTION_NOT_FOUND
    return UNKNOWN


def describe(code: int) -> str:
    return _MEANINGS.get(code, f"NVML error {code}")


def as_text(value: object) -> str | None:
    if not value or not isinstance(value, (str, bytes)):
        return None
    return clean(os.fsdecode(value))


def up_to(limit: int, value: int | None) -> int | None:
    """Nonsense is dropped, not clamped."""
    if value is None or not 0 <= value <= limit:
        return None
    return value


def plausible_bytes(value: int | None) -> int | None:
    return up_to(2**50, value)
