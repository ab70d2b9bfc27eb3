"""What the dialogs share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import OptionList, Static

from gputui.render.line import BOLD, DIM, WARNING, Line, paragraph, sized
from gputui.tui.keys import MOVEMENT_KEYS, KeyHints, key
from gputui.tui.terminal.strips import rich_text

_STYLE_SHEET = Path(__file__).with_name("dialogs.tcss")
_LEAST_WIDTH_TO_CONFIRM = 32  # for a PID, a user and the start of a command
_LEAST_HEIGHT_TO_CONFIRM = 3


def _heading_line(text: str, width: int) -> Line:
    return sized([("─", DIM), (f" {text} ", BOLD)], width, ("─", DIM))


class Dialog(ModalScreen[None]):
    CSS_PATH = _STYLE_SHEET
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
        self._heading.update(rich_text([_heading_line(self.heading(), width)]))
        self.options.styles.max_height = max(height - 2 - preface_lines, 0)
        self._hints.show(self.hints(), width)

    def action_move(self, by: int) -> None:
        place = (self.options.highlighted or 0) + by
        self.options.highlighted = min(max(place, 0), self.options.option_count - 1)
        self.redraw()

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * self.options.size.height)


class Confirmation(Dialog):
    """Of something that touches a job. Only a `y` that was typed while it could be read says yes."""

    # `y` is here for the footer's sake. It is taken in on_key, which knows when it was typed.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "confirm", "yes")]
    OPENING_KEYS: ClassVar[str] = ""  # one that is held down must not close it again
    _shown_at = math.inf

    @property
    def is_legible(self) -> bool:
        width, height = self.app.size
        return width >= _LEAST_WIDTH_TO_CONFIRM and height >= _LEAST_HEIGHT_TO_CONFIRM

    def confirmed(self) -> None:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.call_after_refresh(self._note_that_it_shows)

    def _note_that_it_shows(self) -> None:
        self._shown_at = time.monotonic()

    def on_key(self, event: events.Key) -> None:
        if not event.is_printable or not self.is_active:
            return
        event.stop()
        if event.character == "y":
            if event.time > self._shown_at and self.is_legible:
                self.dismiss()
                self.confirmed()
        elif event.character not in set(self.OPENING_KEYS):
            self.dismiss()  # someone is typing, into the wrong window perhaps


class Question(Confirmation):
    def __init__(self, heading: str, explanation: str, then: Callable[[], object]) -> None:
        super().__init__()
        self._heading = heading
        self._explanation = explanation
        self._then = then
        self._text = Static()
        self._hints = KeyHints()

    def compose(self) -> ComposeResult:
        yield Vertical(self._text, self._hints, classes="band")

    def on_resize(self) -> None:
        width, height = self.app.size
        explanation = paragraph(self._explanation, width, style=WARNING)[: max(height - 2, 0)]
        self._text.update(rich_text([_heading_line(self._heading, width), *explanation]))
        self._hints.show({"confirm": "", "cancel": ""}, width)

    def confirmed(self) -> None:
        self._then()


class Palette(CommandPalette):
    """Textual's own, in the look of the other dialogs."""

    CSS_PATH = _STYLE_SHEET

    def __init__(self) -> None:
        super().__init__(placeholder="type a few letters of a command", id="--command-palette")
