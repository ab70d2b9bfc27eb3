"""The footer: a screen's most useful keys, from its bindings."""

from __future__ import annotations

from collections.abc import Mapping

from textual.widgets import Static

from gputui.render.line import ACCENT, DIM, Line, line_width
from gputui.tui.terminal.strips import rich_text

Hints = Mapping[str, str]  # actions, each with a word to use in place of its binding's, or ""


class KeyHints(Static):
    """Textual's own Footer runs off the edge of a narrow terminal, and takes help and quit with it."""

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
