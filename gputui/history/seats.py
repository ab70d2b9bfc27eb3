"""Which job sits on which GPU of a host."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from gputui.history.activity import Activity
from gputui.history.grouping import JobKey, computes, job_key
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model import thresholds
from gputui.model.gpu import EMPTY_BYTES
from gputui.model.metrics import MEMORY
from gputui.model.process import Process

if TYPE_CHECKING:
    from gputui.history.hosts import HostHistory


class _Peak(NamedTuple):
    start: float
    end: float
    value: float | None


class Seat:
    """One job on one GPU. It has no processes where none are listed, or where the GPU was only given to it."""

    def __init__(self, host: HostHistory, track: GpuTrack) -> None:
        self.host = host
        self.track = track
        self.processes: list[ProcessTrack] = []
        self.neighbours: list[ProcessTrack] = []  # other jobs' processes, and a desktop's
        self.is_vacant = False  # given to the job, which runs nothing on it
        self.uses_mps = False
        self.since = self.last_seen = float(host.snapshot.time)
        self.activity = Activity.UNKNOWN
        self.load: float = 0
        self.worked_at = -math.inf
        # Seconds for which the job's other GPUs waited for it, the older ones counting less.
        self.waited_for = 0.0
        self._memory_peak = _Peak(0, 0, None)

    @property
    def place(self) -> tuple[str, int]:
        return self.host.snapshot.host, self.track.gpu.index

    @property
    def main_process(self) -> Process | None:
        """The one that holds the most, since other ranks often keep a context here."""
        processes = [track.process for track in self.processes]
        return max(processes, key=lambda process: process.gpu_memory_bytes or 0, default=None)

    @property
    def memory_bytes(self) -> int | None:
        if not self.processes:
            return self.track.gpu.memory_used_bytes
        sizes = [track.process.gpu_memory_bytes for track in self.processes]
        return sum(filter(None, sizes)) or None

    def memory_peak_since(self, start: float) -> float | None:
        """Of the whole GPU. It is asked for often, so only the samples since then are looked at."""
        known = self._memory_peak
        if known.start != start:
            known = _Peak(start, start, None)
        end = self.track.last_seen
        peak = self.track.series.between(MEMORY, known.end, end).peak
        if known.value is not None:
            peak = max(peak or 0, known.value)
        self._memory_peak = _Peak(start, end, peak)
        return peak

    def read(self) -> Activity:
        """Takes the job's part of the GPU's latest sample."""
        track = self.track
        activity = track.measured
        load = track.gpu.utilization_percent or 0
        if self.uses_mps:  # which credits the load to the wrong process
            activity = Activity.UNKNOWN
        elif self.neighbours and load and self._load_is_the_neighbours():
            # On a busy GPU, a small share reads 0 as well.
            activity = Activity.IDLE if load < thresholds.LOADED_PERCENT else Activity.UNKNOWN
            load = 0
        self.activity = activity
        self.load = load
        return activity

    def _load_is_the_neighbours(self) -> bool:
        # Where the driver gives no figure for each process, only a trickle is put down to the desktop.
        is_trickle = (self.track.gpu.utilization_percent or 0) <= thresholds.RESTING_PERCENT
        for track in self.processes:
            own = track.process.utilization_percent
            if own or (own is None and not is_trickle):
                return False
        for track in self.neighbours:
            if track.process.utilization_percent or not computes(track.process, self.track.gpu):
                return bool(self.processes)
        return False


def tenants_by_job(host: HostHistory, track: GpuTrack) -> dict[JobKey | None, list[ProcessTrack]]:
    """The processes that compute on a GPU. Those of which nothing but the PID is known are under None."""
    tenants: dict[JobKey | None, list[ProcessTrack]] = {}
    for each in track.processes:
        process = each.process
        if not computes(process, track.gpu) or _is_empty_context(host, process):
            continue
        key = job_key(host.snapshot.host, process)
        tenants.setdefault(None if key.tie == "process" else key, []).append(each)
    return tenants


def uses_mps(track: GpuTrack) -> bool:
    for each in track.processes:
        command = each.process.command or ""
        if "M" in each.process.type or command.endswith("nvidia-cuda-mps-server"):
            return True
    return False


def _is_empty_context(host: HostHistory, process: Process) -> bool:
    """Some drivers list a process on every GPU, and many programs open a context on GPUs that they never use."""
    memory = process.gpu_memory_bytes
    if memory is None or process.utilization_percent:
        return False
    if memory >= thresholds.MORE_THAN_A_CONTEXT_BYTES:
        return False
    return memory < EMPTY_BYTES or memory * 4 < host.largest_holding(process.pid)
