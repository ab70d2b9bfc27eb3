"""What has been seen of one host: its GPUs, and the processes that came and went."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from gputui.history.activity import ActivityReader, PowerRange
from gputui.history.gpu import Depth, GpuHistory, ProcessHistory
from gputui.model.gpu import Gpu
from gputui.model.process import Process, ProcessKey
from gputui.model.snapshot import Snapshot

_ENDED_KEPT = 200


class ProcessEvent(NamedTuple):
    time: float
    host: str
    started: bool
    process: Process


class HostHistory:
    def __init__(self, snapshot: Snapshot, depth: Depth, events: deque[ProcessEvent]) -> None:
        self.name = snapshot.host
        self.snapshot = snapshot
        self.samples = 0
        self.samples_since_change = 0  # since a GPU or a process last came or went
        self.gpus: list[GpuHistory] = []  # those of the latest snapshot
        self.processes: dict[ProcessKey, ProcessHistory] = {}
        self._every_gpu: dict[str, GpuHistory] = {}
        self._ended: dict[ProcessKey, ProcessHistory] = {}
        self._power_by_model: dict[str | None, PowerRange] = defaultdict(PowerRange)
        self._depth = depth
        self._events = events

    def gpu(self, key: str) -> GpuHistory | None:
        return self._every_gpu.get(key)

    def every_gpu(self) -> Iterable[GpuHistory]:
        """Also those that are no longer in the snapshot."""
        return self._every_gpu.values()

    def process(self, key: ProcessKey) -> ProcessHistory | None:
        return self.processes.get(key) or self._ended.get(key)

    def ended_since(self, moment: float) -> list[ProcessHistory]:
        """The processes that have ended, and were last seen at `moment` or later."""
        return [each for each in self._ended.values() if each.last_seen >= moment]

    def add(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        if snapshot.error:
            for lost in self.gpus:
                lost.lose_sight()
            return
        self.samples_since_change += 1
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        by_index = {}
        for gpu in snapshot.gpus:
            history = self._every_gpu.get(gpu.uuid or gpu.key) or self._begin_gpu(gpu)
            history.add(gpu, now, gap_seconds)
            history.processes = []
            by_index[gpu.index] = history
        gpus = list(by_index.values())
        if gpus != self.gpus:
            self.gpus = gpus
            self.samples_since_change = 0
        self._add_processes(by_index, now, gap_seconds)
        for history in gpus:
            if history.slices:
                history.note_processes_of_slices()
        self.samples += 1

    def _begin_gpu(self, gpu: Gpu) -> GpuHistory:
        power = self._power_by_model[gpu.name]
        # A GPU that was slow to wake was first seen without its UUID.
        history = self._every_gpu.pop(Gpu(gpu.index).key, None)
        if history is None:
            history = GpuHistory(gpu, self._depth, power)
        else:
            history.reader = ActivityReader(power)
        self._every_gpu[gpu.key] = history
        return history

    def _add_processes(self, gpus: dict[int, GpuHistory], now: float, gap_seconds: float) -> None:
        before = self.processes
        present: dict[ProcessKey, ProcessHistory] = {}
        for process in self.snapshot.processes:
            key = process.key
            history = before.pop(key, None) or self._begin(process, now)
            present[key] = history
            if gpu := gpus.get(process.gpu):
                gpu.processes.append(history)
                if gpu.last_seen < now:
                    continue  # its figures are as old as its GPU's
            history.add(process, now, gap_seconds)
        self.processes = present
        for key, history in before.items():
            history.ended = True
            self.samples_since_change = 0
            self._ended[key] = history
            self._events.append(ProcessEvent(now, self.name, False, history.process))
        while len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]

    def _begin(self, process: Process, now: float) -> ProcessHistory:
        self.samples_since_change = 0
        if self.samples:
            self._events.append(ProcessEvent(now, self.name, True, process))
        history = self._ended.pop(process.key, None) or ProcessHistory(process, now, self._depth)
        history.ended = False
        return history
