"""A choice of one from a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widgets import OptionList

from gputui.tui.dialogs.dialog import ListDialog
from gputui.tui.keys import key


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
