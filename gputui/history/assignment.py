"""A job's hold on one GPU, and which part of that GPU's readings is the job's own."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gputui.history.activity import Activity
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.host import HostHistory
from gputui.history.timeline import Segment
from gputui.model import thresholds
from gputui.model.job import GpuKey, JobGpu, Stay, computes

_MOST_STAYS = 200


class Assignment:
    """A GPU or a MIG slice that a job has, or had."""

    def __init__(self, host: HostHistory, history: GpuHistory, since: float) -> None:
        self.host = host
        self.history = history
        self.key: GpuKey = (host.name, history.gpu.place)
        self.gpu = history.gpu  # as it was when the job last had it
        self.processes: list[ProcessHistory] = []  # the last that the job had there
        self.neighbours: list[ProcessHistory] = []
        self.is_vacant = False  # given to the job, which runs nothing on it
        self.uses_mps = False
        self.since = since
        self._ended_stays: list[Stay] = []
        self._held_since: float | None = since
        self.rank_ended_at: float | None = None  # while the job's other ranks went on
        self.worked_at = -math.inf
        self.shared_at = -math.inf
        self.shared_seconds = 0.0
        self.drowned_seconds = 0.0  # in which its share read 0 beside a busy neighbour
        self.did_video = False
        self.activity = Activity.UNKNOWN
        self.load: float = 0

    @property
    def stays(self) -> list[Stay]:
        """When the job was seen to have it. What the GPU did at other times is not the job's."""
        if self._held_since is None:
            return self._ended_stays
        return [*self._ended_stays, (self._held_since, self.host.now)]

    def hold(self) -> None:
        if self._held_since is None:
            self._held_since = self.host.now

    def let_go(self) -> None:
        """The host's latest sample is the first after the stay."""
        if self._held_since is not None:
            self._ended_stays.append((self._held_since, max(self.host.before, self._held_since)))
            self._held_since = None
        if len(self._ended_stays) > _MOST_STAYS:
            (first, _), (_, last) = self._ended_stays[:2]
            self._ended_stays[:2] = [(first, last)]

    def frozen(self) -> JobGpu:
        processes = [each.process for each in self.processes]
        neighbours = [each.process for each in self.neighbours]
        return JobGpu(self.host.name, self.gpu, processes, neighbours)

    @property
    def has_unlisted_neighbours(self) -> bool:
        """A filter has left them out, as `run` does."""
        return (self.gpu.process_count or 0) > len(self.history.processes)

    @property
    def is_shared(self) -> bool:
        """With another job, whose load would hide that this one has stopped."""
        if self.has_unlisted_neighbours:
            return True
        return any(computes(each.process, self.gpu) for each in self.neighbours)

    def was_shared_in(self, stretch: Segment) -> bool:
        """For long enough that the GPU's readings are not the job's own."""
        is_long = self.shared_seconds > stretch.seconds * thresholds.PASSING_SHARE
        return is_long and self.shared_at >= stretch.start

    def ran_in(self, since: float) -> bool:
        """Whether the job has had something on it since then, as opposed to only being given it."""
        if self.processes:
            return any(each.last_seen > since for each in self.processes)
        return not self.is_vacant

    def read_shared(self, span: float) -> float:
        """Takes the job's part of a GPU's activity and load, and returns its utilization."""
        if self.uses_mps:  # which credits the load to the wrong process
            self.activity = Activity.UNKNOWN
        elif self.load and self._load_is_the_neighbours():
            # On a busy GPU, a small share reads 0 as well.
            self.activity = (
                Activity.IDLE if self.load < thresholds.LOADED_PERCENT else Activity.UNKNOWN
            )
            self.load = 0
            if self.activity is Activity.UNKNOWN:
                self.drowned_seconds += span
        own = self.frozen().utilization_percent
        return self.load if own is None else own

    def _load_is_the_neighbours(self) -> bool:
        # Where the driver gives no figure for each process, only a trickle is put down to the desktop.
        is_trickle = self.load <= thresholds.RESTING_PERCENT
        for each in self.processes:
            own = each.process.utilization_percent
            if own or (own is None and not is_trickle):
                return False
        for each in self.neighbours:
            if each.process.utilization_percent or not computes(each.process, self.gpu):
                return bool(self.processes)
        return bool(self.processes) and self.has_unlisted_neighbours


def frozen(assignments: Sequence[Assignment]) -> list[JobGpu]:
    return [assignment.frozen() for assignment in assignments]
