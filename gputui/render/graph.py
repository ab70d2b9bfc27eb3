"""Graphs on a fixed scale: the newest sample on the right, a flat line for zero, and a blank for a gap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby, zip_longest

from gputui.render.line import SPINNING, Line

SPINNING_GLYPH = "░"
_BLOCKS = " ▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float | None], scale: float) -> str:
    """Stops short of a full block, so that the graphs of neighbouring rows do not run together."""
    return "".join([" " if v is None else _BLOCKS[min(1 + math.ceil(6 * v / scale), 7)] for v in values])


def sparkline_spans(
    values: Sequence[float | None],
    scale: float,
    style: str,
    spinning: Sequence[float | None] = (),
) -> Line:
    """A sparkline in which the columns that were mostly `spinning` do not look like work."""
    glyphs = sparkline(values, scale)
    line: Line = []
    for spins, columns in groupby(zip_longest(glyphs, spinning), lambda pair: (pair[1] or 0) >= 0.5):
        text = "".join(glyph for glyph, _ in columns)
        line.append((SPINNING_GLYPH * len(text), SPINNING) if spins else (text, style))
    return line


def graph(values: Sequence[float | None], scale: float, height: int, style: str) -> list[Line]:
    if height == 1:
        return [[(sparkline(values, scale), style)]]
    top = 8 * height
    eighths = [0 if v is None else min(max(round(top * v / scale), 2), top) if v else 1 for v in values]
    lines = []
    for below in range(top - 8, -1, -8):
        glyphs = " " * below + _BLOCKS + "█" * top
        lines.append([("".join([glyphs[level] for level in eighths]), style)])
    return lines


def bar(share: float, width: int) -> tuple[str, str]:
    """The part that is done, and the rest."""
    done = round(min(max(share, 0), 1) * width)
    return "━" * done, "─" * (width - done)
