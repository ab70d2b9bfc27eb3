"""Joins the samples of writers that watched one host at the same time, so that each GPU counts once."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from gputui.model.gpu import Gpu
from gputui.model.process import Process, ProcessKey
from gputui.model.profile import Profile
from gputui.model.snapshot import Snapshot

# A join costs as much as there are writers. One for each of their samples would cost the square of
# that.
_JOINS_IN_AN_INTERVAL = 2


class Overlap:
    def __init__(self) -> None:
        self._latest: dict[Hashable, Snapshot] = {}  # by writer, the newest last
        self._writing: set[Hashable] = set()
        self._xids: dict[str, tuple[int, ...]] = {}  # by GPU, raised since the last join
        self._profiles: tuple[Profile, ...] = ()  # the same
        self._joined_at = -math.inf
        self._indices: dict[str, int] = {}  # by UUID
        self._after_break = False
        self._lone_writer: Hashable = None  # whose last sample needed no join

    def note_break(self) -> None:
        """However soon a new writer follows the last, nobody observed the time between them."""
        self._after_break = True

    def goes_on_alone(self, writer: Hashable, sample: Snapshot) -> bool:
        """Takes the sample if there is still nothing to join it with, as in most recordings."""
        if writer is not self._lone_writer:
            return False
        self._latest[writer] = sample
        self._joined_at = sample.time
        return True

    def add(self, writer: Hashable, sample: Snapshot, is_last: bool) -> None:
        self._lone_writer = None
        self._latest.pop(writer, None)
        self._latest[writer] = sample
        self._writing.add(writer)
        if is_last:
            self._writing.remove(writer)
        self._profiles += sample.profiles
        for gpu in sample.gpus:
            if gpu.xids:
                self._xids[gpu.key] = tuple(dict.fromkeys(self._xids.get(gpu.key, ()) + gpu.xids))

    @property
    def is_watched(self) -> bool:
        return bool(self._writing)

    def is_due(self, newest: Snapshot) -> bool:
        if len(self._latest) == 1 or not self._writing:
            return True
        interval = newest.interval_seconds or 0
        return newest.time - self._joined_at >= interval / _JOINS_IN_AN_INTERVAL

    def join(self, newest: Snapshot) -> Snapshot:
        samples = self._current(newest.time)
        self._joined_at = newest.time
        xids, self._xids = self._xids, {}
        if self._profiles:
            newest, self._profiles = replace(newest, profiles=self._profiles), ()
        if self._after_break:
            newest, self._after_break = newest.after_break(), False
        if len(samples) == len(self._latest) == 1 and not self._indices:
            (self._lone_writer,) = self._latest
        if len(samples) == 1 and self._keeps_its_indices(newest):
            return newest
        gpus: dict[int, Gpu] = {}
        processes: dict[ProcessKey, Process] = {}
        for sample in samples:
            renumbered = {gpu.index: self._index_of(gpu) for gpu in sample.gpus}
            for gpu in sample.gpus:
                index = renumbered[gpu.index]
                if index in gpus and not gpu.allocated_to:  # only a run knows whose it is
                    gpu = replace(gpu, allocated_to=gpus[index].allocated_to)
                gpus[index] = gpu
            for process in _moved(sample.processes, renumbered):
                processes[process.key] = process
        ordered = []
        for index, gpu in sorted(gpus.items()):
            ordered.append(replace(gpu, index=index, xids=xids.get(gpu.key, ())))
        return replace(newest, gpus=tuple(ordered), processes=tuple(processes.values()))

    def _current(self, now: float) -> list[Snapshot]:
        """A writer that has finished counts in one more join.

        One that has fallen silent does not.
        """
        samples = []
        for writer, sample in list(self._latest.items()):
            is_recent = now - sample.time <= sample.gap_seconds
            if is_recent:
                samples.append(sample)
            if not is_recent or writer not in self._writing:
                del self._latest[writer]
        return samples

    def _keeps_its_indices(self, sample: Snapshot) -> bool:
        return not self._indices or all(self._index_of(gpu) == gpu.index for gpu in sample.gpus)

    def _index_of(self, gpu: Gpu) -> int:
        """Tasks that are confined to one GPU each all call theirs 0."""
        if gpu.uuid is None:
            return gpu.index
        if gpu.uuid not in self._indices:
            index, taken = gpu.index, set(self._indices.values())
            while index in taken:
                index += 1
            self._indices[gpu.uuid] = index
        return self._indices[gpu.uuid]


def _moved(processes: Iterable[Process], indices: dict[int, int]) -> list[Process]:
    return [replace(process, gpu=indices.get(process.gpu, process.gpu)) for process in processes]
