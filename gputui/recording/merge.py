"""Many files as one stream in order of time."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec import Struct

from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, Warn
from gputui.recording.endings import Runs
from gputui.recording.extent import Extent
from gputui.recording.format import EndingLine
from gputui.recording.overlap import Overlap
from gputui.recording.reader import Reader, SpoolReader
from gputui.recording.selection import Selection


class _Next(Struct, order=True):
    """The sample that a file gives next. The first two fields decide the order."""

    time: float
    arrival: int
    sample: Snapshot
    reader: Reader | SpoolReader
    rest: Iterator[Snapshot]


class Merger:
    def __init__(self, selection: Selection, warn: Warn) -> None:
        self.runs = Runs()
        self._read_bytes, self._total_bytes = 0, 1
        self._selection = selection
        self._warn = warn
        self._readers: dict[Extent, Reader | SpoolReader] = {}
        self._overlaps: dict[str, Overlap] = defaultdict(Overlap)  # by host
        self._last_readers: dict[str, Reader | SpoolReader] = {}  # by host
        self._upcoming: list[_Next] = []
        self._arrivals = count()

    @property
    def share_read(self) -> float:
        return min(self._read_bytes / self._total_bytes, 1)

    def read(self, parts: Iterable[Part]) -> Iterator[Snapshot]:
        """What is new in these files. Each is opened only when its time comes."""
        wanted = [part for part in parts if part.may_hold(self._selection)]
        waiting = deque(sorted(wanted, key=lambda part: part.start))
        self._total_bytes = sum(part.size for part in wanted) or 1
        done_bytes = 0
        files_left = Counter(part.header for part in wanted)
        upcoming = self._upcoming = []
        while upcoming or waiting:
            if waiting and (not upcoming or waiting[0].start <= upcoming[0].time):
                part = waiting.popleft()
                if not self._open(part):
                    files_left[part.header] -= 1
                continue
            first = upcoming[0]
            sample, reader = first.sample, first.reader
            self._read_bytes = done_bytes + reader.position
            is_last = False
            if following := next(first.rest, None):
                first.time, first.arrival = following.time, next(self._arrivals)
                first.sample = following
                heapq.heapreplace(upcoming, first)
            else:
                heapq.heappop(upcoming)
                done_bytes += reader.position
                files_left[reader.header] -= 1
                is_last = reader.header is None or files_left[reader.header] <= 0
            if snapshot := self._take(sample, reader, is_last):
                yield snapshot

    def _open(self, part: Part) -> bool:
        reader = part.reader(self._warn)
        if not part.spooled:  # a file that has grown is read on from where it ended
            reader = self._readers.setdefault(part.extent, reader)
        samples = self._selected(reader)
        sample = next(samples, None)
        if sample is None:
            return False
        queued = _Next(sample.time, next(self._arrivals), sample, reader, samples)
        heapq.heappush(self._upcoming, queued)
        return True

    def _selected(self, reader: Reader | SpoolReader) -> Iterator[Snapshot]:
        selection = self._selection
        start = end = 0.0  # of the samples that hold something of what was asked for
        reached_its_end = True
        host = None
        for snapshot in reader.read():
            if snapshot.time > selection.until:
                reached_its_end = False
                break
            if snapshot.time < selection.since:
                continue
            if snapshot.host != host:  # by now the header has been read
                host = snapshot.host
                scope = selection.scope_on(host, reader.header.run_id if reader.header else None)
            scoped = scope(snapshot)
            if scoped.gpus:
                start, end = start or scoped.time, scoped.time
            yield scoped
        if end and reader.header:
            last = EndingLine(reader.ending, reader.last_progress)
            self.runs.add_file(reader.header, start, end, last if reached_its_end else EndingLine())

    def _take(
        self, sample: Snapshot, reader: Reader | SpoolReader, is_last: bool
    ) -> Snapshot | None:
        overlap = self._overlaps[sample.host]
        has_twin = self._has_twin(sample)
        writer = reader.header or reader
        if not (is_last or has_twin) and overlap.goes_on_alone(writer, sample):
            return sample
        previous = self._last_readers.get(sample.host, reader)
        self._last_readers[sample.host] = reader
        if not overlap.is_watched and previous.header != reader.header:
            overlap.note_break()
        overlap.add(writer, sample, is_last)
        if has_twin or not overlap.is_due(sample):
            return None
        return overlap.join(sample)

    def _has_twin(self, sample: Snapshot) -> bool:
        """History takes only one snapshot for each host and time, so twins must be joined."""
        if not self._upcoming:
            return False
        following = self._upcoming[0].sample
        return following.time == sample.time and following.host == sample.host
