"""The findings in full, and what happened when."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import BindingType

from gputui.base import units
from gputui.model.columns import Row
from gputui.model.table import Order
from gputui.render.findings import in_full
from gputui.render.frame import STOPPAGES
from gputui.render.line import BOLD, DIM, Line, paragraph
from gputui.render.timeline import timeline
from gputui.tui.keys import key
from gputui.tui.screens.page import TextPage
from gputui.tui.screens.stacks import Stacks


class Findings(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("w", "stacks", "where each rank of its job is", "stacks")
    ]
    _drawn_for: object = None

    def _stopped_ranks(self) -> list[Row]:
        """Of the first job that is stalled or waiting, or else idle."""
        frame = self.state.frame
        for finding in sorted(frame.findings, key=lambda each: each.kind == "idle"):
            if finding.kind in (*STOPPAGES, "idle"):
                rows = Order().rows(frame.narrowed)
                return [row for row in rows if finding.concerns_process(row.host, row.process.pid)]
        return []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "stacks":
            return bool(self._stopped_ranks())
        return super().check_action(action, parameters)

    def hints(self) -> dict[str, str]:
        if self.state.source.can_inspect and self._stopped_ranks():
            return {"back": "", "stacks": "stacks of the stopped job"}
        return {"back": ""}

    async def action_stacks(self) -> None:
        await self.app.push_screen(Stacks(self.state, self._stopped_ranks()))

    def draw_body(self, width: int, height: int) -> None:
        frame = self.state.frame
        if self._drawn_for == (frame, width):
            return
        self._drawn_for = (frame, width)
        lines: list[Line] = []
        for finding in frame.findings:
            lines += [*in_full(finding, frame.now, width, frame.several_hosts), []]
        if not frame.findings:
            patience = units.duration(self.state.feed.patience)
            text = f"None now. Most need a condition to last {patience} (--patience)."
            lines += [*paragraph(text, width, [("   ", DIM)], DIM), []]
        lines.append([(" Timeline, newest first", BOLD)])
        self.title_view.show([[(" Findings", BOLD)]])
        findings = [each.finding for each in self.state.every_finding()]
        self.text_view.show(lines + timeline(frame, findings, width))
