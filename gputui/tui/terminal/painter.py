"""The cell diff: turns changed lines into the fewest bytes that bring the terminal up to date.

Textual resends each changed line from its left edge, which is several times the traffic over ssh.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress, count, groupby
from operator import ne

from gputui.base.text import one_cell_each
from gputui.render.line import PLAIN, Line, escaped, text_of

_BRIDGED_CELLS = 4  # resending this many unchanged cells is no dearer than moving over them


class _Cells:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.text = text_of(line)
        self.styles: list[str] = []
        for text, style in line:
            self.styles += [style] * len(text)
        self.is_even = one_cell_each(self.text)

    def lines_up_with(self, other: _Cells) -> bool:
        return self.is_even and other.is_even and len(self.text) == len(other.text)


class Painter:
    def __init__(self) -> None:
        self._shown: dict[int, _Cells] = {}
        self._output: list[str] = []
        self._pen = PLAIN

    def forget(self) -> None:
        """For when the terminal may no longer show what it was sent."""
        self._shown.clear()

    def update(self, lines: Mapping[int, Line]) -> str:
        """The lines are by their place, and each is exactly as wide as the terminal."""
        for y, line in lines.items():
            old = self._shown.get(y)
            if old and old.line == line:
                continue
            new = self._shown[y] = _Cells(line)
            if old and old.lines_up_with(new):
                self._paint_changes(y, old, new)
            else:
                self._take_pen(PLAIN)
                self._output.append(f"\x1b[{y + 1}H{escaped(line)}")
        self._take_pen(PLAIN)
        text = "".join(self._output)
        self._output.clear()
        return text

    def _take_pen(self, style: str) -> None:
        if style == self._pen:
            return
        if style and self._pen:
            self._output.append(f"\x1b[0;{style}m")
        else:
            self._output.append(f"\x1b[{style}m")
        self._pen = style

    def _paint_changes(self, y: int, old: _Cells, new: _Cells) -> None:
        cursor = None
        for start, stop in _changed_runs(old, new):
            if cursor is None:
                self._output.append(f"\x1b[{y + 1};{start + 1}H")
            else:
                self._output.append(f"\x1b[{start - cursor}C")
            cursor = start
            for style, cells in groupby(new.styles[start:stop]):
                length = len(list(cells))
                self._take_pen(style)
                self._output.append(new.text[cursor : cursor + length])
                cursor += length


def _changed_runs(old: _Cells, new: _Cells) -> list[list[int]]:
    """The start and stop of each."""
    if old.styles == new.styles:
        differences = map(ne, old.text, new.text)
    else:
        differences = map(ne, zip(old.text, old.styles), zip(new.text, new.styles))
    runs: list[list[int]] = []
    stop = -_BRIDGED_CELLS - 1
    for x in compress(count(), differences):
        gap = x - stop
        # A block glyph takes three bytes, so a longer run of them is not worth resending.
        if gap <= 1 or (gap <= _BRIDGED_CELLS and new.text[x - 1].isascii()):
            runs[-1][1] = x + 1
        else:
            runs.append([x, x + 1])
        stop = x + 1
    return runs
