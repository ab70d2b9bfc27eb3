"""What every full screen has: the header, the time bar, messages and the footer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.line import PLAIN, Line, Span, paragraph
from gputui.tui.header import header, time_bar
from gputui.tui.keys import key
from gputui.tui.screens.time_keys import ScreenWithTime
from gputui.tui.state import ViewState
from gputui.tui.widgets.key_hints import KeyHints
from gputui.tui.widgets.lines import LineView

PAGE_KEYS = [
    key("d", "app.toggle_findings", "findings and timeline", "findings"),
    key("escape", "back", "go back, or clear the filter", "back"),
    key("?,h,f1", "app.toggle_help", "help", "help"),
]
# What a small terminal gives up, by its height in lines.
_LEAST_FOR_HEADER = 3
_LEAST_FOR_FOOTER = 5
_LEAST_FOR_TIME_BAR = 8
_MESSAGE_SECONDS = 5
_MOST_MESSAGE_LINES = 3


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
        state = self.state
        width, height = self.app.size
        if height >= _LEAST_FOR_HEADER:
            self._header.show([header(state, width)])
        else:
            self._header.show([])
        if state.history.hosts and state.is_in_the_past and height >= _LEAST_FOR_TIME_BAR:
            self._time_bar.show([time_bar(state, width)])
        else:
            self._time_bar.show([])
        self._message_view.show(self._message_lines(width, height))
        has_footer = height >= _LEAST_FOR_FOOTER and not self._message
        if self._footer.display != has_footer:
            self._footer.display = has_footer
        around = len(self._header.lines + self._time_bar.lines + self._message_view.lines)
        self.draw_body(width, max(height - around - has_footer, 0))
        self._footer.show({**self.hints(), "app.toggle_help": "", "quit": ""}, width)

    def _message_lines(self, width: int, height: int) -> list[Line]:
        if not self._message:
            return []
        text, style = self._message
        return paragraph(text, width, style=style)[: max(min(height - 2, _MOST_MESSAGE_LINES), 1)]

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
        return True

    def action_back(self) -> None:
        self.app.pop_screen()

    def action_explain_no_signals(self) -> None:
        reason = "read-only"
        if self.state.source.label:
            reason = f"a {self.state.source.label.lower()}"
        self.say(f"Signals are off: this is {reason}.")
