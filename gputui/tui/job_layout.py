"""How the list of jobs shares the terminal's lines. Like the overview's layout, it needs no Textual."""

from __future__ import annotations

import time

from gputui.base import units
from gputui.base.text import shorten
from gputui.render.job_details import details, tally
from gputui.render.job_table import JobTable, arranged
from gputui.render.line import (
    BOLD,
    DIM,
    PLAIN,
    REVERSE,
    SPACE,
    WARNING,
    Line,
    line_width,
    paragraph,
    spread,
)
from gputui.sources.jobs.source import JobList
from gputui.tui.layout import page_layout
from gputui.tui.state import ViewState

_LINES_FOR_A_LINE_OF_DETAILS = 6
_USUAL_DETAIL_LINES = 4
_MOST_DETAIL_LINES = 7  # where the table leaves them


def list_header(jobs: JobList, state: ViewState, array: str | None, width: int) -> Line:
    left: Line = [(f" {jobs.label} ", REVERSE)] if jobs.label else []
    left.append((f" Array {array}" if array else f" {jobs.title}", BOLD))
    right: Line = []
    if filtered := state.query.describe(with_jobs=state.query.jobs != (array,)):
        right += [(f" filter: {shorten(filtered, max(width // 3, 8))} ", REVERSE), SPACE]
    if line_width(left + right) + 10 <= width:
        right.append((f"{units.time_of_day(time.time())} ", PLAIN))
    for fact in tally([row for row in jobs.rows if array in (None, row.job.array)]):
        if line_width(left + right) + len(fact) + 4 <= width:
            left.append((f"  {fact}", PLAIN))
    return spread(left, right, width)


class JobsLayout:
    """The table, then notices, then the details of the row under the cursor."""

    def __init__(
        self, jobs: JobList, state: ViewState, array: str | None, width: int, height: int
    ) -> None:
        rows = arranged(jobs.rows, state.table_settings.order, state.query.search, array)
        self.table = JobTable(rows, state.table_settings, width)
        self.if_empty = [(f"  {_why_empty(jobs, state)}", DIM)]
        self._width = width
        self.titles = [self.table.titles()] if rows and height > 1 else []
        self._notices = []
        usual = min(height // _LINES_FOR_A_LINE_OF_DETAILS, _USUAL_DETAIL_LINES)
        spare = height - len(rows) - 2  # for the titles and the rule
        if jobs.notice and usual:
            self._notices = paragraph(jobs.notice, width, style=WARNING)[:2]
        elif jobs.remark and spare > usual + 2:
            self._notices = paragraph(jobs.remark, width, style=DIM)[:2]
        spare -= len(self._notices)
        self._detail_lines = usual and max(usual, min(spare, _MOST_DETAIL_LINES))
        self.table_height = max(height - len(self.titles) - len(self.beneath(None)), 1)

    def beneath(self, cursor: int | None) -> list[Line]:
        """As many lines for each row, so that the table keeps its height."""
        rows = self.table.rows
        if not self._detail_lines or not rows:
            return self._notices
        lines: list[Line] = []
        position: Line = []
        if cursor is not None:
            lines = details(rows[cursor], self._width, self._detail_lines)
        if cursor is not None and len(rows) > self.table_height:
            position = [(f" {cursor + 1}/{len(rows)} ─", DIM)]
        blanks: list[Line] = [[]] * (self._detail_lines - len(lines))
        return [*self._notices, spread([], position, self._width, ("─", DIM)), *lines, *blanks]


def _why_empty(jobs: JobList, state: ViewState) -> str:
    if jobs.has_no_answer:
        return f"Waiting for {jobs.waiting_for}."
    if state.query.search:
        return "No job matches. Esc clears the filter."
    if filtered := state.query.in_words():
        return f"No GPU job matches {filtered}."
    return jobs.if_empty


def first_list_frame(jobs: JobList, state: ViewState, width: int, height: int) -> list[Line]:
    """Without the cursor, its details and the footer. Those come with the keys."""
    array = only_array(jobs, state)
    body = JobsLayout(jobs, state, array, width, page_layout(state, width, height).body_height)
    in_view = range(min(len(body.table.rows), body.table_height))
    rows = list(map(body.table.line, in_view)) or [body.if_empty]
    return [list_header(jobs, state, array, width), *body.titles, *rows][:height]


def only_array(jobs: JobList, state: ViewState) -> str | None:
    """The one that --job names, which is shown opened."""
    arrays = {row.job.array for row in jobs.rows}
    return arrays.pop() if len(arrays) == 1 and state.query.jobs else None
