"""Standard output and standard error."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from gputui.base.text import clean
from gputui.render.graph import bar
from gputui.render.line import Line, Look, escaped, text_of, to_ascii

_ERASE_LINE = "\r\x1b[K"


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM", "dumb") not in ("dumb", "", "unknown")


def width(otherwise: int) -> int:
    return shutil.get_terminal_size((otherwise, 24)).columns


def rendered(lines: Iterable[Line], look: Look, styled: bool) -> str:
    return "".join((escaped if styled else text_of)(look.apply(line)).rstrip() + "\n" for line in lines)


def write(data: bytes) -> None:
    if sys.stdout is None:
        raise BrokenPipeError
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def print_lines(lines: Iterable[Line], look: Look) -> None:
    write(rendered(lines, look, look.color and is_terminal(1)).encode())


def warn(message: str) -> None:
    text = f"gputui: {clean(message)}"
    with suppress(OSError):
        text = to_ascii(text) if Look.of_terminal(False, False).ascii else text
        print(_ERASE_LINE * is_terminal(2) + text, file=sys.stderr, flush=True)


class WarnOnce:
    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


class ProgressBar:
    """On a terminal's standard error, once the work has taken longer than `delay`."""

    def __init__(self, label: str, look: Look, delay: float = 1.0) -> None:
        self._label = label
        self._look = look
        self._due = time.monotonic() + delay if is_terminal(2) else float("inf")
        self._shown = False

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    def __call__(self, share: float) -> None:
        if time.monotonic() >= self._due:
            self._due, self._shown = time.monotonic() + 0.1, True
            text = f"{self._label} {''.join(bar(share, 24))} {min(share, 1):.0%}"[: width(80) - 1]
            print(_ERASE_LINE + (to_ascii(text) if self._look.ascii else text), end="", file=sys.stderr, flush=True)
