"""Many files as one stream in order of time, with writers that overlap counted once."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, Selection, Warn
from gputui.recording.reader import Reader


class Merger:
    def __init__(self, selection: Selection, warn: Warn) -> None:
        self.share_read = 0.0
        self._selection = selection
        self._warn = warn
        self._readers: dict[Path, Reader] = {}
        self._indices: dict[str, dict[str, int]] = {}  # by host and UUID

    def read(self, parts: Iterable[Part]) -> Iterator[Snapshot]:
        """What is new in these files. Each is opened only when its time comes."""
        waiting = deque(sorted(filter(self._selection.admits_part, parts), key=lambda part: part.start))
        total_bytes, done_bytes = sum(part.size for part in waiting) or 1, 0
        heap: list[tuple[float, int, Snapshot, Reader, Iterator[Snapshot]]] = []
        latest: dict[str, dict[Reader, Snapshot]] = {}
        exhausted: set[Reader] = set()
        order = count()

        def advance(reader: Reader, stream: Iterator[Snapshot]) -> bool:
            snapshot = next(stream, None)
            if snapshot:
                heapq.heappush(heap, (snapshot.time, next(order), snapshot, reader, stream))
            return snapshot is not None

        while heap or waiting:
            if waiting and (not heap or waiting[0].start <= heap[0][0]):
                path = waiting.popleft().path
                reader = self._readers.setdefault(path, Reader(path, self._warn))
                advance(reader, self._selected(reader))
                continue
            moment, _, snapshot, reader, stream = heapq.heappop(heap)
            writers = latest.setdefault(snapshot.host, {})
            if writers and all(other in exhausted and other.header != reader.header for other in writers):
                # However soon a new writer follows the last, nobody observed the time between them.
                snapshot = replace(snapshot, interval_seconds=0.1)
            writers.pop(reader, None)
            writers[reader] = snapshot
            self.share_read = min((done_bytes + reader.position) / total_bytes, 1)
            if not advance(reader, stream):
                done_bytes += reader.position
                exhausted.add(reader)
            if heap and heap[0][0] == moment and heap[0][2].host == snapshot.host:
                continue
            for other, sample in list(writers.items()):
                if moment - sample.time > (0 if other in exhausted else sample.gap_seconds):
                    del writers[other]
            yield self._joined(snapshot, list(writers.values()))

    def _selected(self, reader: Reader) -> Iterator[Snapshot]:
        selection = self._selection
        for snapshot in reader.read():
            if snapshot.time > selection.until:
                return
            if snapshot.time >= selection.since:
                yield selection.scope(snapshot, reader.header.run_id if reader.header else None)

    def _joined(self, newest: Snapshot, samples: list[Snapshot]) -> Snapshot:
        # Tasks that are confined to one GPU each all call theirs 0.
        indices = self._indices.setdefault(newest.host, {})
        if len(samples) == 1 and (not indices or all(indices.get(g.key, g.index) == g.index for g in newest.gpus)):
            return newest
        gpus: dict[int, Gpu] = {}
        processes: dict[object, Process] = {}
        for sample in samples:
            renumbered = {}
            for gpu in sample.gpus:
                if gpu.uuid and gpu.key not in indices:
                    indices[gpu.key] = next(i for i in count(gpu.index) if i not in indices.values())
                index = renumbered[gpu.index] = indices.get(gpu.key, gpu.index)
                gpus[index] = replace(gpu, index=index)
            for process in sample.processes:
                process = replace(process, gpu=renumbered.get(process.gpu, process.gpu))
                processes[process.key] = process
        return replace(newest, gpus=tuple(gpus[index] for index in sorted(gpus)), processes=tuple(processes.values()))
