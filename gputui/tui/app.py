"""Runs the shell under Textual, which supplies the terminal, the event loop and the keys.

The whole screen is one Line API widget: a tree of widgets costs many times the CPU.
"""

from __future__ import annotations

import asyncio
import gc
import signal
import time
import traceback
from collections.abc import Callable
from functools import cache

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import App
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.strip import Strip

from gputui.base.text import clean
from gputui.render.line import Line, sized
from gputui.tui.driver import Terminal
from gputui.tui.page import Press
from gputui.tui.painter import Painter
from gputui.tui.shell import Shell

_TICK_SECONDS = 0.25
_ONE_HOST_SECONDS, _MANY_HOSTS_SECONDS = 0.09, 0.9  # the least time between two frames of new data


@cache
def _rich_style(style: str) -> Style:
    spans = Text.from_ansi(f"\x1b[{style}mx").spans
    return spans[0].style if spans and isinstance(spans[0].style, Style) else Style()


class Canvas(Screen[None], inherit_css=False):
    """Serves Textual's own full repaints, and screenshots, from the frame that is on show."""

    def __init__(self) -> None:
        super().__init__()
        self.frame: list[Line] = []

    def render_lines(self, crop: Region) -> list[Strip]:
        lines = (sized(self.frame[y] if y < len(self.frame) else [], crop.right) for y in crop.line_range)
        strips = (Strip([Segment(text, _rich_style(style)) for text, style in line]) for line in lines)
        return [strip.crop(crop.x, crop.right) for strip in strips]


class Monitor(App[None], inherit_bindings=False, inherit_css=False):  # parsing unused CSS delays the first frame
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, shell: Shell) -> None:
        super().__init__(driver_class=Terminal, ansi_color=True)
        self.shell = shell
        self.canvas = Canvas()
        self._painter = Painter()
        self._terminal_size = Size(0, 0)
        self._data_pending = False
        self._data_drawn_at = 0.0
        self._ticking = False

    def get_default_screen(self) -> Screen[None]:
        return self.canvas

    def on_load(self) -> None:
        """Before the terminal is changed, so that there is no moment at which a signal would leave it so."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)

    def on_mount(self) -> None:
        view = self.shell.view
        self.shell.quit, self.shell.suspend = self.exit, self.action_suspend_process
        view.post, view.feed.on_change = self._post, self._data_changed
        self._terminal_size = self.size
        self._take_data()
        # What start-up allocated lives for good, and need not be scanned again and again.
        gc.freeze()

    def _post(self, action: Callable[[], None]) -> None:
        self.call_later(self._change, action)

    def _data_changed(self) -> None:
        if not self._data_pending:
            self._data_pending = True
            self.call_later(self._take_data)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_later(seconds, self.call_later, action)

    def _take_data(self) -> None:
        view = self.shell.view
        least = _MANY_HOSTS_SECONDS if len(view.history.hosts) > 1 else _ONE_HOST_SECONDS
        if (early := self._data_drawn_at + least - time.monotonic()) > 0:
            self._after(early, self._take_data)
            return
        self._data_pending, self._data_drawn_at = False, time.monotonic()
        if view.source.failure:
            self.exit()
        else:
            self._change(view.take_new_data)

    def _tick(self) -> None:
        def advance() -> None:
            self.shell.view.playhead.advance()
            self.shell.view.pages[-1].tick()

        self._ticking = False
        self._change(advance)

    def _change(self, action: Callable[[], object]) -> None:
        """Every change goes through here, and is followed by a frame."""
        width, height = self._terminal_size
        try:
            with self.shell.view.feed.lock:
                action()
                if not self.shell.view.pages:
                    self.exit()
                    return
                frame = self.canvas.frame = self.shell.frame(max(width, 1), max(height, 1))
        except Exception:
            if self.is_headless:
                raise
            # Textual's own report prints every local variable, and so a process's environment.
            self.exit(return_code=1, message=Text("\n".join(map(clean, traceback.format_exc().splitlines()))))
            return
        if self._driver and not self.is_headless and not self._exit and (update := self._painter.update(frame)):
            self._driver.write(update)
        if self.shell.wants_ticks and not self._ticking:
            self._ticking = True
            self._after(_TICK_SECONDS, self._tick)

    def _press(self, name: str, moment: float) -> None:
        if name == "ctrl+l":
            self._painter.forget()
        self._change(lambda: self.shell.press(Press(name, moment)))

    async def on_event(self, event: events.Event) -> None:
        """Input is taken here, ahead of Textual's chain of bindings, which would double a key's latency."""
        pages = self.shell.view.pages
        if not pages:
            await super().on_event(event)
        elif isinstance(event, events.Key):
            self._press(
                event.character if event.is_printable and event.character and event.key != "space" else event.key,
                event.time,
            )
        elif isinstance(event, events.Paste):
            self._change(lambda: pages[-1].paste(event.text))
        elif isinstance(event, (events.MouseScrollUp, events.MouseScrollDown)):
            self._press("up" if isinstance(event, events.MouseScrollUp) else "down", event.time)
        elif isinstance(event, events.MouseDown):
            self._change(lambda: pages[-1].click(event.screen_x, event.screen_y - 1))
        elif not isinstance(event, (events.MouseEvent, events.AppFocus, events.AppBlur)):
            if isinstance(event, events.Resize):  # also sent after Ctrl-Z and fg
                self._terminal_size = event.size
                self._painter.forget()
                self._change(self.shell.view.take_new_data)
            await super().on_event(event)
