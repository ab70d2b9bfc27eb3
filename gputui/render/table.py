"""The process table: which columns fit, and the text of each row."""

from __future__ import annotations

from itertools import repeat
from operator import attrgetter, is_not

from gputui.base import units
from gputui.base.text import ELLIPSIS, fit, shorten, shorten_apart, shorten_middle, width_of
from gputui.model import columns
from gputui.model.columns import COLUMNS, ESSENTIAL, Column, Row
from gputui.model.table import TableSettings
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, WARNING, Line
from gputui.render.listing import ENDED, Listing

_GOOD_COMMAND = 24
_LEAST_COMMAND = 12  # where the user chose the columns, or the rows are totals
_LONGEST_USER = 16
_LEAST_USER = 5
_MARK_WIDTH = 2
_ROOMY = 110
_COMMAND_BEFORE_EXTRAS = 48  # cells; the least important columns wait until the command has these
_GROUP_TITLES = {columns.PID: "PROCS", columns.GPU: "GPUS"}
_OF_WORKERS = (columns.WORKERS, columns.WORKER_CPU, columns.WORKER_READ, columns.WORKERS_BLOCKED)
_NOT_FOR_GROUPS = (columns.TYPE, columns.RANK)


def command_of(row: Row) -> str:
    process = row.process
    command = process.title or f"({process.error or 'unknown'})"
    if process.state == ENDED:
        return f"(ended) {command}"
    return command


class Table:
    def __init__(
        self, listing: Listing, arrangement: TableSettings, width: int, several_hosts: bool
    ) -> None:
        self._listing = listing
        self._order = arrangement.order
        self._width = width
        self._gap = "  " if width >= _ROOMY else " "
        self._has_workers = any(map(attrgetter("process.worker_count"), listing.rows))
        self._widths: dict[Column, int] = {}
        for column in COLUMNS:
            if not self._is_wanted(column, arrangement, several_hosts):
                continue
            if cells := self._cells_for(column):
                self._widths[column] = max(cells, len(self._title(column)))
        self._make_room(chosen=bool(arrangement.columns))
        self.command_width = max(self._room(), 0)
        users = set(map(columns.USER.value, listing.rows)) - {None}
        self._short_users = shorten_apart(users, self._widths[columns.USER])

    @property
    def columns(self) -> list[Column]:
        return [*self._widths, columns.COMMAND]

    def _is_wanted(self, column: Column, arrangement: TableSettings, several_hosts: bool) -> bool:
        if column is columns.COMMAND:
            return False  # it gets whatever is left
        if self._listing.groups and column in _NOT_FOR_GROUPS:
            return False
        if column in _OF_WORKERS and not self._has_workers:
            return False
        if column.keep == ESSENTIAL or (column is columns.HOST and several_hosts):
            return True
        if arrangement.columns:
            return column in arrangement.columns or column is self._order.column
        return column is not columns.HOST

    def _cells_for(self, column: Column) -> int:
        """0 for a column in which nothing is known."""
        if column.width:
            is_known = map(is_not, map(column.value, self._listing.rows), repeat(None))
            return column.width * any(is_known)
        values = set(map(column.value, self._listing.rows))
        values -= {None, ""}
        if not values:
            return int(column.keep == ESSENTIAL)
        if column is columns.USER:
            return min(max(map(width_of, values)), _LONGEST_USER)
        if column is columns.PID:
            return len(str(max(values)))
        return max(map(width_of, map(column.show, values)))

    def _room(self) -> int:
        """For the command."""
        gaps = len(self._gap) * len(self._widths)
        return self._width - _MARK_WIDTH - sum(self._widths.values()) - gaps

    def _make_room(self, chosen: bool) -> None:
        wanted = min(_GOOD_COMMAND, self._width // 3)
        if chosen or self._listing.groups:
            wanted = min(wanted, _LEAST_COMMAND)
        sorted_by = self._order.column
        for column in sorted(self._widths, key=lambda column: (column is sorted_by, column.keep)):
            is_extra = column.keep < columns.TYPE.keep and not chosen and column is not sorted_by
            least_room = _COMMAND_BEFORE_EXTRAS if is_extra else wanted
            if column.keep != ESSENTIAL and self._room() < least_room:
                del self._widths[column]
        shortfall = wanted - self._room()
        if shortfall > 0:
            self._widths[columns.USER] = max(self._widths[columns.USER] - shortfall, _LEAST_USER)

    def _title(self, column: Column) -> str:
        title = column.title
        if self._listing.groups:
            title = _GROUP_TITLES.get(column, title)
        if column is not self._order.column:
            return title
        return title + ("▼" if self._order.descending else "▲")

    def titles(self) -> Line:
        line: Line = [(" " * _MARK_WIDTH, PLAIN)]
        for column in self.columns:
            text = self._title(column)
            if column in self._widths:
                text = fit(text, self._widths[column], column.right) + self._gap
            line.append((text, BOLD if column is self._order.column else DIM))
        return line

    def _cells(self, row: Row) -> list[str]:
        cells = []
        for column, width in self._widths.items():
            value = column.value(row)
            if value is None:
                text = units.UNKNOWN
            elif column is columns.USER:
                text = self._short_users[value]
            else:
                text = column.show(value)
            if len(text) > width or not (value is None or text.isascii()):
                cells.append(fit(shorten_middle(text, width), width, column.right))
            elif column.right:
                cells.append(text.rjust(width))
            else:
                cells.append(text.ljust(width))
        return cells

    def line(self, place: int, tagged: bool = False, scroll: int = 0) -> Line:
        """`scroll` is how many characters of the command are off to the left."""
        row = self._listing.rows[place]
        cells = self._cells(row)
        command = command_of(row)
        if scroll:
            command = ELLIPSIS + command[scroll + 1 :]
        # Cut first: measuring all of a command that is thousands of characters long is slow.
        cells.append(shorten(command[: 2 * self.command_width + 2], self.command_width))
        text = self._gap.join(cells)
        mark = "● " if row.mine else "  "
        if tagged:
            return [("✓ ", WARNING), (text, BOLD)]
        if self._listing.is_dimmed(place):
            return [(mark + text, DIM)]
        return [(mark + text, ACCENT if row.mine else PLAIN)]
