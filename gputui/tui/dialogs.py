"""Menus and the one-line prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gputui.base.text import clean
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, REVERSE, Line, highlighted, line_width, sized, spread
from gputui.tui.page import Key, Page, Press, hints, movement_keys
from gputui.tui.view import View

_LONGEST_INPUT = 200


def draw_box(frame: list[Line], width: int, title: str, lines: list[Line], keys: list[Key]) -> None:
    """A band across the screen above the footer, so that nothing half-hidden shows beside it."""
    band = [spread([("─", DIM), (f" {title} ", BOLD)], [], width, ("─", DIM)), *lines, hints(keys, width)]
    band = band[-len(frame) :]
    frame[len(frame) - len(band) :] = band


def around(lines: list[Line], cursor: int, room: int) -> list[Line]:
    room = max(room, 1)
    top = min(max(cursor - room // 2, 0), max(len(lines) - room, 0))
    return lines[top : top + room]


class Menu(Page):
    floats = True

    def __init__(
        self, view: View, title: str, items: Sequence[str], choose: Callable[[int], None], at: int = 0
    ) -> None:
        super().__init__(view)
        self._title = title
        self._items = items
        self._choose = choose
        self._cursor = at

    def keys(self) -> list[Key]:
        choose, cancel = Key("enter", self._pick, hint="choose"), Key("escape", self.close, hint="cancel")
        return [*movement_keys(self._move, lambda: 10), choose, cancel]

    def _move(self, by: int) -> None:
        self._cursor = min(max(self._cursor + by, 0), len(self._items) - 1)

    def _pick(self) -> None:
        self.close()
        self._choose(self._cursor)

    def cover(self, frame: list[Line], width: int) -> None:
        lines: list[Line] = [[(f"  {item}", PLAIN)] for item in self._items]
        lines[self._cursor] = highlighted(lines[self._cursor], width)
        draw_box(frame, width, self._title, around(lines, self._cursor, len(frame) - 3), self.keys())


class Prompt(Page):
    floats = True

    def __init__(
        self,
        view: View,
        label: str,
        example: str,
        text: str = "",
        on_change: Callable[[str], None] = lambda _: None,
        on_enter: Callable[[str], None] = lambda _: None,
    ) -> None:
        super().__init__(view)
        self._label = label
        self._example = example
        self._text = text
        self._on_change = on_change
        self._on_enter = on_enter

    def keys(self) -> list[Key]:
        beneath = [key for key in self.view.pages[-2].keys() if key.names.startswith(("up", "down", "page"))]
        return [
            Key("enter", self._accept),
            Key("escape", self._cancel),
            Key("backspace ctrl+h", lambda: self._set(self._text[:-1])),
            Key("ctrl+u", lambda: self._set("")),
            Key("ctrl+w", lambda: self._set(self._text.rstrip().rpartition(" ")[0])),
            *(key._replace(names=key.names.split()[0]) for key in beneath),
        ]

    def press(self, press: Press) -> bool:
        character = " " if press.name == "space" else press.name
        if len(character) == 1:
            self.paste(character)
        return len(character) == 1

    def paste(self, text: str) -> None:
        self._set(self._text + clean(text[:_LONGEST_INPUT]))

    def _set(self, text: str) -> None:
        self._text = text[:_LONGEST_INPUT]
        self._on_change(self._text)

    def _accept(self) -> None:
        self.close()
        self._on_enter(self._text)

    def _cancel(self) -> None:
        self._set("")
        self.close()

    def cover(self, frame: list[Line], width: int) -> None:
        shown = self._text[-max(width - len(self._label) - 4, 1) :]
        line: Line = [(f" {self._label} ", ACCENT), (shown, PLAIN), (" ", REVERSE)]
        example: Line = [(f"  {self._example} ", DIM)]
        frame[-1] = spread(line, example, width) if line_width(line + example) <= width else sized(line, width)
