"""One line of input, in place of the footer."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Static

from gputui.render.line import ACCENT
from gputui.tui.dialogs.dialog import Dialog
from gputui.tui.keys import key, with_priority
from gputui.tui.terminal.app import LONGEST_INPUT
from gputui.tui.terminal.strips import rich_text


class _PromptInput(Input, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        *with_priority(Input.BINDINGS),
        key("ctrl+h", "delete_left"),
    ]


class Prompt(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "accept"),
        key("up", "beneath('move(-1)')"),
        key("down", "beneath('move(1)')"),
        key("pageup", "beneath('move_page(-1)')"),
        key("pagedown", "beneath('move_page(1)')"),
    ]

    def __init__(
        self,
        label: str,
        example: str,
        use: Callable[[str], object],
        text: str = "",
        as_typed: bool = False,
    ) -> None:
        """Text that is used `as_typed` goes back to what it was if the user cancels."""
        super().__init__()
        self.beneath: Widget | None = None  # what the arrows move meanwhile
        self._label = label
        self._use = use
        self._first_text = text
        self._as_typed = as_typed
        self._field = _PromptInput(
            text,
            example,
            max_length=LONGEST_INPUT,
            select_on_focus=False,
            compact=True,
        )
        self._field.cursor_blink = False  # each blink would be traffic

    def compose(self) -> ComposeResult:
        label = Static(rich_text([[(f" {self._label} ", ACCENT)]]))
        yield Horizontal(label, self._field, classes="band")

    def on_mount(self) -> None:
        self.set_focus(self._field)
        self._field.cursor_position = len(self._first_text)

    async def on_input_changed(self) -> None:
        if self._as_typed and self.is_active:
            await self.app.run_action("use", self)

    def action_use(self) -> None:
        self._use(self._field.value)

    def action_accept(self) -> None:
        self.dismiss()
        self.action_use()

    def action_cancel(self) -> None:
        self.dismiss()
        if self._as_typed:
            self._use(self._first_text)

    async def action_beneath(self, action: str) -> None:
        if self.beneath is not None:
            await self.app.run_action(action, self.beneath)
