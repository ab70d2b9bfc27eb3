"""How the process table is set up: its columns, its order and its grouping."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct

from gputui.model.columns import Column, Row
from gputui.model.snapshot import Snapshot

_GPU_THEN_PID = attrgetter("gpu", "pid")


def rows_of(snapshot: Snapshot) -> list[Row]:
    """In an order that cannot change between ticks, on which ties fall back."""
    processes = sorted(snapshot.processes, key=_GPU_THEN_PID)
    return [Row(snapshot.host, process, snapshot.is_mine(process)) for process in processes]


class Order(Struct, frozen=True):
    """With no column, your own processes come first."""

    column: Column | None = None
    reverse: bool = False

    @property
    def descending(self) -> bool:
        largest_first = self.column is not None and self.column.largest_first
        return largest_first != self.reverse

    def rows(self, snapshots: Iterable[Snapshot]) -> list[Row]:
        rows = []
        for snapshot in snapshots:
            rows += rows_of(snapshot)
        return self.sorted(rows)

    def sorted(self, rows: list[Any]) -> list[Any]:
        """Unknown values come last, whichever the direction."""
        if self.column is None:
            if self.reverse:
                rows = rows[::-1]
            return sorted(rows, key=attrgetter("mine"), reverse=True)
        known = []
        unknown = []
        for row in rows:
            value = self.column.value(row)
            if value is None:
                unknown.append(row)
            else:
                known.append((_sortable(value), row))
        known.sort(key=itemgetter(0), reverse=self.descending)
        return [*map(itemgetter(1), known), *unknown]


def _sortable(value: object) -> object:
    """Text sorts without regard to case, and job numbers as numbers."""
    if not isinstance(value, str):
        return value
    if value.isdecimal():
        return value.rjust(24, "0")
    return value.casefold()


class Grouping(Enum):
    NONE = "none"
    JOB = "job"
    USER = "user"

    @property
    def following(self) -> Grouping:
        every = list(Grouping)
        return every[(every.index(self) + 1) % len(every)]


class TableSettings(Struct, frozen=True):
    order: Order = Order()
    grouping: Grouping = Grouping.NONE
    columns: tuple[Column, ...] = ()  # with none chosen, as many as fit
