"""Widgets that show lines which were laid out for them."""

from __future__ import annotations

from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.line import Line
from gputui.tui.terminal.app import repaint
from gputui.tui.terminal.strips import LineStrip


class StripCache:
    """The strip for each place, for as long as its line stays the same."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Line, Strip]] = {}

    def strip(self, y: int, line: Line, crop: Region) -> Strip:
        known_line, strip = self._known.get(y, (None, None))
        if strip is None or strip.cell_length != crop.right or known_line != line:
            strip = LineStrip.of(line, crop.right)
            self._known[y] = (line, strip)
        if crop.x:
            return strip.crop(crop.x)
        return strip

    def strips(self, lines: list[Line], top: int, crop: Region) -> list[Strip]:
        """Of the lines from `top` on."""
        shown = lines[top + crop.y : top + crop.bottom]
        shown += [[]] * (crop.height - len(shown))
        return [self.strip(y, line, crop) for y, line in zip(crop.line_range, shown)]


class LineView(Widget):
    """As tall as its lines, and hidden when it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = [[]]
        self._strips = StripCache()

    def show(self, lines: list[Line]) -> None:
        if lines == self.lines:
            return
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        self.lines = lines
        repaint(self)

    def render_lines(self, crop: Region) -> list[Strip]:
        return self._strips.strips(self.lines, 0, crop)


class ScrollingLines(ScrollView, can_focus=False):
    """Lines that may be more than fit."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._follows_end = False
        self._strips = StripCache()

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

    def render_lines(self, crop: Region) -> list[Strip]:
        return self._strips.strips(self.lines, self.scroll_offset.y, crop)
