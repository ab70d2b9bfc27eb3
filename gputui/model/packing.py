"""Snapshots as bytes that only this program reads back, to keep them or to hand them to its other process.

They are pickled by the column. Most fields never change, so that takes half the time and room.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot

_Column = tuple[object, ...]
_Row = TypeVar("_Row", Gpu, Process)

_HEAD_FIELDS = [name for name in Snapshot.__struct_fields__ if name not in ("gpus", "processes")]
_head_of = attrgetter(*_HEAD_FIELDS)


def row_count(snapshot: Snapshot) -> int:
    """A measure of its size."""
    return 1 + len(snapshot.gpus) + len(snapshot.processes)


def pack(snapshots: Sequence[Snapshot]) -> bytes:
    heads = [(_head_of(each), len(each.gpus), len(each.processes)) for each in snapshots]
    gpus = _columns(gpu for snapshot in snapshots for gpu in snapshot.gpus)
    processes = _columns(process for snapshot in snapshots for process in snapshot.processes)
    return pickle.dumps((heads, gpus, processes), pickle.HIGHEST_PROTOCOL)


def unpack(data: bytes) -> list[Snapshot]:
    heads, gpu_columns, process_columns = pickle.loads(data)
    gpus, processes = _rows(Gpu, gpu_columns), _rows(Process, process_columns)
    snapshots = []
    for head, gpu_count, process_count in heads:
        fields = dict(zip(_HEAD_FIELDS, head))
        fields["gpus"] = tuple(islice(gpus, gpu_count))
        fields["processes"] = tuple(islice(processes, process_count))
        snapshots.append(Snapshot(**fields))
    return snapshots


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
