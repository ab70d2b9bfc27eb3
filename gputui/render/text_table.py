"""A plain table, for reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.model.command import told_apart
from gputui.render.line import DIM, PLAIN, Line

_GAP = "  "
_LEAST_LAST_COLUMN = 12


class _Column(NamedTuple):
    cells: list[str]  # the title first
    width: int
    is_right: bool
    is_optional: bool


def _least_width(columns: list[_Column]) -> int:
    last = min(columns[-1].width, _LEAST_LAST_COLUMN)
    return 1 + sum(column.width + len(_GAP) for column in columns[:-1]) + last


def _text(value: object) -> str:
    if value is None:
        return units.UNKNOWN
    return str(value)


def text_table(titles: str, rows: Sequence[Sequence[object]], width: int) -> list[Line]:
    """Titles are separated by |, and one that starts with > is right-aligned.

    Where room is short, columns whose titles end with ? are left out, from the left, and the last one is cut.
    If that is titled COMMAND, it keeps the part in which its rows differ.
    """
    columns = []
    for title, *values in zip(titles.split("|"), *rows):
        cells = [title.strip(">?"), *map(_text, values)]
        widest = max(map(width_of, cells))
        columns.append(_Column(cells, widest, title.startswith(">"), title.endswith("?")))
    for column in list(columns):
        if column.is_optional and _least_width(columns) > width:
            columns.remove(column)
    width = max(width, _least_width(columns))
    if titles.endswith("|COMMAND"):
        commands = columns[-1].cells
        room = width - 1 - sum(column.width + len(_GAP) for column in columns[:-1])
        commands[1:] = map(told_apart(commands[1:], room).__getitem__, commands[1:])
    widths = [column.width for column in columns]
    is_right = [column.is_right for column in columns]
    lines: list[Line] = []
    style = DIM
    for row in zip(*(column.cells for column in columns)):
        text = " " + _GAP.join(map(fit, row, widths, is_right))
        lines.append([(shorten(text.rstrip(), width), style)])
        style = PLAIN
    return lines
