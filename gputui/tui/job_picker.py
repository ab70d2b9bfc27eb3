"""Lets someone with several running jobs choose one."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.render.line import Look
from gputui.tui.dialogs.menu import Menu
from gputui.tui.terminal.app import TerminalApp


class JobPicker(TerminalApp[int]):
    """Returns the place of the job that was chosen."""

    def __init__(self, jobs: Sequence[str], look: Look) -> None:
        super().__init__(look)
        self._jobs = jobs

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette"

    def on_mount(self) -> None:
        menu = Menu("Which of your jobs do you want to watch?", self._jobs, self.exit)
        menu.styles.align_vertical = "top"
        self.push_screen(menu, self._leave_if_cancelled)

    def _leave_if_cancelled(self, _: None) -> None:
        self.exit(self.return_value)
