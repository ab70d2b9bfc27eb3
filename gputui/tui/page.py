"""A page draws the screen and takes its keys. Keys carry their own description, so help cannot drift."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gputui.model.requests import Answer, Request
from gputui.render.line import ACCENT, DIM, Line, line_width, sized, spread
from gputui.tui.view import View

_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc", "pageup": "PgUp", "pagedown": "PgDn"}
_FAR = 10**9


class Key(NamedTuple):
    names: str  # separated by spaces
    action: Callable[[], object]
    help: str = ""
    hint: str = ""  # in the footer
    pair: str = ""  # its opposite, which shares the hint

    @property
    def labels(self) -> list[str]:
        return [_LABELS.get(name, name.replace("ctrl+", "^")) for name in self.names.split()]


class Press(NamedTuple):
    name: str  # the character if it is printable, else Textual's name for the key
    time: float


def movement_keys(move: Callable[[int], None], page_size: Callable[[], int]) -> list[Key]:
    return [
        Key("up k", lambda: move(-1), "up"),
        Key("down j", lambda: move(1), "down"),
        Key("pageup", lambda: move(-page_size()), "a page up"),
        Key("pagedown", lambda: move(page_size()), "a page down"),
        Key("home", lambda: move(-_FAR), "to the top"),
        Key("end", lambda: move(_FAR), "to the bottom"),
    ]


def hints(keys: list[Key], width: int) -> Line:
    """As many as fit. The last two, help and quit, are given up last."""
    pieces: list[Line] = [
        [(f" {key.labels[0]} {key.pair}".rstrip(), ACCENT), (f" {key.hint} ", DIM)] for key in keys if key.hint
    ]
    while len(pieces) > 1 and sum(map(line_width, pieces)) > width:
        del pieces[-3 if len(pieces) > 2 else 0]
    return [span for piece in pieces for span in piece]


class Page:
    floats = False  # over the page beneath, and alone in taking keys
    wants_ticks = False

    def __init__(self, view: View) -> None:
        self.view = view

    def keys(self) -> list[Key]:
        return [Key("escape", self.close, "go back", "back")]

    def press(self, press: Press) -> bool:
        """A key that is in no table. True if it was used."""
        return False

    def paste(self, text: str) -> None:
        """Pasted text is never keys."""

    def click(self, x: int, y: int) -> None:
        """`y` counts from the top of the page."""

    def tick(self) -> None:
        """A few times a second, if it `wants_ticks`."""

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def cover(self, frame: list[Line], width: int) -> None:
        """How a page that `floats` draws."""

    def open(self) -> None:
        self.view.pages.append(self)

    def close(self) -> None:
        self.view.pages.remove(self)


class ScrollingPage(Page):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.top = 0
        self._height = 1

    def keys(self) -> list[Key]:
        return [*movement_keys(self.scroll, lambda: self._height), *super().keys()]

    def scroll(self, lines: int) -> None:
        self.top = max(self.top + lines, 0)

    def window(self, lines: list[Line], width: int, height: int) -> list[Line]:
        self._height = height = max(height, 1)
        self.top = min(self.top, max(len(lines) - height, 0))
        shown = lines[self.top : self.top + height]
        if self.top + height < len(lines):
            shown[-1] = spread(sized(shown[-1], width), [(" ↓ more", DIM)], width)
        return shown


class Poller:
    """Asks a node the same request about once a second, and never again before it has answered."""

    def __init__(self, view: View, host: str, request: Request, then: Callable[[Answer], None]) -> None:
        self._ask = partial(view.ask, host, request, self._answered)
        self._then = then
        self._waiting = False
        self._asked_at = 0.0

    def tick(self) -> None:
        if not self._waiting and time.monotonic() - self._asked_at >= 0.95:
            self._waiting, self._asked_at = True, time.monotonic()
            self._ask()

    def _answered(self, answer: Answer) -> None:
        self._waiting = False
        self._then(answer)
