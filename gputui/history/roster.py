"""Keeps track of which jobs there are, and of their seats on each host."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from gputui.history.grouping import JobKey
from gputui.history.jobs import JobTrack
from gputui.history.seats import Seat, tenants_by_job, uses_mps
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.history.unlisted import UnlistedUse

if TYPE_CHECKING:
    from gputui.history.hosts import HostHistory

_RESEATS_PER_PATIENCE = 4
# A new process's command, job and rank are read in the background, and may come a sample or two late.
_SETTLING_SAMPLES = 3
_ENDED_KEPT = 200


class _HostSeats:
    def __init__(self, patience: float) -> None:
        self.seats: dict[tuple[JobKey, GpuTrack], Seat] = {}
        self.jobs: list[JobTrack] = []
        self.seated_at = -math.inf
        self.unlisted_use: dict[GpuTrack, UnlistedUse] = defaultdict(lambda: UnlistedUse(patience))
        self.unnamed_keys: dict[GpuTrack, JobKey] = {}


class Roster:
    def __init__(self, patience: float) -> None:
        self.jobs: dict[JobKey, JobTrack] = {}
        self._patience = patience
        self._ended: dict[JobKey, JobTrack] = {}  # those of a scheduler, which may come back
        self._hosts: dict[HostHistory, _HostSeats] = defaultdict(lambda: _HostSeats(patience))
        self._unnamed_count = 0

    def on(self, host: HostHistory) -> list[JobTrack]:
        return self._hosts[host].jobs

    def unlisted_use(self, host: HostHistory, track: GpuTrack) -> UnlistedUse:
        return self._hosts[host].unlisted_use[track]

    def add(self, host: HostHistory) -> None:
        state = self._hosts[host]
        now = host.snapshot.time
        is_settling = host.samples - host.changed_at_sample <= _SETTLING_SAMPLES
        is_due = is_settling or now - state.seated_at >= self._patience / _RESEATS_PER_PATIENCE
        for track in host.gpus:
            if not track.processes and track.last_seen == now:
                is_due |= state.unlisted_use[track].changes(track.gpu, now)
        if is_due and not host.snapshot.error:
            self._reseat(host, state)
        for job in state.jobs:
            job.advance(host)

    def _reseat(self, host: HostHistory, state: _HostSeats) -> None:
        now = state.seated_at = float(host.snapshot.time)
        seats = self._seats(host, state)
        by_job: dict[JobKey, list[Seat]] = defaultdict(list)
        for (key, _), seat in seats.items():
            by_job[key].append(seat)
        state.seats = seats
        for job in state.jobs:
            if job.key not in by_job:
                self._leave(job, host)
        state.jobs = [self.jobs.get(key) or self._begin(key, now) for key in by_job]
        for job in state.jobs:
            job.reseat(host, by_job[job.key])

    def _seats(self, host: HostHistory, state: _HostSeats) -> dict[tuple[JobKey, GpuTrack], Seat]:
        seats = {}
        for track in host.gpus:
            tenants = self._tenants(host, track, state)
            is_vacant = not tenants
            if is_vacant and track.gpu.allocated_to:
                tenants = {JobKey("scheduler", track.gpu.allocated_to): []}
            has_mps = uses_mps(track)
            for key, processes in tenants.items():
                seat = state.seats.get((key, track))
                if seat is None or seat.is_vacant != is_vacant:
                    seat = Seat(host, track)
                seat.is_vacant = is_vacant
                seat.uses_mps = has_mps
                seat.processes = processes
                seat.neighbours = track.processes if len(track.processes) > len(processes) else []
                seat.last_seen = host.snapshot.time
                seats[key, track] = seat
        return seats

    def _tenants(
        self, host: HostHistory, track: GpuTrack, state: _HostSeats
    ) -> dict[JobKey, list[ProcessTrack]]:
        gpu = track.gpu
        if gpu.error or (gpu.stale_seconds and not track.processes):
            # Nothing is known of who is there now, which is not to say that they left.
            earlier = {}
            for (key, at), seat in state.seats.items():
                if at is track and seat.processes:
                    earlier[key] = seat.processes
            return earlier
        found = tenants_by_job(host, track)
        if track.processes:
            state.unlisted_use.pop(track, None)
        elif state.unlisted_use[track].is_in_use:
            found[None] = []
        tenants = {key: processes for key, processes in found.items() if key}
        if None in found:
            tenants.setdefault(self._unnamed_key(host, track, state), []).extend(found[None])
        else:
            state.unnamed_keys.pop(track, None)
        return tenants

    def _unnamed_key(self, host: HostHistory, track: GpuTrack, state: _HostSeats) -> JobKey:
        """Where no process can be told, the GPUs that come into use together are one job."""
        if track.gpu.allocated_to:
            return JobKey("scheduler", track.gpu.allocated_to)
        if track in state.unnamed_keys:
            return state.unnamed_keys[track]
        key = next((key for key in state.unnamed_keys.values() if self._is_starting(key)), None)
        if key is None:
            self._unnamed_count += 1
            key = JobKey("gpus", str(self._unnamed_count), host.snapshot.host)
        state.unnamed_keys[track] = key
        return key

    def _is_starting(self, key: JobKey) -> bool:
        job = self.jobs.get(key)
        if job is None or job.progress.began_at is None:
            return True
        return job.last_seen - job.progress.began_at < self._patience / 2

    def _begin(self, key: JobKey, now: float) -> JobTrack:
        job = self._ended.pop(key, None)
        if job:
            job.resume(now)
        self.jobs[key] = job or JobTrack(key, now, self._patience)
        return self.jobs[key]

    def _leave(self, job: JobTrack, host: HostHistory) -> None:
        job.reseat(host, [])
        if job.pacer is host:
            job.pacer = None
        if not job.has_ended:
            return
        del self.jobs[job.key]
        if job.key.tie == "scheduler":
            self._ended[job.key] = job
        if len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]
