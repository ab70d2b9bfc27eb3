"""The processes that the driver knows on one GPU."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from gputui.collect.nvml.library import (
    FUNCTION_NOT_FOUND,
    INSUFFICIENT_SIZE,
    NOT_FOUND,
    NOT_SUPPORTED,
    Calls,
    Driver,
    describe,
    raw_field,
)

_LISTS = {"C": "GetComputeRunningProcesses", "G": "GetGraphicsRunningProcesses", "M": "GetMPSComputeRunningProcesses"}
_HIGHEST_PID = 4_194_304
_RETRIES = 3
UNRELIABLE = "the driver's process list holds impossible PIDs"


class Context(NamedTuple):
    type: str
    memory_bytes: int | None
    instance: int | None


class Listing(NamedTuple):
    contexts: dict[int, Context]  # by PID
    error: str | None


def plausible_bytes(value: int | None) -> int | None:
    return value if value is not None and 0 <= value < 2**50 else None


def _records(call: Calls, function: str, driver: Driver) -> Any:
    # Early 535 drivers lay out version 3 records differently from every binding, and report no error.
    newest = "_v2" if driver.between((535,), (535, 104)) else "_v3"
    for _ in range(_RETRIES):
        records = call.either(function + newest, function + "_v2")
        if call.error != INSUFFICIENT_SIZE:
            break
    return records


def list_contexts(call: Calls, driver: Driver, instance: int | None = None) -> Listing:
    contexts: dict[int, Context] = {}
    error = None
    for kind, function in _LISTS.items():
        records = _records(call, function, driver)
        if records is None and (kind == "C" or call.error not in (NOT_SUPPORTED, FUNCTION_NOT_FOUND)):
            error = f"the process list is unavailable ({describe(call.error)})"
        for record in records or ():
            memory = plausible_bytes(record.usedGpuMemory)
            if not 1 <= record.pid <= _HIGHEST_PID:
                error = UNRELIABLE
            elif known := contexts.get(record.pid):
                kinds = known.type if kind in known.type else f"{known.type}+{kind}"
                contexts[record.pid] = Context(kinds, known.memory_bytes or memory, instance)
            else:
                contexts[record.pid] = Context(kind, memory, instance)
    return Listing(contexts, error)


class ProcessLoad:
    """Per-process utilization since the previous call."""

    def __init__(self) -> None:
        self._cursor = 0  # microseconds since 1970
        self._read_at = 0
        self._latest: dict[int, int | None] = {}

    def read(self, call: Calls, contexts: dict[int, Context]) -> dict[int, int | None]:
        now = int(time.time() * 1e6)
        since = self._cursor if self._read_at - 2_000_000 < self._cursor <= now else now - 1_000_000
        self._read_at = now
        samples = call.plain("nvmlDeviceGetProcessUtilization", call.handle, since, key=("process load",))
        if samples is None and call.error not in (0, NOT_FOUND):
            return {}
        newest: dict[int, tuple[int, int]] = {}
        for sample in samples or ():
            pid, stamp = raw_field(sample, "pid"), raw_field(sample, "timeStamp")
            if pid in contexts and stamp > (newest[pid][0] if pid in newest else since):
                newest[pid] = (stamp, raw_field(sample, "smUtil"))
        if not newest and 0 <= now - self._cursor < 1_000_000:
            return self._latest  # asked again before the driver took its next sample
        self._cursor = max((stamp for stamp, _ in newest.values()), default=0)
        # Only active processes have a sample, but an MPS client's load may be credited to the server.
        self._latest = {pid: None if "M" in context.type else 0 for pid, context in contexts.items()}
        self._latest.update({pid: load if load <= 100 else None for pid, (_, load) in newest.items()})
        return self._latest
