"""One frozen snapshot per host per tick. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.types import Amount, Count, Percent

VERSION = 1
_DESKTOP_CARDS = ("GeForce", "TITAN", "Laptop", "GB10", "Orin")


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
    in_container: Optional[bool] = None
    hidepid: bool = False  # users cannot see each other's processes

    @property
    def gap_seconds(self) -> float:
        """Samples further apart than this leave the time between them unobserved."""
        if self.interval_seconds == 0:
            return 0
        interval = self.interval_seconds or 20
        return max(3 * interval, interval + 3)

    def after_break(self) -> Snapshot:
        """The same, marked so that the time before it counts as unobserved."""
        return replace(self, interval_seconds=0)

    @property
    def is_workstation(self) -> bool:
        """Whether this looks like one person's machine, with no administrators to write to."""
        if any(_is_scheduled(process.job) for process in self.processes):
            return False
        if any(_is_scheduled(gpu.allocated_to) for gpu in self.gpus):
            return False
        return any(map(_is_on_a_desk, self.gpus))

    def is_mine(self, process: Process) -> bool:
        return process.uid is not None and process.uid == self.uid


def _is_on_a_desk(gpu: Gpu) -> bool:
    name = gpu.name or ""
    return bool(gpu.display_active) or any(word in name for word in _DESKTOP_CARDS)


def _is_scheduled(job: str | None) -> bool:
    """Outside a scheduler, `gputui run` makes up a name for its command."""
    return job is not None and not job.startswith("run-")
