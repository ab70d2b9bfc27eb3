"""A comparison of runs as text."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import shorten_middle, width_of, wrap
from gputui.render.line import BOLD, DIM, PLAIN, WARNING, Line, paragraph, side_by_side, sized
from gputui.render.text_table import text_table
from gputui.report.comparison import LEGEND, Cell, Comparison, rows_of

_LONGEST_TITLE = 20
_NARROWEST_COLUMN = 18
_WIDEST_COLUMN = 36
_GAP = 2
_LINES_IN_A_CELL = 3


def comparison_lines(comparison: Comparison, width: int) -> list[Line]:
    lines = []
    for verdict in comparison.verdicts:
        lines += paragraph(verdict, width, style=BOLD)
    for caution in comparison.cautions:
        lines += paragraph(caution, width, [(" ! ", WARNING)])
    runs = []
    for run in comparison.runs:
        runs.append([run.label, run.job, units.date_and_time(run.start)[:16], run.command])
    lines += [[], *text_table("|RUN|START?|COMMAND", runs, width)]
    return [*lines, *_tables(comparison, width), [], *paragraph(LEGEND, width, style=DIM)]


def _tables(comparison: Comparison, width: int) -> list[Line]:
    """Runs that do not fit side by side go on in another table, which repeats the first."""
    rows = [("", [Cell(run.label, differs=True) for run in comparison.runs]), *rows_of(comparison)]
    title_width = min(max(width_of(title) for title, _ in rows), _LONGEST_TITLE)
    room = width - 1 - title_width
    at_once = min(max(room // (_NARROWEST_COLUMN + _GAP), 2), len(comparison.runs))
    column = min(max(room // at_once - _GAP, 4), _WIDEST_COLUMN)
    lines: list[Line] = []
    for first in range(1, len(comparison.runs), at_once - 1):
        lines.append([])
        for title, cells in rows:
            shown = [cells[0], *cells[first : first + at_once - 1]]
            lines += _row_lines(shorten_middle(title, title_width), title_width, shown, column)
    return lines


def _row_lines(title: str, title_width: int, cells: Sequence[Cell], column: int) -> list[Line]:
    lines = []
    for line in side_by_side([_cell_lines(cell, column) for cell in cells], column, _GAP):
        lines.append([*sized([(f" {title}", DIM)], 1 + title_width + _GAP), *line])
        title = ""
    return lines


def _cell_lines(cell: Cell, width: int) -> list[Line]:
    style = BOLD if cell.differs else PLAIN
    figure = f"{cell.text} {cell.variation}".rstrip()
    if cell.ratio and len(figure) + len(cell.ratio) < width:
        room = min(width - len(cell.ratio), _NARROWEST_COLUMN + _GAP - len(cell.ratio))
        return [[(f"{figure} ".ljust(room) + cell.ratio, style)]]
    pieces = []
    for text in filter(None, [*figure.split("\n"), cell.ratio]):
        pieces += wrap(shorten_middle(text, _LINES_IN_A_CELL * width), width)
    return [[(piece, style)] for piece in pieces]
