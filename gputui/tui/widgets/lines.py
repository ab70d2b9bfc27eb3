"""A widget that shows lines which were laid out for it."""

from __future__ import annotations

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.line import Line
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
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        return self._strips.strips(self.lines, 0, crop)
