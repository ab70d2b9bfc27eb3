"""A table's cursor, scrolling and tags. Only the rows in view are formatted."""

from __future__ import annotations

from collections.abc import Hashable
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView

from gputui.model.columns import Row
from gputui.model.query import Query
from gputui.model.table import TableSettings
from gputui.render.frame import Frame
from gputui.render.groups import Group
from gputui.render.line import Line, highlighted
from gputui.render.listing import Listing
from gputui.render.table import RowTable, Table
from gputui.tui.keys import MOVEMENT_KEYS, key
from gputui.tui.terminal.app import DrawsLines

COMMAND_KEYS = [
    key("left", "scroll_command(-1)", "scroll the command left"),
    key("right", "scroll_command(1)", "scroll the command right"),
]
_COMMAND_STEP = 8


class TableView(DrawsLines, ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS, *COMMAND_KEYS]

    def __init__(self, empty: RowTable) -> None:
        super().__init__()
        self.table = empty
        self.tagged: set[Hashable] = set()
        self.cursor = 0
        self._shows_cursor = True
        self._command_scroll = 0
        self._height = 1
        self._if_empty: Line = []
        self._drawn_for: object = None
        self._formatted: dict[int, Line] = {}

    def draw(self, table: RowTable, height: int, if_empty: Line) -> None:
        shows_cursor = self.screen.focused is self
        if self._drawn_for == (table, height, if_empty, shows_cursor):
            return
        self._drawn_for = (table, height, if_empty, shows_cursor)
        self._shows_cursor = shows_cursor
        self._height = height
        self._if_empty = if_empty
        followed = self.table.key_at(self.cursor) if self.table.rows else None
        self.table = table
        self.virtual_size = Size(0, len(self.table.rows))
        if self.tagged:  # a row that the filter hides must not take a signal
            self.tagged &= set(map(self.table.key_at, range(len(self.table.rows))))
        self.go_to_key(followed)
        self._reformat()

    def go_to_key(self, key: Hashable) -> None:
        """The cursor stays where it is if there is no such row."""
        place = self.table.place_of(key, likely=self.cursor)
        self._go_to(self.cursor if place is None else place)

    def _go_to(self, place: int) -> None:
        before, self.cursor = self.cursor, max(min(place, len(self.table.rows) - 1), 0)
        if self.cursor != before:
            self.refresh_line(before)
            self.refresh_line(self.cursor)
        self._keep_cursor_in_view()

    def _keep_cursor_in_view(self) -> None:
        top = max(min(self.scroll_offset.y, self.cursor), self.cursor - self._height + 1)
        top = max(min(top, len(self.table.rows) - self._height), 0)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, force=True, animate=False)

    def on_resize(self) -> None:
        self._keep_cursor_in_view()

    def action_move(self, rows: int) -> None:
        self._go_to(self.cursor + rows)

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * self._height)

    def action_scroll_command(self, steps: int) -> None:
        top = self.scroll_offset.y
        in_view = range(len(self.table.rows))[top : top + self._height]
        furthest = max(map(len, map(self.table.last_text, in_view)), default=0)
        furthest -= self.table.last_width
        self._command_scroll = max(min(self._command_scroll + steps * _COMMAND_STEP, furthest), 0)
        self._reformat()

    def toggle_tag(self) -> None:
        if self.table.rows:
            self.tagged ^= {self.table.key_at(self.cursor)}
            self.action_move(1)
            self._reformat()

    def clear_tags(self) -> None:
        self.tagged.clear()
        self._reformat()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._go_to(self.scroll_offset.y + event.y)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.prevent_default()
        self.action_move(1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.prevent_default()
        self.action_move(-1)

    def _reformat(self) -> None:
        self._formatted.clear()
        self.repaint()

    def _line(self, place: int, width: int) -> Line:
        if place >= len(self.table.rows):
            return [] if place else self._if_empty
        if place not in self._formatted:
            tagged = bool(self.tagged) and self.table.key_at(place) in self.tagged
            self._formatted[place] = self.table.line(place, tagged, self._command_scroll)
        if place == self.cursor and self._shows_cursor:
            return highlighted(self._formatted[place], width)
        return self._formatted[place]

    def lines_at(self, places: range) -> list[Line]:
        top, width = self.scroll_offset.y, self.app.size.width
        return [self._line(top + y, width) for y in places]


class ProcessTable(TableView):
    table: Table

    def __init__(self) -> None:
        listing = Listing(Frame([], [], Query()), TableSettings())
        super().__init__(Table(listing, TableSettings(), 80, several_hosts=False))

    @property
    def listing(self) -> Listing:
        return self.table.listing

    @property
    def current(self) -> list[Row]:
        """The process under the cursor, or the processes of the group there."""
        if not self.listing.rows:
            return []
        return self.listing.processes_at(self.cursor)

    @property
    def current_group(self) -> Group | None:
        if not self.listing.groups:
            return None
        return self.listing.groups[self.cursor]

    @property
    def tagged_rows(self) -> list[Row]:
        rows = []
        for place in range(len(self.listing.rows)):
            if self.listing.key_at(place) in self.tagged:
                rows += self.listing.processes_at(place)
        return rows
