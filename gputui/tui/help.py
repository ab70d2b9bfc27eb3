"""The keys, from their own tables, and what the marks mean."""

from __future__ import annotations

from gputui.render.line import ACCENT, BOLD, Line
from gputui.tui.charts import facts
from gputui.tui.page import Key, ScrollingPage
from gputui.tui.view import View

_LEGEND = [
    ("●", "your own process"),
    ("i ! X", "a note, a warning, a fault"),
    ("–", "unknown, which is not 0"),
    ("unseen", "memory of no visible process"),
    ("GPU%", "time in which a kernel ran"),
    ("CPU%", "100 is one core"),
    ("TYPE", "Compute, Graphics, MPS client"),
    ("graphs", "peaks; blank is no data"),
]


class Help(ScrollingPage):
    def __init__(self, view: View, sections: dict[str, list[Key]]) -> None:
        super().__init__(view)
        self._sections = {
            title: [(" ".join(key.labels[:2]).removesuffix(" shift+tab"), key.help) for key in keys if key.help]
            for title, keys in sections.items()
        }

    def keys(self) -> list[Key]:
        return [*super().keys(), Key("? h f1", self.close)]

    def body(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for title, pairs in {**self._sections, "On the screen": _LEGEND}.items():
            lines += [[(f" {title}", BOLD)], *facts(pairs, width, min(max(width // 40, 1), 3), ACCENT, least=6), []]
        return self.window(lines[:-1], width, height)
