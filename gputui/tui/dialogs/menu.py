"""A choice of one from a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widgets import OptionList

from gputui.render.line import TerminalStyle
from gputui.tui.dialogs.dialog import ListDialog
from gputui.tui.keys import APP_KEYS, key
from gputui.tui.terminal.app import TerminalApp


class Menu(ListDialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "choose", hint="choose")]

    def __init__(
        self, title: str, items: Sequence[str], choose: Callable[[int], object], place: int = 0
    ) -> None:
        # As Text, since Textual would read a plain string as markup.
        super().__init__(OptionList(*(Text(f"  {item}") for item in items)))
        self.options.highlighted = place
        self._title = title
        self._choose = choose

    def heading(self) -> str:
        return self._title

    def hints(self) -> dict[str, str]:
        return {"choose": "", "cancel": ""}

    def action_choose(self) -> None:
        self.dismiss()
        self._choose(self.options.highlighted or 0)

    async def on_option_list_option_selected(self) -> None:
        """By the mouse."""
        await self.app.run_action("choose", self)


class JobPicker(TerminalApp[int]):
    """Lets someone with several running jobs choose one, and returns its place."""

    BINDINGS: ClassVar[list[BindingType]] = [*APP_KEYS]

    def __init__(self, jobs: Sequence[str], look: TerminalStyle) -> None:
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
