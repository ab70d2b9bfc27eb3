"""Reads recordings from start to end, as a report does, as fast as can be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from gputui.base.errors import Failure
from gputui.base.second_process import in_a_second_process
from gputui.base.units import MIB
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, ShowProgress, Warn
from gputui.recording.endings import Runs
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection

# Of GPUs and processes. Reading and judging each run faster while they have the CPU's caches to themselves.
_BATCH_ROWS = 1000
_WORTH_A_PROCESS_BYTES = MIB // 2  # about an hour of a node

_Column = tuple[object, ...]
_Row = TypeVar("_Row", Gpu, Process)


class _Snapshots(list[Snapshot]):
    """They are pickled by the column, which takes half the time, since most fields never change."""

    def __reduce__(self) -> tuple[Any, ...]:
        gpus = _columns(gpu for snapshot in self for gpu in snapshot.gpus)
        processes = _columns(process for snapshot in self for process in snapshot.processes)
        counts = [(len(snapshot.gpus), len(snapshot.processes)) for snapshot in self]
        bare = [replace(snapshot, gpus=(), processes=()) for snapshot in self]
        return _from_columns, (bare, counts, gpus, processes)


def _columns(rows: Iterable[Struct]) -> list[_Column]:
    return list(map(_without_repeats, zip(*map(astuple, rows))))


def _without_repeats(column: _Column) -> _Column:
    """Only the first value if all are alike. Otherwise equal values become one object."""
    first = column[:1]
    if column == first * len(column):
        return first
    if isinstance(column[0], (int, float)):
        return column  # pickle shares no numbers
    seen: dict[object, object] = {}
    return tuple(map(seen.setdefault, column, column))


def _rows(kind: Callable[..., _Row], columns: list[_Column]) -> Iterator[_Row]:
    if not columns:
        return iter(())
    return map(kind, *(repeat(each[0]) if len(each) == 1 else each for each in columns))


def _from_columns(
    bare: list[Snapshot],
    counts: list[tuple[int, int]],
    gpu_columns: list[_Column],
    process_columns: list[_Column],
) -> list[Snapshot]:
    gpus, processes = _rows(Gpu, gpu_columns), _rows(Process, process_columns)
    snapshots = []
    for snapshot, (gpu_count, process_count) in zip(bare, counts):
        own_gpus = tuple(islice(gpus, gpu_count))
        own_processes = tuple(islice(processes, process_count))
        snapshots.append(replace(snapshot, gpus=own_gpus, processes=own_processes))
    return snapshots


class _Batch(NamedTuple):
    snapshots: list[Snapshot]
    share_read: float
    warnings: list[str]
    runs: Runs | None = None  # in the last


class BatchReader:
    def __init__(self, selection: Selection, warn: Warn, progress: ShowProgress) -> None:
        self.runs = Runs()  # once all is read
        self._selection = selection
        self._warn = warn
        self._progress = progress

    def read(self, parts: Sequence[Part]) -> Iterator[Snapshot]:
        wanted = [part for part in parts if part.may_hold(self._selection)]
        batches = _batches(wanted, self._selection)
        # A spool is decoded already, and two processes would share one position in its file.
        is_spooled = any(part.spooled for part in wanted)
        if sum(part.size for part in wanted) >= _WORTH_A_PROCESS_BYTES and not is_spooled:
            batches = in_a_second_process(batches)
        for batch in batches:
            for warning in batch.warnings:
                self._warn(warning)
            yield from batch.snapshots
            self._progress(batch.share_read)
            self.runs = batch.runs or self.runs


def _batches(parts: Sequence[Part], selection: Selection) -> Iterator[_Batch]:
    warnings: list[str] = []
    merger = Merger(selection, warnings.append)
    snapshots, rows = _Snapshots(), 0
    try:
        for snapshot in merger.read(parts):
            snapshots.append(snapshot)
            rows += 1 + len(snapshot.gpus) + len(snapshot.processes)
            if rows >= _BATCH_ROWS:
                yield _Batch(snapshots, merger.share_read, warnings.copy())
                snapshots, rows = _Snapshots(), 0
                warnings.clear()
    except Failure:
        yield _Batch([], merger.share_read, warnings)  # they may explain it
        raise
    yield _Batch(snapshots, 1, warnings, merger.runs)
