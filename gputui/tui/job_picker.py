"""Lets someone with several running jobs choose one."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.render.line import BOLD, PLAIN, Line, highlighted
from gputui.tui.dialogs import around
from gputui.tui.page import Key, Page, movement_keys
from gputui.tui.view import View


class JobPicker(Page):
    def __init__(self, view: View, jobs: Sequence[str]) -> None:
        super().__init__(view)
        self.chosen: int | None = None
        self._jobs = jobs
        self._cursor = 0

    def keys(self) -> list[Key]:
        return [*movement_keys(self._move, lambda: 10), Key("enter", self._choose, "watch this job", "watch")]

    def _move(self, by: int) -> None:
        self._cursor = min(max(self._cursor + by, 0), len(self._jobs) - 1)

    def _choose(self) -> None:
        self.chosen = self._cursor
        self.close()

    def body(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = [[(f"  {job}", PLAIN)] for job in self._jobs]
        lines[self._cursor] = highlighted(lines[self._cursor], width)
        return [[(" Which of your jobs do you want to watch?", BOLD)], [], *around(lines, self._cursor, height - 2)]
