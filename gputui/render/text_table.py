"""A plain table, for reports."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.render.line import DIM, PLAIN, Line


def text_table(titles: str, rows: Sequence[Sequence[object]], width: int) -> list[Line]:
    """Titles are separated by |, and one that starts with > is right-aligned. The last column is cut to fit."""
    heads = titles.split("|")
    cells = [[head.lstrip(">") for head in heads], *([units.UNKNOWN if v is None else str(v) for v in r] for r in rows)]
    widths = [max(width_of(row[column]) for row in cells) for column in range(len(heads))]
    texts = (" " + "  ".join(map(fit, row, widths, [head[0] == ">" for head in heads])) for row in cells)
    least = sum(widths[:-1]) + 2 * len(widths) + 12
    return [[(shorten(text.rstrip(), max(width, least)), PLAIN if y else DIM)] for y, text in enumerate(texts)]
