"""The findings in full, and what happened when."""

from __future__ import annotations

from gputui.base import units
from gputui.render.findings import in_full
from gputui.render.line import BOLD, DIM, Line, paragraph
from gputui.render.timeline import timeline
from gputui.tui.screens.text_page import TextPage


class Findings(TextPage):
    _drawn_for: object = None

    def draw_body(self, width: int, height: int) -> None:
        scene = self.state.scene
        if self._drawn_for == (scene, width):
            return
        self._drawn_for = (scene, width)
        lines: list[Line] = []
        for finding in scene.findings:
            lines += [*in_full(finding, scene.now, width, scene.several_hosts), []]
        if not scene.findings:
            patience = units.duration(self.state.feed.patience)
            text = f"None now. Most need a condition to last {patience} (--patience)."
            lines += [*paragraph(text, width, [("   ", DIM)], DIM), []]
        lines.append([(" Timeline, newest first", BOLD)])
        self.title_view.show([[(" Findings", BOLD)]])
        self.text_view.show(lines + timeline(scene, self.state.every_finding(), width))
