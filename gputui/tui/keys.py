"""Bindings carry their own words, from which the footer, the help and the palette are made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from textual.binding import Binding, BindingType
from textual.widgets import Static

from gputui.render.line import ACCENT, DIM, Line, line_width
from gputui.tui.terminal.strips import rich_text

Hints = Mapping[str, str]  # actions, each with a word to use in place of its binding's, or ""
_LABELS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
    "pageup": "PgUp",
    "pagedown": "PgDn",
}


def key(keys: str, action: str, meaning: str = "", hint: str = "") -> Binding:
    """`meaning` is for the help and the palette, and `hint` for the footer.

    With priority, an action runs before the next key is read. Without it, a key that was typed
    ahead could reach a screen that the key before it was about to close.
    """
    first = keys.split(",")[0]
    return Binding(keys, action, hint, key_display=label_of(first), priority=True, tooltip=meaning)


def with_priority(bindings: Iterable[BindingType]) -> list[BindingType]:
    """For the keys of Textual's own widgets."""
    return [replace(binding, priority=True) for binding in Binding.make_bindings(bindings)]


def label_of(name: str) -> str:
    return _LABELS.get(name, name.replace("ctrl+", "^"))


MOVEMENT_KEYS = [
    key("up,k", "move(-1)", "up"),
    key("down,j", "move(1)", "down"),
    key("pageup", "move_page(-1)", "a page up"),
    key("pagedown", "move_page(1)", "a page down"),
    key("home", "move(-1_000_000)", "to the top"),
    key("end", "move(1_000_000)", "to the bottom"),
]
APP_KEYS = [
    key(":,ctrl+p", "command_palette", "search all the commands", "commands"),
    key("ctrl+z", "suspend_process", "suspend"),
    key("ctrl+l", "repaint", "repaint"),
    key("q,f10,ctrl+c", "quit", "quit", "quit"),
]


class KeyHints(Static):
    """The footer. Textual's own runs off the edge of a narrow terminal, and takes help and quit with it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Hints, int] | None = None

    def show(self, hints: Hints, width: int) -> None:
        """As many as fit. The last two are given up last."""
        if self._shown == (hints, width):
            return
        self._shown = (hints, width)
        bindings = {}
        for active in self.screen.active_bindings.values():
            bindings[active.binding.action] = active.binding
        pieces: list[Line] = []
        for action, word in hints.items():
            if binding := bindings.get(action):
                label = self.app.get_key_display(binding)
                pieces.append([(f" {label}", ACCENT), (f" {word or binding.description} ", DIM)])
        while len(pieces) > 1 and sum(map(line_width, pieces)) > width:
            del pieces[max(len(pieces) - 3, 0)]
        self.update(rich_text([sum(pieces, [])]), layout=False)  # noqa: RUF017
