"""One frozen snapshot per host per tick. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model.finding import Finding, by_seriousness
from gputui.model.gpu import Gpu
from gputui.model.job import Job, is_scheduled, jobs_on
from gputui.model.process import Process
from gputui.model.profile import Profile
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
    jobs: tuple[Job, ...] = ()  # like findings, these are derived, and filled in only to be printed
    profiles: tuple[Profile, ...] = ()  # that were finished since the snapshot before

    @property
    def gap_seconds(self) -> float:
        """Samples further apart than this leave the time between them unobserved."""
        if self.interval_seconds == 0:
            return 0
        interval = self.interval_seconds or 20
        return max(3 * interval, interval + 3)

    def with_jobs(self) -> Snapshot:
        return replace(self, jobs=jobs_on(self.host, self.gpus, self.processes))

    def after_break(self) -> Snapshot:
        """The same, marked so that the time before it counts as unobserved."""
        return replace(self, interval_seconds=0)

    @property
    def is_workstation(self) -> bool:
        """Whether this looks like one person's machine, with no administrators to write to."""
        if any(is_scheduled(process.job) for process in self.processes):
            return False
        if any(is_scheduled(gpu.allocated_to) for gpu in self.gpus):
            return False
        return any(map(_is_on_a_desk, self.gpus))

    def is_mine(self, process: Process) -> bool:
        return process.uid is not None and process.uid == self.uid


def findings_among(snapshots: Sequence[Snapshot]) -> list[Finding]:
    """Each once. Of the hosts that one concerns, the newest sample says whether it still holds."""
    times = {snapshot.host: snapshot.time for snapshot in snapshots}
    by_id = {}
    for snapshot in snapshots:
        for finding in snapshot.findings:
            if all(times.get(place.host, 0) <= snapshot.time for place in finding.other_hosts):
                by_id[finding.id] = finding.seen_from(min(place.host for place in finding.places))
    return by_seriousness(by_id.values())


def _is_on_a_desk(gpu: Gpu) -> bool:
    name = gpu.name or ""
    return bool(gpu.display_active) or any(word in name for word in _DESKTOP_CARDS)
