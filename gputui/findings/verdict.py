"""What a rule returns, and how it is made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from gputui.base.clock import Instant
from gputui.history.grouping import computes
from gputui.history.hosts import HostHistory
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model.finding import Finding, Place

# Of a rule about a host's GPUs. The subject tells one finding of a kind from another, from one sample to the next.
Verdict = tuple[object, Finding]


def finding(
    kind: str,
    severity: str,
    host: HostHistory,
    gpus: Iterable[GpuTrack],
    since: float,
    message: str,
    advice: str,
    processes: Iterable[ProcessTrack] | None = None,
) -> Finding:
    gpus = list(gpus)
    if processes is None:
        processes = _computing_on(gpus)
    place = _place(host, gpus, processes)
    return Finding(
        kind, severity, place.gpus, place.pids, Instant(since), message, advice, place.host
    )


def job_finding(
    kind: str,
    severity: str,
    job: JobTrack,
    seats: Sequence[Seat],
    since: float,
    message: str,
    advice: str,
    with_neighbours: bool = False,
) -> Finding:
    """`with_neighbours` is for a trouble of the GPUs themselves, which concerns whoever computes on them."""
    places = []
    in_order = sorted(seats, key=lambda seat: seat.place)
    for host, group in groupby(in_order, key=lambda seat: seat.host):
        gpus, processes = [], []
        for seat in group:
            gpus.append(seat.track)
            processes += seat.processes
        places.append(_place(host, gpus, _computing_on(gpus) if with_neighbours else processes))
    first, *others = places
    return Finding(
        kind,
        severity,
        first.gpus,
        first.pids,
        Instant(since),
        message,
        advice,
        first.host,
        job=job.id,
        other_hosts=tuple(others),
    )


def _place(host: HostHistory, gpus: Iterable[GpuTrack], processes: Iterable[ProcessTrack]) -> Place:
    indices = tuple(track.gpu.index for track in gpus)
    pids = {track.process.pid for track in processes}
    return Place(host.snapshot.host, indices, tuple(sorted(pids)))


def _computing_on(gpus: Iterable[GpuTrack]) -> list[ProcessTrack]:
    return [each for track in gpus for each in track.processes if computes(each.process, track.gpu)]
