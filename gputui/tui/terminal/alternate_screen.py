"""Holds the first frame on the screen while Textual loads, which takes longer than all the rest of the start."""

from __future__ import annotations

import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from gputui.render.line import Line, TerminalStyle, sized
from gputui.tui.terminal.painter import Painter

ENTER = "\x1b[?1049h"
_LEAVE = "\x1b[?1049l"
_HIDE_CURSOR = "\x1b[?25l"
_SHOW_CURSOR = "\x1b[?25h"
_LOCAL_MODES = 3  # their place in the terminal's settings
_settings_to_restore: list[list[Any]] = []  # one, for as long as we hold the screen


@contextmanager
def showing(lines: list[Line], width: int, look: TerminalStyle) -> Iterator[None]:
    """Keys that are typed meanwhile wait in the terminal, and the app reads them when it starts."""
    picture = Painter().update({y: sized(look.apply(line), width) for y, line in enumerate(lines)})
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, _exit)
    # Until Textual takes over Ctrl-Z, it would leave the shell on our screen.
    signal.signal(signal.SIGTSTP, lambda *_: None)
    try:
        _enter(picture)
        yield
    finally:
        with suppress(OSError, termios.error):
            _leave_if_not_taken_over()


def _exit(number: int, _: FrameType | None) -> None:
    _leave_if_not_taken_over()
    os._exit(128 + number)


def _enter(picture: str) -> None:
    _settings_to_restore.append(termios.tcgetattr(0))
    without_echo = termios.tcgetattr(0)
    without_echo[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(0, termios.TCSANOW, without_echo)
    _write(ENTER + _HIDE_CURSOR + picture)


def take_over() -> bool:
    """Whether it was entered early. Entering it again would blank it."""
    if not _settings_to_restore:
        return False
    termios.tcsetattr(0, termios.TCSANOW, _settings_to_restore.pop())
    return True


def _leave_if_not_taken_over() -> None:
    if take_over():
        _write(_LEAVE + _SHOW_CURSOR)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
