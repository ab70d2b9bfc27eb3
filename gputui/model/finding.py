"""Something that is wrong, or worth knowing. Field names are the JSON keys."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Optional

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model.process import Process
from gputui.model.profile import ProfileGroup

SEVERITIES = ("note", "warning", "critical")


class Place(Struct, frozen=True, gc=False):
    """The part of a finding that is on one host."""

    host: str
    gpus: tuple[int, ...]
    pids: tuple[int, ...]


class Rank(Struct, frozen=True, gc=False):
    """A part of a job that the others wait for."""

    host: str
    gpu: int
    pid: Optional[int]
    rank: Optional[int]


class Period(Struct, frozen=True, gc=False):
    since: Instant
    until: Optional[Instant]


class Finding(Struct, frozen=True, gc=False):
    kind: str
    severity: str
    gpus: tuple[int, ...]  # of `host`, as are the PIDs
    pids: tuple[int, ...]
    since: Instant
    message: str
    advice: str
    host: str = ""
    until: Optional[Instant] = None
    id: str = ""  # the same from one sample to the next, and on every host of the job
    job: Optional[str] = None
    other_hosts: tuple[Place, ...] = ()
    waits_for: tuple[Rank, ...] = ()
    cause: Optional[str] = None
    periods: tuple[Period, ...] = ()  # only for a trouble that came and went
    profile: tuple[ProfileGroup, ...] = ()  # taken while it held
    slices: tuple[str, ...] = ()  # such as 3:1, where it concerns only parts of a GPU

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def is_trouble(self) -> bool:
        return self.severity != "note"

    @property
    def is_announced(self) -> bool:
        """What the log tells is worth a bell even as a note."""
        return self.is_trouble or self.kind in ("slowed", "overrun")

    @property
    def places(self) -> tuple[Place, ...]:
        return (Place(self.host, self.gpus, self.pids), *self.other_hosts)

    @property
    def held(self) -> tuple[Period, ...]:
        """Each stretch of time in which it held."""
        return self.periods or (Period(self.since, self.until),)

    def concerns_host(self, host: str) -> bool:
        return any(place.host == host for place in self.places)

    def concerns_gpu(self, host: str, index: int) -> bool:
        return any(place.host == host and index in place.gpus for place in self.places)

    def concerns_process(self, host: str, pid: int) -> bool:
        return any(place.host == host and pid in place.pids for place in self.places)

    def concerns_any(self, processes: Iterable[Process]) -> bool:
        """The processes must be those of `host`."""
        return any(process.pid in self.pids for process in processes)

    def seen_from(self, host: str) -> Finding:
        """The same finding, with `host`, `gpus` and `pids` about another of the hosts that it concerns."""
        for place in self.other_hosts:
            if place.host == host:
                others = tuple(other for other in self.places if other.host != host)
                gpus, pids = place.gpus, place.pids
                return replace(self, host=host, gpus=gpus, pids=pids, other_hosts=others)
        return self


def by_seriousness(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (-each.rank, each.since, each.host, each.gpus))
