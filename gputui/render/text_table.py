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
_GOOD_DIFFERENCE = 26  # cells, for a script's name and an argument


class _TextColumn(NamedTuple):
    cells: list[str]  # the title first
    width: int
    is_right: bool
    is_optional: bool


def _least_width(columns: list[_TextColumn], last: int = _LEAST_LAST_COLUMN) -> int:
    last = min(columns[-1].width, last)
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
        columns.append(_TextColumn(cells, widest, title.startswith(">"), title.endswith("?")))
    commands = columns[-1].cells[1:] if titles.endswith("|COMMAND") else []
    differences = [len(form) for whole, form in told_apart(commands, 0).items() if form != whole]
    wanted = max(min(max(differences, default=0), _GOOD_DIFFERENCE), _LEAST_LAST_COLUMN)
    for column in list(columns):
        if column.is_optional and _least_width(columns, wanted) > width:
            columns.remove(column)
    width = max(width, _least_width(columns))
    if differences:
        room = width - 1 - sum(column.width + len(_GAP) for column in columns[:-1])
        columns[-1].cells[1:] = map(told_apart(commands, room).__getitem__, commands)
    widths = [column.width for column in columns]
    is_right = [column.is_right for column in columns]
    lines: list[Line] = []
    style = DIM
    for row in zip(*(column.cells for column in columns)):
        text = " " + _GAP.join(map(fit, row, widths, is_right))
        lines.append([(shorten(text.rstrip(), width), style)])
        style = PLAIN
    return lines
