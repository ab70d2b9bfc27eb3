"""The cell diff: turns changed lines into the fewest bytes that bring the terminal up to date.

Textual resends each changed line from its left edge, which is several times the traffic over ssh.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from itertools import compress, count
from operator import ne, or_

from gputui.base.text import one_cell_each
from gputui.render.line import PLAIN, Line, escaped, text_of

_BRIDGED_CELLS = 4  # resending this many unchanged cells is no dearer than moving over them


_STYLE_OF_LETTER: dict[str, str] = {}


@cache
def _letter_of(style: str) -> str:
    letter = chr(len(_STYLE_OF_LETTER))
    _STYLE_OF_LETTER[letter] = style
    return letter


class _Cells:
    """A line cell by cell. Each style is one letter, so that comparing them is as quick as for text."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.text = text_of(line)
        self.styles = "".join([_letter_of(style) * len(text) for text, style in line])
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
            while cursor < stop:
                letter = new.styles[cursor]
                end = stop - len(new.styles[cursor:stop].lstrip(letter))
                self._take_pen(_STYLE_OF_LETTER[letter])
                self._output.append(new.text[cursor:end])
                cursor = end


def _changed_runs(old: _Cells, new: _Cells) -> list[list[int]]:
    """The start and stop of each."""
    differences = map(ne, old.text, new.text)
    if old.styles != new.styles:
        differences = map(or_, differences, map(ne, old.styles, new.styles))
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
