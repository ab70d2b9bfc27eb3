"""A table with a cursor: which columns fit, and the text of each row. First any, then that of processes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import is_not
from typing import Any

from gputui.base import units
from gputui.base.text import ELLIPSIS, fit, shorten, shorten_apart, shorten_middle, width_of
from gputui.model import columns
from gputui.model.columns import COLUMNS, ESSENTIAL, Column, Row
from gputui.model.command import told_apart
from gputui.model.table import TableSettings
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, WARNING, Line, spread
from gputui.render.listing import ENDED, Listing

_MARK_WIDTH = 2
_ROOMY = 110
_LEAST_WIDTH_FOR_POSITION = 50


class RowTable:
    """Its last column gets whatever width the others leave, and can be scrolled sideways."""

    def __init__(
        self, rows: Sequence[Any], last: Column, table_settings: TableSettings, width: int
    ) -> None:
        self.rows = rows
        self._last = last
        self._order = table_settings.order
        self._width = width
        self._gap = "  " if width >= _ROOMY else " "
        self._widths: dict[Column, int] = {}

    def key_at(self, place: int) -> Hashable:
        """By which the cursor stays on a row while the rows move."""
        raise NotImplementedError

    def last_text(self, place: int) -> str:
        raise NotImplementedError

    def line(self, place: int, tagged: bool = False, scroll: int = 0) -> Line:
        """`scroll` is how many characters of the last column are off to the left."""
        raise NotImplementedError

    def _least_room(self, column: Column) -> int:
        """That the last column must have, for this one to be shown."""
        raise NotImplementedError

    @property
    def columns(self) -> list[Column]:
        return [*self._widths, self._last]

    @property
    def last_width(self) -> int:
        return max(self._room(), 0)

    def place_of(self, key: Hashable, likely: int) -> int | None:
        if likely < len(self.rows) and self.key_at(likely) == key:
            return likely
        for place in range(len(self.rows)):
            if self.key_at(place) == key:
                return place
        return None

    def _fit(self, wanted: Iterable[Column]) -> None:
        """Takes the columns in which something is known, and gives up the least important for room."""
        for column in wanted:
            if cells := self._cells_for(column):
                self._widths[column] = max(cells, len(self._title(column)))
        sorted_by = self._order.column
        for column in sorted(self._widths, key=lambda column: (column is sorted_by, column.keep)):
            if column.keep != ESSENTIAL and self._room() < self._least_room(column):
                del self._widths[column]

    def _narrow(self, column: Column, least: int, wanted_room: int) -> None:
        """For the sake of the last column."""
        shortfall = wanted_room - self._room()
        if shortfall > 0 and column in self._widths:
            self._widths[column] = max(self._widths[column] - shortfall, least)

    def _cells_for(self, column: Column) -> int:
        """0 for a column in which nothing is known."""
        if column.width:
            is_known = map(is_not, map(column.value, self.rows), repeat(None))
            return column.width * any(is_known)
        values = set(map(column.value, self.rows))
        values -= {None, ""}
        if not values:
            return int(column.keep == ESSENTIAL)
        return self._widest(column, values)

    def _widest(self, column: Column, values: set[Any]) -> int:
        return max(map(width_of, map(column.show, values)))

    def _room(self) -> int:
        gaps = len(self._gap) * len(self._widths)
        return self._width - _MARK_WIDTH - sum(self._widths.values()) - gaps

    def _title(self, column: Column) -> str:
        title = self._plain_title(column)
        if column is not self._order.column:
            return title
        return title + ("▼" if self._order.descending else "▲")

    def _plain_title(self, column: Column) -> str:
        return column.title

    def titles(self) -> Line:
        line: Line = [(" " * _MARK_WIDTH, PLAIN)]
        for column in self.columns:
            text = self._title(column)
            if column in self._widths:
                text = fit(text, self._widths[column], column.right) + self._gap
            line.append((text, BOLD if column is self._order.column else DIM))
        return line

    def titles_over(self, height: int, cursor: int) -> Line:
        """With the cursor's position, if not all rows fit."""
        if len(self.rows) <= height or self._width < _LEAST_WIDTH_FOR_POSITION:
            return self.titles()
        return spread(self.titles(), [(f" {cursor + 1}/{len(self.rows)} ", DIM)], self._width)

    def _text(self, column: Column, value: Any) -> str:
        return column.show(value)

    def _cells(self, row: Any) -> list[str]:
        cells = []
        for column, width in self._widths.items():
            value = column.value(row)
            text = units.UNKNOWN if value is None else self._text(column, value)
            if len(text) > width or not (value is None or text.isascii()):
                cells.append(fit(shorten_middle(text, width), width, column.right))
            elif column.right:
                cells.append(text.rjust(width))
            else:
                cells.append(text.ljust(width))
        return cells

    def _unscrolled_text(self, place: int) -> str:
        return self.last_text(place)

    def _last_cell(self, place: int, scroll: int, width: int) -> str:
        text = self._unscrolled_text(place)
        if scroll:
            text = ELLIPSIS + self.last_text(place)[scroll + 1 :]
        # Cut first: measuring all of a command that is thousands of characters long is slow.
        return shorten(text[: 2 * width + 2], width)


