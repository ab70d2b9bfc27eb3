"""The order of the process table."""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter

from msgspec import Struct

from gputui.model.columns import Column, Row
from gputui.model.snapshot import Snapshot


class Order(Struct, frozen=True):
    """With no column, your own processes come first."""

    column: Column | None = None
    reverse: bool = False

    @property
    def descending(self) -> bool:
        return bool(self.column and self.column.largest_first) != self.reverse

    def rows(self, snapshots: Iterable[Snapshot]) -> list[Row]:
        # Ties fall back on an order that cannot change between ticks.
        rows = [
            Row(snapshot.host, process, snapshot.is_mine(process))
            for snapshot in snapshots
            for process in sorted(snapshot.processes, key=lambda p: (p.gpu, p.pid))
        ]
        if self.column is None:
            return sorted(rows[::-1] if self.reverse else rows, key=lambda row: not row.mine)
        valued = [(_sortable(self.column.value(row)), row) for row in rows]
        known = sorted((pair for pair in valued if pair[0] is not None), key=itemgetter(0), reverse=self.descending)
        return [row for _, row in known] + [row for value, row in valued if value is None]


def _sortable(value: object) -> object:
    """Text sorts without regard to case, and job numbers as numbers."""
    if isinstance(value, str):
        return value.rjust(24, "0") if value.isdecimal() else value.casefold()
    return value
