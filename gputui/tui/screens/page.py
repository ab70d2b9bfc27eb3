"""What every full screen has: the header, the time bar, messages and the footer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.line import PLAIN, Line, Span
from gputui.tui.keys import MOVEMENT_KEYS, KeyHints, key
from gputui.tui.layout import page_layout
from gputui.tui.screens.time_keys import ScreenWithTime
from gputui.tui.state import ViewState
from gputui.tui.widgets.lines import LineView, ScrollingLines

PAGE_KEYS = [
    key("d", "app.toggle_findings", "findings and timeline", "findings"),
    key("escape", "back", "go back, or clear the filter", "back"),
    key("?,h,f1", "app.toggle_help", "help", "help"),
]
_MESSAGE_SECONDS = 5


class Page(ScreenWithTime):
    BINDINGS: ClassVar[list[BindingType]] = [*PAGE_KEYS]
    AUTO_FOCUS = ""

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.was_drawn = False
        self._header = LineView()
        self._time_bar = LineView()
        self._message_view = LineView()
        self._footer = KeyHints()
        self._message: Span | None = None

    def compose(self) -> ComposeResult:
        yield self._header
        yield from self.compose_body()
        yield self._time_bar
        yield self._message_view
        yield self._footer

    def compose_body(self) -> Iterable[Widget]:
        """Together they must fill the height that is left."""
        raise NotImplementedError

    def draw_body(self, width: int, height: int) -> None:
        raise NotImplementedError

    def header_lines(self, usual: list[Line], width: int) -> list[Line]:
        return usual

    def hints(self) -> dict[str, str]:
        """For the footer, the most useful first."""
        return {"back": ""}

    def render_lines(self, crop: Region) -> list[Strip]:
        """Its widgets cover all of it, so drawing a background would be wasted."""
        return []

    def on_screen_resume(self) -> None:
        self.state.post(lambda: None)

    def redraw(self) -> None:
        """Called after every key and sample. Each part works out what, if anything, has changed."""
        self.was_drawn = True
        width, height = self.app.size
        layout = page_layout(self.state, width, height, self._message)
        self._header.show(self.header_lines(layout.header, width))
        self._time_bar.show(layout.time_bar)
        self._message_view.show(layout.message)
        if self._footer.display != layout.has_footer:
            self._footer.display = layout.has_footer
        self.draw_body(width, layout.body_height)
        self._footer.show({**self.hints(), "app.toggle_help": "", "quit": ""}, width)

    def say(self, text: str, style: str = PLAIN) -> None:
        """In place of the footer, until the next key or for a few seconds."""
        message = self._message = (text, style)

        def expire() -> None:
            if self._message is message:
                self.state.post(self.hush)

        self.set_timer(_MESSAGE_SECONDS, expire)

    def hush(self) -> None:
        self._message = None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "change_speed":
            return self.state.source.recorded
        if action == "signal":
            return self.state.can_signal
        if action == "offer_native":
            return not self.state.readonly
        return True

    def action_back(self) -> None:
        self.app.pop_screen()

    def action_explain_no_signals(self) -> None:
        reason = "read-only"
        if self.state.source.label:
            reason = f"a {self.state.source.label.lower()}"
        self.say(f"Signals are off: this is {reason}.")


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
