"""The process table."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base.text import ELLIPSIS, fit, shorten, shorten_middle, width_of
from gputui.model import columns
from gputui.model.columns import COLUMNS, COMMAND, ESSENTIAL, Column, Row
from gputui.model.order import Order
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, WARNING, Line

_LEAST_COMMAND = 24
_MARK_WIDTH = 2


class Table:
    def __init__(self, rows: Sequence[Row], width: int, several_hosts: bool, order: Order) -> None:
        self._order = order
        self._gap = "  " if width >= 110 else " "
        self._widths: dict[Column, int] = {}
        for column in COLUMNS[:-1]:
            if column is columns.HOST and not several_hosts:
                continue
            if column.keep == ESSENTIAL or any(column.value(row) is not None for row in rows):
                self._widths[column] = max(self._content_width(column, rows), len(self._title(column)))
        wanted = min(_LEAST_COMMAND, width // 3)
        for column in sorted(self._widths, key=lambda column: (column is order.column, column.keep)):
            if self._room(width) < wanted and column.keep != ESSENTIAL:
                del self._widths[column]
        if (short := wanted - self._room(width)) > 0:
            self._widths[columns.USER] = max(self._widths[columns.USER] - short, 5)
        self.command_width = max(self._room(width), 0)

    @property
    def columns(self) -> list[Column]:
        return [*self._widths, COMMAND]

    def _room(self, width: int) -> int:
        return width - _MARK_WIDTH - sum(cells + len(self._gap) for cells in self._widths.values())

    @staticmethod
    def _content_width(column: Column, rows: Sequence[Row]) -> int:
        if column.width:
            return column.width
        values = {column.value(row) for row in rows} - {None}
        return max((width_of(column.show(value)) for value in values), default=1)

    def _title(self, column: Column) -> str:
        return column.title + ("▼" if self._order.descending else "▲") * (column is self._order.column)

    def titles(self) -> Line:
        line: Line = [(" " * _MARK_WIDTH, PLAIN)]
        for column in self.columns:
            title = self._title(column)
            text = title if column is COMMAND else fit(title, self._widths[column], column.right) + self._gap
            line.append((text, BOLD if column is self._order.column else DIM))
        return line

    def row(self, row: Row, tagged: bool = False, scroll: int = 0) -> Line:
        cells = [
            fit(text if len(text := column.text(row)) <= width else shorten_middle(text, width), width, column.right)
            for column, width in self._widths.items()
        ]
        command = row.process.short_command or f"({row.process.error or 'unknown'})"
        command = ELLIPSIS + command[scroll + 1 :] if scroll else command
        # Cut first: measuring all of a command that is thousands of characters long is slow.
        cells.append(shorten(command[: 2 * self.command_width + 2], self.command_width))
        mark = ("✓ ", WARNING) if tagged else ("● " if row.mine else "  ", ACCENT)
        return [mark, (self._gap.join(cells), BOLD if tagged else ACCENT if row.mine else PLAIN)]
