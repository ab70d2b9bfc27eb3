"""Turns a new frame into the fewest bytes that bring the terminal up to date.

Textual resends each changed line from its left edge, which is several times the traffic over ssh.
"""

from __future__ import annotations

from itertools import groupby

from gputui.base.text import one_cell_each
from gputui.render.line import PLAIN, Line, escaped, text_of

_BRIDGED_CELLS = 4  # resending this many unchanged cells is no dearer than moving the cursor over them


class _Cells:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.text = text_of(line)
        self.styles: list[str] = []
        for text, style in line:
            self.styles += [style] * len(text)
        self.even = one_cell_each(self.text)


class Painter:
    def __init__(self) -> None:
        self._shown: dict[int, _Cells] = {}

    def forget(self) -> None:
        self._shown.clear()

    def update(self, frame: list[Line]) -> str:
        """Every line must be exactly as wide as the terminal."""
        output: list[str] = []
        pen = PLAIN
        for y, line in enumerate(frame):
            old = self._shown.get(y)
            if old and (old.line is line or old.line == line):
                continue
            new = self._shown[y] = _Cells(line)
            if not (old and old.even and new.even and len(old.text) == len(new.text)):
                output.append(f"\x1b[m\x1b[{y + 1}H{escaped(line)}")
                pen = PLAIN
                continue
            cursor = None
            for start, stop in _changed_runs(old, new):
                output.append(f"\x1b[{y + 1};{start + 1}H" if cursor is None else f"\x1b[{start - cursor}C")
                for style, cells in groupby(new.styles[start:stop]):
                    cursor = start + len(list(cells))
                    if style != pen:
                        output.append(f"\x1b[0;{style}m" if pen and style else f"\x1b[{style}m")
                        pen = style
                    output.append(new.text[start:cursor])
                    start = cursor
        return "".join(output) + ("\x1b[m" if pen else "")


def _changed_runs(old: _Cells, new: _Cells) -> list[list[int]]:
    if old.styles == new.styles:
        changed = [x for x, (a, b) in enumerate(zip(old.text, new.text)) if a != b]
    else:
        pairs = zip(zip(old.text, old.styles), zip(new.text, new.styles))
        changed = [x for x, (a, b) in enumerate(pairs) if a != b]
    runs: list[list[int]] = []
    for x in changed:
        if runs and x - runs[-1][1] <= (_BRIDGED_CELLS if new.text[x - 1] < "\x80" else 1):
            runs[-1][1] = x + 1
        else:
            runs.append([x, x + 1])
    return runs
