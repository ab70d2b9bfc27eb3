"""One frozen snapshot per host per tick. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.types import Amount, Count, Percent

VERSION = 1


class Snapshot(Struct, frozen=True, gc=False, kw_only=True):
    version: int = VERSION
    time: Instant
    host: str
    driver: Optional[str] = None
    cuda: Optional[str] = None
    error: Optional[str] = None
    stale_seconds: Amount = None
    interval_seconds: Amount = None
    uid: Count = None
    cpu_percent: Percent = None
    memory_used_bytes: Count = None
    memory_total_bytes: Count = None
    gpus: tuple[Gpu, ...]
    processes: tuple[Process, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def gap_seconds(self) -> float:
        """Samples further apart than this leave the time between them unobserved."""
        interval = self.interval_seconds or 20
        return max(3 * interval, interval + 3)

    def is_mine(self, process: Process) -> bool:
        return process.uid is not None and process.uid == self.uid
