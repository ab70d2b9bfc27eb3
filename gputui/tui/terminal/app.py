"""An app whose frames go through the cell diff, and whose keys take effect in the order typed."""

from __future__ import annotations

import asyncio
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App
from textual.geometry import Region, Size
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from gputui.base.limits import exhaustion
from gputui.base.text import clean
from gputui.render.line import Line, TerminalStyle, sized
from gputui.tui.terminal.driver import TerminalDriver
from gputui.tui.terminal.painter import Painter
from gputui.tui.terminal.strips import LineStrip, line_of

T = TypeVar("T")
LONGEST_INPUT = 200
_STYLE_SHEET = Path(__file__).parents[1] / "app.tcss"
_CATCH_UP_SECONDS = 3.0
# The picture never depends on these, and each would cost a repaint.
_IGNORED_EVENTS = (events.MouseMove, events.AppFocus, events.AppBlur)


class DrawsLines(Widget):
    """A view that is nothing but its lines: it has no border and no scroll bar."""

    def lines_at(self, places: range) -> list[Line]:
        """One for each place, which counts from the top of what is in view."""
        raise NotImplementedError

    def render_lines(self, crop: Region) -> list[Strip]:
        strips: list[Strip] = [
            LineStrip.of(line, crop.right) for line in self.lines_at(crop.line_range)
        ]
        if crop.x:
            return [strip.crop(crop.x) for strip in strips]
        return strips

    def repaint(self) -> None:
        app = self.app
        if isinstance(app, TerminalApp) and app.changed_views is not None:
            app.changed_views.add(self)
        else:
            self.refresh()


class TerminalApp(App[T], inherit_bindings=False, inherit_css=False):
    ALLOW_SELECT = False

    def __init__(self, look: TerminalStyle) -> None:
        super().__init__(driver_class=TerminalDriver, ansi_color=True, css_path=_STYLE_SHEET)
        self.animation_level = "none"
        self.rows: dict[int, Line] = {}  # what the terminal shows
        self.exhaustion: Exception | None = None  # a limit that ran out, which is no bug to report
        self._look = look
        self.changed_views: set[DrawsLines] | None = None  # within `one_frame`
        self._painter = Painter()
        self._painted_size = Size(0, 0)

    def on_load(self) -> None:
        """Before the terminal is changed, so that no signal can leave it so."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(number, self.exit, None, 128 + number)

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        """Takes the place of Textual's own output."""
        if isinstance(renderable, LayoutUpdate):
            changed = self._take_whole(renderable)
        elif isinstance(renderable, ChopsUpdate):
            changed = self._take_parts(renderable)
        else:
            return
        self._paint(changed)

    @contextmanager
    def one_frame(self) -> Iterator[None]:
        """Paints the views that ask for a `repaint` meanwhile.

        A sample seldom moves a view, and Textual's compositor and messages would add 20% to its cost.
        """
        views = self.changed_views = set()
        try:
            yield
        finally:
            self.changed_views = None
        is_settled = not any(view._layout_required for view in views)
        changed: list[int] = []
        for view in views:
            region = view.region
            if (
                is_settled
                and view.screen is self.screen
                and 0 < region.width == self._painted_size.width
            ):
                for y, line in zip(region.line_range, view.lines_at(range(region.height))):
                    self.rows[y] = sized(line, region.width)
                changed += region.line_range
            else:
                view.refresh()
        self._paint(sorted(changed))

    def _paint(self, changed: list[int]) -> None:
        output = self._painter.update({y: self.line_at(y) for y in changed})
        if output and self._driver and self.is_running and not self.is_headless:
            self._driver.write(output)

    def line_at(self, y: int) -> Line:
        return self._look.apply(self.rows[y])

    def _take_whole(self, update: LayoutUpdate) -> list[int]:
        if update.region.size != self._painted_size:
            self._painted_size = update.region.size
            self._painter.forget()
        self.rows = {y: line_of(_joined(list(strips))) for y, strips in enumerate(update.strips)}
        return list(self.rows)

    def _take_parts(self, update: ChopsUpdate) -> list[int]:
        """A chop is the part of a line that one widget draws."""
        changed = []
        for y, start, stop in update.spans:
            if y not in self.rows:
                continue
            for (x, strip), end in zip(update.chops[y].items(), update.chop_ends[y]):
                if strip is not None and x < stop and end > start:
                    self.rows[y] = _patched(self.rows[y], x, strip, self._painted_size.width)
            changed.append(y)
        return changed

    def show_title(self, title: str) -> None:
        if isinstance(self._driver, TerminalDriver):
            ((text, _),) = self._look.apply([(clean(title), "")])
            self._driver.show_title(text)

    def action_repaint(self) -> None:
        self._painter.forget()
        self.screen.refresh()

    def on_resize(self) -> None:
        """Also sent after Ctrl-Z and fg, when others have written to the terminal."""
        if self.rows:
            self.action_repaint()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, _IGNORED_EVENTS):
            return
        is_typed = isinstance(event, (events.Key, events.Paste)) and not event.is_forwarded
        if isinstance(event, events.Paste):
            event.text = clean(event.text[:LONGEST_INPUT])
        await super().on_event(event)
        if is_typed and self.screen_stack and self.screen.is_modal:
            # A dialog reads what is typed from its own queue. The next key must not overtake that.
            await caught_up(self.focused)
            await caught_up(self.screen)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Textual's own report prints every local variable, and so a process's environment."""
        try:
            yield
        except Exception as error:
            if self.is_headless:
                raise
            if exhaustion(error):
                self.exhaustion = error
                self.exit(return_code=1)
                return
            report = map(clean, traceback.format_exc().splitlines())
            self.exit(return_code=1, message=Text("\n".join(report)))


async def caught_up(pump: MessagePump | None) -> None:
    """Waits until a widget or screen has handled all that it was sent."""
    done = asyncio.get_running_loop().create_future()
    if pump is not None and pump.call_later(done.set_result, None):
        await asyncio.wait([done], timeout=_CATCH_UP_SECONDS)


def _joined(strips: list[Strip]) -> Strip:
    if len(strips) == 1:
        return strips[0]
    return Strip.join(strips)


def _patched(line: Line, x: int, strip: Strip, width: int) -> Line:
    if strip.cell_length >= width:
        return line_of(strip)
    row = LineStrip.of(line, width)
    return line_of(Strip.join([row.crop(0, x), strip, row.crop(x + strip.cell_length)]))
