"""The shape of most screens."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import BindingType
from textual.widget import Widget

from gputui.tui.keys import MOVEMENT_KEYS
from gputui.tui.screens.page import Page
from gputui.tui.state import ViewState
from gputui.tui.widgets.lines import LineView
from gputui.tui.widgets.scrolling_lines import ScrollingLines


class TextPage(Page):
    """A title that stays, over lines that scroll."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS]

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.title_view = LineView()
        self.text_view = ScrollingLines()

    def compose_body(self) -> Iterable[Widget]:
        return [self.title_view, self.text_view]

    def action_move(self, lines: int) -> None:
        self.text_view.move(lines)

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * self.text_view.size.height)
