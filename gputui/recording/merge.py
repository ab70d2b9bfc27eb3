"""Many files as one stream in order of time."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec import Struct

from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, Warn
from gputui.recording.endings import Endings
from gputui.recording.extent import Extent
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
        self.share_read = 0.0
        self._selection = selection
        self._warn = warn
        self._readers: dict[Extent, Reader | SpoolReader] = {}
        self._overlaps: dict[str, Overlap] = defaultdict(Overlap)  # by host
        self._last_readers: dict[str, Reader | SpoolReader] = {}  # by host
        self._upcoming: list[_Next] = []
        self._arrivals = count()
        self._last_progress: Progress | None = None
        self._endings: dict[str, Endings] = defaultdict(Endings)  # by run

    @property
    def is_one_run(self) -> bool:
        return len(self._endings) == 1

    def ending(self) -> Ending | None:
        """If what was read is one job or run."""
        if not self.is_one_run:
            return None
        (endings,) = self._endings.values()
        return endings.of_job()

    def last_progress(self) -> Progress | None:
        """What its log said in the end, if what was read is one job or run."""
        return self._last_progress if self.is_one_run else None

    def failures(self) -> dict[str, Ending]:
        """By the id of the job or run."""
        endings = {run: each.of_job() for run, each in self._endings.items()}
        return {run: ending for run, ending in endings.items() if ending and ending.failed}

    def read(self, parts: Iterable[Part]) -> Iterator[Snapshot]:
        """What is new in these files. Each is opened only when its time comes."""
        wanted = [part for part in parts if part.may_hold(self._selection)]
        waiting = deque(sorted(wanted, key=lambda part: part.start))
        total_bytes = sum(part.size for part in wanted) or 1
        done_bytes = 0
        files_left = Counter(part.header for part in wanted)
        upcoming = self._upcoming = []
        while upcoming or waiting:
            if waiting and (not upcoming or waiting[0].start <= upcoming[0].time):
                part = waiting.popleft()
                if not self._open(part):
                    files_left[part.header] -= 1
                continue
            first = heapq.heappop(upcoming)
            reader = first.reader
            self.share_read = min((done_bytes + reader.position) / total_bytes, 1)
            is_last = False
            if not self._queue(reader, first.rest):
                done_bytes += reader.position
                files_left[reader.header] -= 1
                is_last = reader.header is None or files_left[reader.header] <= 0
            if snapshot := self._take(first.sample, reader, is_last):
                yield snapshot

    def _open(self, part: Part) -> bool:
        reader = part.reader(self._warn)
        if not part.spooled:  # a file that has grown is read on from where it ended
            reader = self._readers.setdefault(part.extent, reader)
        return self._queue(reader, self._selected(reader))

    def _queue(self, reader: Reader | SpoolReader, samples: Iterator[Snapshot]) -> bool:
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
        for snapshot in reader.read():
            if snapshot.time > selection.until:
                reached_its_end = False
                break
            if snapshot.time < selection.since:
                continue
            scoped = selection.scope(snapshot, _run_id(reader))
            if scoped.gpus:
                start, end = start or scoped.time, scoped.time
            yield scoped
        if end and reader.header and reader.header.run_id:
            ending = reader.ending if reached_its_end else None
            self._last_progress = reader.last_progress if reached_its_end else None
            self._endings[reader.header.run_id].add_file(reader.header.writer, start, end, ending)

    def _take(
        self, sample: Snapshot, reader: Reader | SpoolReader, is_last: bool
    ) -> Snapshot | None:
        overlap = self._overlaps[sample.host]
        previous = self._last_readers.get(sample.host, reader)
        self._last_readers[sample.host] = reader
        if not overlap.is_watched and previous.header != reader.header:
            overlap.note_break()
        overlap.add(reader.header or reader, sample, is_last)
        if self._has_twin(sample) or not overlap.is_due(sample):
            return None
        return overlap.join(sample)

    def _has_twin(self, sample: Snapshot) -> bool:
        """History takes only one snapshot for each host and time, so twins must be joined."""
        if not self._upcoming:
            return False
        following = self._upcoming[0].sample
        return following.time == sample.time and following.host == sample.host


def _run_id(reader: Reader | SpoolReader) -> str | None:
    if reader.header is None:
        return None
    return reader.header.run_id
