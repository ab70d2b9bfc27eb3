"""The keys that move in time and zoom the graphs, which work on every full screen."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import BindingType
from textual.screen import Screen

from gputui.base import units
from gputui.render.line import PLAIN, WARNING
from gputui.tui import zoom
from gputui.tui.keys import key
from gputui.tui.state import ViewState

TIME_KEYS = [
    key("p", "pause", "pause, or go on", "pause"),
    key("[", "step_in_time(False)", "a sample back", "back"),
    key("]", "step_in_time(True)", "a sample forward", "forth"),
    key("{", "leap_in_time(False)", "a long step back"),
    key("}", "leap_in_time(True)", "a long step forward"),
    key("g", "ask_time", "go to a time", "go to"),
    key("n", "to_finding(True)", "to the next finding", "finding"),
    key("N", "to_finding(False)", "to the previous finding"),
    key("+,=", "zoom_in", "graphs: a shorter time"),
    key("-", "zoom_out", "graphs: a longer time"),
    key("z", "zoom_to_all", "graphs: the whole run", "all"),
    key("f", "change_speed(1)", "replay: play faster", "faster"),
    key("F", "change_speed(-1)", "replay: play slower"),
]


class ScreenWithTime(Screen[None], inherit_bindings=False, inherit_css=False):
    BINDINGS: ClassVar[list[BindingType]] = [*TIME_KEYS]

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self.state = state

    def say(self, text: str, style: str = PLAIN) -> None:
        raise NotImplementedError

    def time_hints(self) -> dict[str, str]:
        state = self.state
        if not state.is_in_the_past:
            return {}
        hints = {"pause": "", "step_in_time(False)": "", "step_in_time(True)": ""}
        if state.playhead.is_still:
            hints["pause"] = "play" if state.source.recorded else "resume"
        if state.source.recorded:
            for action in ("ask_time", "to_finding(True)", "zoom_to_all", "change_speed(1)"):
                hints[action] = ""
        return hints

    def action_pause(self) -> None:
        self.state.playhead.toggle()

    def action_step_in_time(self, forward: bool) -> None:
        self.state.playhead.step(forward)

    def action_leap_in_time(self, forward: bool) -> None:
        self.state.playhead.step(forward, self.state.span / 5)

    def action_change_speed(self, steps: int) -> None:
        self.state.playhead.change_speed(steps)

    async def action_ask_time(self) -> None:
        from gputui.tui.dialogs.prompt import Prompt

        if self.state.history.hosts:
            example = "03:00, 2026-01-31 17:36, or 2h before the end"
            await self.app.push_screen(Prompt("go to:", example, self._go_to_time))

    def _go_to_time(self, text: str) -> None:
        from gputui.base.times import parse_time

        history = self.state.history
        try:
            moment = parse_time(text, history.now)
        except ValueError as error:
            self.say(str(error), WARNING)
            return
        self.state.playhead.hold_at(moment)
        if not history.start <= moment <= history.now:
            start = units.date_and_time(history.start)
            end = units.time_of_day(history.now, history.start)
            self.say(f"There are samples only from {start} to {end}.", WARNING)

    def action_to_finding(self, forward: bool) -> None:
        now = self.state.frame.now
        starts = [each.raised_at for each in self.state.every_finding()]
        if not forward:
            starts.reverse()
        for start in starts:
            if start != now and (start > now) == forward:
                self.state.playhead.hold_at(start)
                return
        self.say("No later finding." if forward else "No earlier finding.")

    def action_zoom_in(self) -> None:
        self.state.chosen_span = zoom.shorter(self.span())

    def action_zoom_out(self) -> None:
        history = self.state.history
        self.state.chosen_span = zoom.longer(self.span(), history.now - history.start)

    def action_zoom_to_all(self) -> None:
        history = self.state.history
        self.state.playhead.go_to_now()
        self.state.chosen_span = max(history.now - history.start, zoom.SPANS[0])

    def span(self) -> float:
        """Of this screen's graphs."""
        return self.state.span
