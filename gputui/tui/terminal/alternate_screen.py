"""The alternate screen, in the moment before Textual's driver takes it over."""

from __future__ import annotations

import sys
import termios
from typing import Any

ENTER = "\x1b[?1049h"
_LEAVE = "\x1b[?1049l"
_HIDE_CURSOR = "\x1b[?25l"
_SHOW_CURSOR = "\x1b[?25h"
_LOCAL_MODES = 3  # their place in the terminal's settings
_settings_to_restore: list[list[Any]] = []  # one, for as long as we hold the screen


def enter_early(picture: str) -> None:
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


def leave_if_not_taken_over() -> None:
    if take_over():
        _write(_LEAVE + _SHOW_CURSOR)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