_GOOD_COMMAND = 24
_LEAST_COMMAND = 12  # where the user chose the columns, or the rows are totals
_LONGEST_USER = 16
_LEAST_USER = 5
_GROUP_TITLES = {columns.PID: "PROCS", columns.GPU: "GPUS"}
_ON_REQUEST = (
    columns.HOST,
    columns.WORKERS,
    columns.WORKER_CPU,
    columns.WORKER_READ,
    columns.WORKERS_BLOCKED,
)
_NOT_FOR_GROUPS = (columns.TYPE, columns.RANK)


def command_of(row: Row) -> str:
    process = row.process
    command = process.title or f"({process.error or 'unknown'})"
    if process.state == ENDED:
        return f"(ended) {command}"
    return command


class Table(RowTable):
    """Of processes, or of their groups."""

    def __init__(
        self, listing: Listing, table_settings: TableSettings, width: int, several_hosts: bool
    ) -> None:
        super().__init__(listing.rows, columns.COMMAND, table_settings, width)
        self.listing = listing
        self._is_chosen = bool(table_settings.columns)
        self._wanted_room = min(_GOOD_COMMAND, width // 3)
        if self._is_chosen or listing.groups:
            self._wanted_room = min(self._wanted_room, _LEAST_COMMAND)
        self._fit(each for each in COLUMNS if self._is_wanted(each, table_settings, several_hosts))
        self._narrow(columns.USER, _LEAST_USER, self._wanted_room)
        self._command_width = self.last_width
        users = set(map(columns.USER.value, listing.rows)) - {None}
        self._short_users = shorten_apart(users, self._widths[columns.USER])

    def key_at(self, place: int) -> Hashable:
        return self.listing.key_at(place)

    def last_text(self, place: int) -> str:
        return command_of(self.rows[place])

    @cached_property
    def _short_commands(self) -> Mapping[str, str]:
        return told_apart(self.listing.commands, self._command_width)

    def _unscrolled_text(self, place: int) -> str:
        whole = self.last_text(place)
        commands = {row.process.short_command for row in self.listing.processes_at(place)}
        command = min(commands)
        if not self.listing.groups:
            return whole.replace(command, self._short_commands[command], 1)
        # A group is named by its programs, unless other groups would then read the same.
        shortest = told_apart(self.listing.commands, 0)
        is_told_apart = (
            len({shortest[each] for each in commands}) == 1 and shortest[command] != command
        )
        return self._short_commands[command] if is_told_apart else whole

    def _is_wanted(
        self, column: Column, table_settings: TableSettings, several_hosts: bool
    ) -> bool:
        if column is columns.COMMAND:
            return False  # it gets whatever is left
        if self.listing.groups and column in _NOT_FOR_GROUPS:
            return False
        if column.keep == ESSENTIAL or (column is columns.HOST and several_hosts):
            return True
        if column in table_settings.columns or column is self._order.column:
            return True
        if column is columns.TYPE and all(row.process.type == "C" for row in self.rows):
            return False
        return not table_settings.columns and column not in _ON_REQUEST

    def _widest(self, column: Column, values: set[Any]) -> int:
        if column is columns.USER:
            return min(max(map(width_of, values)), _LONGEST_USER)
        if column is columns.PID:
            return len(str(max(values)))
        return super()._widest(column, values)

    def _least_room(self, column: Column) -> int:
        return self._wanted_room

    def _plain_title(self, column: Column) -> str:
        if self.listing.groups:
            return _GROUP_TITLES.get(column, column.title)
        return column.title

    def _text(self, column: Column, value: Any) -> str:
        if column is columns.USER:
            return self._short_users[value]
        return column.show(value)

    def line(self, place: int, tagged: bool = False, scroll: int = 0) -> Line:
        row = self.rows[place]
        command = self._last_cell(place, scroll, self._command_width)
        text = self._gap.join([*self._cells(row), command])
        mark = "● " if row.mine else "  "
        if tagged:
            return [("✓ ", WARNING), (text, BOLD)]
        if self.listing.is_dimmed(place):
            return [(mark + text, DIM)]
        return [(mark + text, ACCENT if row.mine else PLAIN)]
