"""What the dialogs share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import OptionList, Static

from gputui.render.line import BOLD, DIM, sized
from gputui.tui.keys import MOVEMENT_KEYS, key
from gputui.tui.terminal.strips import rich_text
from gputui.tui.widgets.key_hints import KeyHints

STYLE_SHEET = Path(__file__).with_name("dialogs.tcss")


class Dialog(ModalScreen[None]):
    CSS_PATH = STYLE_SHEET
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "cancel", hint="cancel")]

    def action_cancel(self) -> None:
        self.dismiss()


class ListDialog(Dialog):
    """A title, a list with a cursor, and its keys."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS]

    def __init__(self, options: OptionList) -> None:
        super().__init__()
        self.options = options
        self._heading = Static()
        self._hints = KeyHints()

    def heading(self) -> str:
        raise NotImplementedError

    def hints(self) -> dict[str, str]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        preface = self.compose_preface()
        yield Vertical(self._heading, *preface, self.options, self._hints, classes="band")

    def compose_preface(self) -> Iterable[Widget]:
        """What stands between the title and the list."""
        return []

    def on_mount(self) -> None:
        self.set_focus(self.options)
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self, preface_lines: int = 0) -> None:
        width, height = self.app.size
        heading = sized([("─", DIM), (f" {self.heading()} ", BOLD)], width, ("─", DIM))
        self._heading.update(rich_text([heading]))
        self.options.styles.max_height = max(height - 2 - preface_lines, 0)
        self._hints.show(self.hints(), width)

    def action_move(self, by: int) -> None:
        place = (self.options.highlighted or 0) + by
        self.options.highlighted = min(max(place, 0), self.options.option_count - 1)
        self.redraw()

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * self.options.size.height)
