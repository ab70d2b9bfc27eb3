"""Widgets that show lines which were laid out for them."""

from __future__ import annotations

from textual.geometry import Size
from textual.scroll_view import ScrollView

from gputui.render.line import Line
from gputui.tui.terminal.app import DrawsLines


class LineView(DrawsLines):
    """As tall as its lines, and hidden when it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = [[]]

    def show(self, lines: list[Line]) -> None:
        if lines == self.lines:
            return
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        self.lines = lines
        self.repaint()

    def lines_at(self, places: range) -> list[Line]:
        return _padded(self.lines[places.start : places.stop], len(places))


class ScrollingLines(DrawsLines, ScrollView, can_focus=False):
    """Lines that may be more than fit."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._follows_end = False

    def show(self, lines: list[Line]) -> None:
        if lines == self.lines:
            return
        self.lines = lines
        self.virtual_size = Size(0, len(lines))
        self._keep_place()
        self.refresh()

    def start_over(self, at_end: bool) -> None:
        """At the end, it follows the lines as they grow."""
        self._follows_end = at_end
        self.scroll_to(y=0, force=True, animate=False)
        self._keep_place()

    def move(self, lines: int, may_follow: bool = False) -> None:
        self.scroll_to(y=self.scroll_y + lines, force=True, animate=False)
        self._follows_end = may_follow and self.is_vertical_scroll_end

    def _keep_place(self) -> None:
        place = self.max_scroll_y if self._follows_end else self.scroll_y
        self.scroll_to(y=place, force=True, animate=False)

    def on_resize(self) -> None:
        self._keep_place()

    def on_mouse_scroll_up(self) -> None:
        self._follows_end = False

    def lines_at(self, places: range) -> list[Line]:
        top = self.scroll_offset.y
        return _padded(self.lines[top + places.start : top + places.stop], len(places))


def _padded(lines: list[Line], height: int) -> list[Line]:
    return lines + [[]] * (height - len(lines))
