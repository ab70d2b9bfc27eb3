"""The list of jobs, its help, and the page of a job that has ended."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar

from msgspec.structs import replace
from textual import events
from textual.binding import BindingType
from textual.widget import Widget

from gputui.base.text import clean
from gputui.model.columns import Column
from gputui.model.listed_job import PENDING, JobRow
from gputui.model.table import TableSettings
from gputui.render.graph import SPINNING_GLYPH
from gputui.render.job_details import details
from gputui.render.job_table import JOB_COLUMNS, JobTable
from gputui.render.line import BOLD, DIM, PLAIN, Line, paragraph
from gputui.sources.jobs.source import JobList
from gputui.sources.remote.routes import own_path
from gputui.tui.job_layout import JobsLayout, list_header, only_array
from gputui.tui.keys import APP_KEYS, MOVEMENT_KEYS, key
from gputui.tui.screens.help import Help
from gputui.tui.screens.page import Page, TextPage
from gputui.tui.screens.table_keys import COLUMN_KEYS, FILTER_KEY, PageWithTable
from gputui.tui.screens.time_keys import TIME_KEYS
from gputui.tui.state import ViewState
from gputui.tui.widgets.lines import LineView
from gputui.tui.widgets.process_table import TableView

JOB_KEYS = [
    key("enter", "open", "open a job or an array", "open"),
    key("R", "ask_scheduler", "ask Slurm now", "refresh"),
]
_OF_TIME = {binding.action.partition("(")[0] for binding in TIME_KEYS}
_REPORT_SECONDS = 60
_ALL_THE_DETAILS = 20  # lines


class _Timeless(Page):
    """There are no samples to move among."""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _OF_TIME


class Jobs(_Timeless, PageWithTable):
    BINDINGS: ClassVar[list[BindingType]] = [*PageWithTable.BINDINGS, *JOB_KEYS]
    USUAL_ORDER = "trouble first"

    def __init__(
        self, state: ViewState, jobs: JobList, watch: Callable[[JobRow], Awaitable[None]]
    ) -> None:
        super().__init__(state)
        self.table = TableView(JobTable([], TableSettings(), 80))
        self._jobs = jobs
        self._watch_job = watch
        self._array = only_array(jobs, state)
        self._titles = LineView()
        self._beneath = LineView()
        self._drawn: JobsLayout | None = None
        self._laid_out_for: tuple[object, ...] = (None,)
        self._has_been_moved = False

    def compose_body(self) -> Iterable[Widget]:
        return [self._titles, self.table, self._beneath]

    def on_mount(self) -> None:
        self.set_focus(self.table, scroll_visible=False)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.state.post(lambda: None)

    def offered_columns(self) -> list[Column]:
        return list(JOB_COLUMNS)

    def filter_example(self) -> str:
        return "a word, such as a name, failed or stalled"

    @property
    def _current(self) -> JobRow | None:
        rows = self.table.table.rows
        return rows[self.table.cursor] if rows else None

    def header_lines(self, usual: list[Line], width: int) -> list[Line]:
        return usual and [list_header(self._jobs, self.state, self._array, width)]

    def draw_body(self, width: int, height: int) -> None:
        state, rows = self.state, self._jobs.rows
        settings = (state.query, state.table_settings, self._array, width, height)
        is_current = self._laid_out_for[0] is rows and self._laid_out_for[1:] == settings
        if self._drawn is None or not is_current:
            self._laid_out_for = (rows, *settings)
            self._drawn = JobsLayout(self._jobs, state, self._array, width, height)
        # Until the user has moved it, the cursor stays on the gravest trouble.
        self._has_been_moved |= self.table.cursor > 0
        self.table.draw(self._drawn.table, self._drawn.table_height, self._drawn.if_empty)
        if not self._has_been_moved:
            self._go_to_top()
        self._titles.show(self._drawn.titles)
        self._beneath.show(self._drawn.beneath(self.table.cursor))

    def _go_to_top(self) -> None:
        self.table.action_move(-self.table.cursor)

    def hints(self) -> dict[str, str]:
        hints = {}
        if row := self._current:
            hints["open"] = ""
            if row.job.has_ended and not row.elements:
                hints["open"] = "report"
            elif row.job.state == PENDING and not row.elements:
                hints["open"] = "wait for it"
        if self._array or self.state.query.search:
            hints["back"] = ""
        for action in ("filter", "pick_order", "ask_scheduler", "pick_columns"):
            hints[action] = ""
        return hints

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "ask_scheduler":
            return self._jobs.has_scheduler
        return super().check_action(action, parameters)

    async def action_open(self) -> None:
        row = self._current
        if row is None:
            return
        self._has_been_moved = True
        if row.elements:
            self._array = row.job.array
            self._has_been_moved = False
            self._go_to_top()
        elif row.job.has_ended:
            await self.app.push_screen(EndedJob(self.state, row, has_report=not self._jobs.label))
        else:
            await self._watch_job(row)

    def action_ask_scheduler(self) -> None:
        self.say("Asking Slurm." if self._jobs.ask_scheduler() else "Slurm was asked just now.")

    def action_back(self) -> None:
        if array := self._array:
            self._array = None
            self._has_been_moved = True
            self.redraw()
            self.table.go_to_key(("array", array))
        else:
            self.state.query = replace(self.state.query, search="")


class EndedJob(_Timeless, TextPage):
    """How it ended, and then what `gputui report` says, which may have to read a long recording."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS]

    def __init__(self, state: ViewState, row: JobRow, has_report: bool) -> None:
        super().__init__(state)
        self._row = row
        self._report: list[Line] = []
        self._has_report = has_report and row.job.job is not None

    def on_mount(self) -> None:
        if self._has_report:
            self._report = [[(" Making its report.", DIM)]]
            width = self.app.size.width - 1
            threading.Thread(target=self._make_report, args=[width], daemon=True).start()

    def _make_report(self, width: int) -> None:
        try:
            done = subprocess.run(
                [own_path(), "report", f"--job={self._row.job.job}"],
                env={**os.environ, "COLUMNS": str(width)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_REPORT_SECONDS,
                check=False,
            )
            text = (done.stdout or done.stderr).decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            text = f" There is no report yet. Try `gputui report --job {self._row.job.job}`."
        lines: list[Line] = []
        for line in map(clean, text.splitlines()):
            lines += paragraph(line, width) if len(line) > width else [[(line, PLAIN)]]
        self._report = lines
        self.state.post(lambda: None)

    def draw_body(self, width: int, height: int) -> None:
        job = self._row.job
        self.title_view.show([[(f" job {job.job or ''} {job.name}  {job.state}", BOLD)]])
        self.text_view.show([*details(self._row, width - 1, _ALL_THE_DETAILS), [], *self._report])


_SECTIONS = {
    "Jobs": [
        *JOB_KEYS,
        FILTER_KEY,
        *COLUMN_KEYS,
        key("escape", "back", "go back, or clear the filter"),
    ],
    "Anywhere": [*APP_KEYS, *MOVEMENT_KEYS],
}
_LEGEND = [
    ("! X", "a warning or failure, a fault"),
    ("·", "a note"),
    ("–", "unknown, which is not 0"),
    (SPINNING_GLYPH * 3, "reads 100%, but only waits"),
    ("GPU%", "the mean of its GPUs"),
    ("MEM%", "of its fullest GPU"),
    ("DONE", "how far it is, by its log"),
    ("TO GO", "the time that it still needs"),
    ("LEFT", "of its time limit"),
    ("AGE", "of its figures, if they are old"),
    ("12_*", "an array"),
]


class JobsHelp(_Timeless, Help):
    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS]
    SECTIONS = _SECTIONS
    LEGEND = _LEGEND
