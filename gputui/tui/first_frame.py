"""Paints the first frame before Textual is loaded, which takes longer than all the rest of the start."""

from __future__ import annotations

import os
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from gputui.render.gpu_layout import GpuLayouts
from gputui.render.line import DIM, Line, Look, sized
from gputui.render.listing import Listing
from gputui.render.table import Table
from gputui.tui.header import header
from gputui.tui.overview_layout import notices, room_for_gpus
from gputui.tui.state import ViewState
from gputui.tui.terminal import alternate_screen
from gputui.tui.terminal.painter import Painter

_LEAST_HEIGHT = 10  # a smaller terminal gives up parts of the layout
_HEADER_AND_FOOTER = 2


def first_frame(state: ViewState, width: int, height: int) -> list[Line]:
    """The overview, without the cursor and the footer. Those come with the keys."""
    if not state.history.hosts:
        return [header(state, width), [(f"  Waiting for {state.source.waiting_for}.", DIM)]]
    scene = state.scene
    body = height - _HEADER_AND_FOOTER
    notice_lines = notices(state, width, body)
    room = room_for_gpus(scene, width, body, len(notice_lines))
    layout = GpuLayouts(scene, width, room, None).best()
    lines = [header(state, width), *layout.lines, *notice_lines]
    listing = Listing(scene, state.arrangement)
    table = Table(listing, state.arrangement, width, len(scene.whole) > 1)
    lines.append(table.titles())
    lines += map(table.line, range(min(len(listing.rows), height - 1 - len(lines))))
    return lines


def _leave(number: int, _: FrameType | None) -> None:
    alternate_screen.leave_if_not_taken_over()
    os._exit(128 + number)


@contextmanager
def first_frame_shown(state: ViewState, look: Look) -> Iterator[None]:
    """Keys that are typed meanwhile wait in the terminal, and the app reads them when it starts."""
    width, height = os.get_terminal_size()
    if state.source.recorded or height < _LEAST_HEIGHT:
        yield
        return
    with state.feed.lock:
        lines = first_frame(state, width, height)
    picture = Painter().update({y: sized(look.apply(line), width) for y, line in enumerate(lines)})
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, _leave)
    try:
        alternate_screen.enter_early(picture)
        yield
    finally:
        with suppress(OSError, termios.error):
            alternate_screen.leave_if_not_taken_over()
