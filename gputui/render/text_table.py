"""A plain table, for reports."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.render.line import DIM, PLAIN, Line

_GAP = "  "
_LEAST_LAST_COLUMN = 12


def _text(value: object) -> str:
    if value is None:
        return units.UNKNOWN
    return str(value)


def text_table(titles: str, rows: Sequence[Sequence[object]], width: int) -> list[Line]:
    """Titles are separated by |. One that starts with > is right-aligned. The last column is cut to fit."""
    heads = titles.split("|")
    is_right = [head.startswith(">") for head in heads]
    table = [titles.replace(">", "").split("|")]
    for row in rows:
        table.append(list(map(_text, row)))
    widths = [max(map(width_of, column)) for column in zip(*table)]
    width = max(width, sum(widths[:-1]) + len(_GAP) * len(widths) + _LEAST_LAST_COLUMN)
    lines: list[Line] = []
    style = DIM
    for cells in table:
        text = " " + _GAP.join(map(fit, cells, widths, is_right))
        lines.append([(shorten(text.rstrip(), width), style)])
        style = PLAIN
    return lines
