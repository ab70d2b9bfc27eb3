"""Reads recordings from start to end, as a report does, as fast as can be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gputui.base.errors import Failure
from gputui.base.second_process import in_a_second_process
from gputui.base.units import MIB
from gputui.model import packing
from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Part, ShowProgress, Warn
from gputui.recording.endings import Runs
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection

# Reading and judging each run faster while they have the CPU's caches to themselves.
_BATCH_ROWS = 1000
_WORTH_A_PROCESS_BYTES = MIB // 2  # about an hour of a node


class _Snapshots(list[Snapshot]):
    """They are packed only if they have to cross to the other process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return packing.unpack, (packing.pack(self),)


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
            rows += packing.row_count(snapshot)
            if rows >= _BATCH_ROWS:
                yield _Batch(snapshots, merger.share_read, warnings.copy())
                snapshots, rows = _Snapshots(), 0
                warnings.clear()
    except Failure:
        yield _Batch([], merger.share_read, warnings)  # they may explain it
        raise
    yield _Batch(snapshots, 1, warnings, merger.runs)
