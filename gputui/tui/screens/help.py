"""The keys, from their bindings, and what the marks mean."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from gputui.render.charts import facts
from gputui.render.graph import SPINNING_GLYPH
from gputui.render.line import ACCENT, BOLD, Line
from gputui.tui.keys import APP_KEYS, MOVEMENT_KEYS, label_of
from gputui.tui.screens.gpu_details import GPU_KEYS
from gputui.tui.screens.inspector import INSPECTOR_KEYS
from gputui.tui.screens.overview import OVERVIEW_KEYS
from gputui.tui.screens.page import PAGE_KEYS, Page
from gputui.tui.screens.stacks import STACK_KEYS
from gputui.tui.screens.table_keys import TABLE_KEYS
from gputui.tui.screens.time_keys import TIME_KEYS
from gputui.tui.state import ViewState
from gputui.tui.terminal.strips import rich_text
from gputui.tui.widgets.process_table import COMMAND_KEYS

_COLUMN_WIDTH = 39
_SECTIONS = {
    "Processes and GPUs": [*OVERVIEW_KEYS, *TABLE_KEYS, *COMMAND_KEYS],
    "Anywhere": [*PAGE_KEYS, *APP_KEYS, *MOVEMENT_KEYS],
    "Time": TIME_KEYS,
    "In the inspector, the stacks and a GPU's details": [*INSPECTOR_KEYS, *STACK_KEYS, *GPU_KEYS],
}
_LEGEND = [
    ("●", "your own process"),
    ("! X", "a warning, a fault"),
    ("–", "unknown, which is not 0"),
    ("graphs", "means, but peaks for memory"),
    (SPINNING_GLYPH * 3, "reads 100%, but only waits"),
    ("unseen", "memory of no visible process"),
    ("GPU%", "time in which a kernel ran"),
    ("CPU%", "100 is one core"),
    ("41% 5h", "how far its job is, and time to go"),
]


class Help(Page):
    BINDINGS: ClassVar[list[BindingType]] = [*MOVEMENT_KEYS]
    SECTIONS = _SECTIONS
    LEGEND = _LEGEND

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self._text = Static()
        self._scroller = VerticalScroll(self._text, can_focus=False)
        self._drawn_width = 0

    def compose_body(self) -> Iterable[Widget]:
        return [self._scroller]

    def draw_body(self, width: int, height: int) -> None:
        if width == self._drawn_width:
            return
        self._drawn_width = width
        sections = {title: self._described(bindings) for title, bindings in self.SECTIONS.items()}
        sections["On the screen"] = self.LEGEND
        columns = min(max(width // _COLUMN_WIDTH, 1), 3)
        lines: list[Line] = []
        for title, pairs in sections.items():
            lines.append([(f" {title}", BOLD)])
            lines += [*facts(pairs, width - 1, columns, ACCENT, least_label=6), []]
        self._text.update(rich_text(lines[:-1]))

    def _described(self, bindings: list[Binding]) -> list[tuple[str, str]]:
        pairs = []
        for binding in bindings:
            action = binding.action.partition("(")[0]
            if binding.tooltip and self.check_action(action, ()):
                names = [name for name in binding.key.split(",") if name != "shift+tab"]
                pairs.append((" ".join(map(label_of, names[:2])), binding.tooltip))
        return pairs

    def action_move(self, lines: int) -> None:
        self._scroller.scroll_relative(y=lines, animate=False, immediate=True)

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * self._scroller.size.height)
