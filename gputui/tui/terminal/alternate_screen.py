"""The alternate screen, in the moment before Textual's driver takes it over."""

from __future__ import annotations

import sys
import threading

ENTER = "\x1b[?1049h"
_LEAVE = "\x1b[?1049l"
_HIDE_CURSOR = "\x1b[?25l"
_SHOW_CURSOR = "\x1b[?25h"
_entered_early = threading.Event()


def enter_early(picture: str) -> None:
    _entered_early.set()
    # What is typed is still echoed, so the cursor waits at the top, where Enter scrolls nothing.
    _write(f"{ENTER}{_HIDE_CURSOR}{picture}\x1b[H")


def take_over() -> bool:
    """Whether it was entered early. Entering it again would blank it."""
    was_entered = _entered_early.is_set()
    _entered_early.clear()
    return was_entered


def leave_if_not_taken_over() -> None:
    if take_over():
        _write(_LEAVE + _SHOW_CURSOR)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
