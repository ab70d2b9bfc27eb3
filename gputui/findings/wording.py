"""Phrases that several rules use."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import counted, listed
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat


def gpus_named(seats: Sequence[Seat]) -> str:
    hosts = {seat.host for seat in seats}
    if len(hosts) > 1:
        return f"{len(seats)} GPUs on {len(hosts)} nodes"
    indices = sorted(seat.track.gpu.index for seat in seats)
    if len(indices) == 1:
        return f"GPU {indices[0]}"
    if len(indices) > 2 and indices[-1] - indices[0] == len(indices) - 1:
        return f"GPUs {indices[0]} to {indices[-1]}"
    return f"GPUs {listed(indices)}"


def gpu_named(seat: Seat, job: JobTrack) -> str:
    """With its host, if the job has several."""
    host, index = seat.place
    if any(other.host is not seat.host for other in job.seats):
        return f"{host} GPU {index}"
    return f"GPU {index}"


def agreeing(things: Sequence[object], one: str, several: str) -> str:
    """The form of a verb or pronoun that goes with them."""
    if len(things) == 1:
        return one
    return several


def holders(seats: Sequence[Seat]) -> str:
    """As in "PID 7 holds 6.0G"."""
    pids = {(seat.host, track.process.pid) for seat in seats for track in seat.processes}
    held = sum(seat.memory_bytes or 0 for seat in seats)
    amount = units.size(held) if held else "memory"
    if not pids:
        return f"something holds {amount}"
    if len(pids) > 1:
        return f"{counted(len(pids), 'process')} hold {amount}"
    _, pid = pids.pop()
    return f"PID {pid} holds {amount}"


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
