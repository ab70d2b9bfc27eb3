"""What has been seen of one host: its GPUs, and the processes that came and went."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from gputui.history.activity import ActivityReader, PowerRange
from gputui.history.gpu import Depth, GpuHistory, ProcessHistory
from gputui.model.gpu import Gpu
from gputui.model.process import Process, ProcessKey, process_key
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
        self.now = self.gap_seconds = 0.0  # the snapshot's, as plain numbers, which are quicker
        self.before = 0.0  # the time of the snapshot before
        self.samples = 0
        self.samples_since_change = 0  # since a GPU or a process last came or went
        self.gpus: list[GpuHistory] = []  # those of the latest snapshot
        self.processes: dict[ProcessKey, ProcessHistory] = {}
        self._every_gpu: dict[str, GpuHistory] = {}
        self._ended: dict[ProcessKey, ProcessHistory] = {}
        self._power_by_model: dict[str | None, PowerRange] = defaultdict(PowerRange)
        # While nothing comes or goes, each row of a snapshot goes to the history that it went to before.
        self._gpu_keys: list[tuple[int, str | None]] = []
        self._process_keys: list[ProcessKey] = []
        self._gpu_rows: list[GpuHistory] = []
        self._process_rows: list[tuple[ProcessHistory, GpuHistory | None]] = []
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
        self.before = self.now
        now = self.now = float(snapshot.time)
        gap_seconds = self.gap_seconds = snapshot.gap_seconds
        if snapshot.error:
            for lost in self.gpus:
                lost.lose_sight()
            return
        self.samples_since_change += 1
        gpu_keys = [(gpu.index, gpu.uuid) for gpu in snapshot.gpus]
        has_other_gpus = gpu_keys != self._gpu_keys
        if has_other_gpus:
            self._gpu_keys = gpu_keys
            self._match_gpus()
        for history, gpu in zip(self._gpu_rows, snapshot.gpus):
            history.add(gpu, now, gap_seconds)
        process_keys = list(map(process_key, snapshot.processes))
        if has_other_gpus or process_keys != self._process_keys:
            self._process_keys = process_keys
            self._match_processes(now)
        for (each, its_gpu), process in zip(self._process_rows, snapshot.processes):
            if its_gpu is None or its_gpu.last_seen == now:  # its figures are as old as its GPU's
                each.add(process, now, gap_seconds)
        for history in self.gpus:
            if history.slices:
                history.note_processes_of_slices()
        self.samples += 1

    def _match_gpus(self) -> None:
        self._gpu_rows = []
        by_index = {}
        for gpu in self.snapshot.gpus:
            history = by_index[gpu.index] = self._every_gpu.get(gpu.key) or self._begin_gpu(gpu)
            self._gpu_rows.append(history)
        gpus = list(by_index.values())
        if gpus != self.gpus:
            self.gpus = gpus
            self.samples_since_change = 0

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

    def _match_processes(self, now: float) -> None:
        gpus = {history.gpu.index: history for history in self.gpus}
        for each in self.gpus:
            each.processes = []
        before = self.processes
        present: dict[ProcessKey, ProcessHistory] = {}
        self._process_rows = []
        for key, process in zip(self._process_keys, self.snapshot.processes):
            history = before.pop(key) if key in before else self._begin(process, now)
            present[key] = history
            if gpu := gpus.get(process.gpu):
                gpu.processes.append(history)
            self._process_rows.append((history, gpu))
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
