"""Standard output and standard error."""

from __future__ import annotations

import math
import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from gputui.base.text import clean
from gputui.render.line import Line, TerminalStyle, escaped, text_of, to_ascii

_ERASE_LINE = "\r\x1b[K"
_BAR_CELLS = 24
_REDRAW_SECONDS = 0.1


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM", "dumb") not in ("dumb", "", "unknown")


def width(otherwise: int) -> int:
    return shutil.get_terminal_size((otherwise, 24)).columns


def width_of_stderr(otherwise: int) -> int:
    with suppress(OSError):
        return os.get_terminal_size(2).columns or otherwise
    return width(otherwise)


def rendered(lines: Iterable[Line], look: TerminalStyle, styled: bool) -> str:
    as_text = escaped if styled else text_of
    return "".join(as_text(look.apply(line)).rstrip() + "\n" for line in lines)


def write(data: bytes) -> None:
    if sys.stdout is None:
        raise BrokenPipeError
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def print_lines(lines: Iterable[Line], look: TerminalStyle) -> None:
    write(rendered(lines, look, look.color and is_terminal(1)).encode())


def write_to_stderr(text: str) -> None:
    """In one piece, so that what other processes print cannot land inside it."""
    if sys.stderr is None:
        return
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def warning_line(message: str) -> str:
    text = f"gputui: {clean(message)}"
    if TerminalStyle.of_terminal(False, False).ascii:
        text = to_ascii(text)
    return text + "\n"


def warn(message: str) -> None:
    line = warning_line(message)
    if is_terminal(2):
        line = _ERASE_LINE + line
    write_to_stderr(line)


class WarnOnce:
    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


class ProgressBar:
    """On a terminal's standard error, once the work has taken longer than `delay`."""

    def __init__(self, label: str, look: TerminalStyle, delay: float = 1.0) -> None:
        self._label = label
        self._look = look
        self._shown = False
        self._due = math.inf
        if is_terminal(2):
            self._due = time.monotonic() + delay

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            write_to_stderr(_ERASE_LINE)

    def __call__(self, share: float) -> None:
        if time.monotonic() < self._due:
            return
        # Late, since `run` may import only the standard library.
        from gputui.render.graph import bar

        self._due = time.monotonic() + _REDRAW_SECONDS
        self._shown = True
        text = f"{self._label} {''.join(bar(share, _BAR_CELLS))} {min(share, 1):.0%}"
        if self._look.ascii:
            text = to_ascii(text)
        write_to_stderr(_ERASE_LINE + text[: width(80) - 1])
