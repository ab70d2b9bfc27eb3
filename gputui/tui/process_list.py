"""The process table's cursor, scrolling and tags."""

from __future__ import annotations

from gputui.model.columns import Row, RowKey
from gputui.model.order import Order
from gputui.render.line import DIM, Line, highlighted, sized, spread
from gputui.render.scene import Scene
from gputui.render.table import Table


class ProcessList:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.tagged: set[RowKey] = set()
        self.height = 1
        self.table = Table([], 80, False, Order())
        self._cursor = 0
        self._top = 0
        self._scroll = 0
        self._made_for: tuple[Scene, Order, int] | None = None
        self._lines: dict[tuple[int, bool, int], Line] = {}

    @property
    def current(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    def refresh(self, scene: Scene, order: Order, width: int) -> None:
        if self._made_for == (scene, order, width):
            return
        followed = self.current
        self._made_for, self._lines = (scene, order, width), {}
        self.rows = order.rows(scene.narrowed)
        self.table = Table(self.rows, width, len(scene.whole) > 1, order)
        if followed:
            same = (y for y, row in enumerate(self.rows) if row.process.pid == followed.process.pid)
            self._cursor = next((y for y in same if self.rows[y].key == followed.key), self._cursor)
        self.move(0)
        if self.tagged:  # a row that the filter hides must not take a signal
            self.tagged &= {row.key for row in self.rows}

    def move(self, by: int) -> None:
        self._cursor = max(min(self._cursor + by, len(self.rows) - 1), 0)

    def point_at(self, y: int) -> None:
        if 0 <= y < self.height:
            self.move(self._top + y - self._cursor)

    def scroll_command(self, by: int) -> None:
        visible = self.rows[self._top : self._top + self.height]
        longest = max((len(row.process.short_command) for row in visible), default=0)
        self._scroll = max(min(self._scroll + by, longest - self.table.command_width), 0)

    def toggle_tag(self) -> None:
        if row := self.current:
            self.tagged ^= {row.key}
            self.move(1)

    def draw(self, width: int, height: int, focused: bool, if_empty: str) -> list[Line]:
        titled = height > 1
        self.height = height = max(height - titled, 1)
        self._top = max(min(max(self._top, self._cursor - height + 1), self._cursor, len(self.rows) - height), 0)
        position = f" {self._cursor + 1}/{len(self.rows)} " if len(self.rows) > height and width >= 50 else ""
        lines = [spread(self.table.titles(), [(position, DIM)], width)] if titled else []
        for y in range(self._top, min(self._top + height, len(self.rows))):
            key = (y, self.rows[y].key in self.tagged, self._scroll)
            if key not in self._lines:
                self._lines[key] = sized(self.table.row(self.rows[y], key[1], self._scroll), width)
            lines.append(highlighted(self._lines[key], width) if focused and y == self._cursor else self._lines[key])
        return lines if self.rows else [*lines, [(f"  {if_empty}", DIM)]]
