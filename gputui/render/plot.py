"""One metric over the span of the graphs, ready to draw."""

from __future__ import annotations

from typing import NamedTuple

from gputui.base import units
from gputui.model.metrics import Metric
from gputui.render.graph import Values, graph, style_of
from gputui.render.line import DIM, Line

AXIS_WIDTH = 5


class Plot(NamedTuple):
    metric: Metric
    values: Values  # one for each column
    scale: float
    spinning: Values = ()  # the share of each column's time

    def lines(self, height: int) -> list[Line]:
        return graph(self.values, self.scale, height, style_of(self.metric), self.spinning)

    def lines_with_axis(self, height: int) -> list[Line]:
        """AXIS_WIDTH wider than `lines`."""
        labels = [""] * height
        labels[-1] = "0"
        labels[0] = self._top_label()
        lines = []
        for label, line in zip(labels, self.lines(height)):
            lines.append([(f"{label:>{AXIS_WIDTH - 1}}┤", DIM), *line])
        return lines

    def _top_label(self) -> str:
        """In fewer digits, where the usual form is too wide."""
        label = self.metric.show(self.scale).removesuffix("/s")
        if len(label) < AXIS_WIDTH:
            return label
        if label.endswith("G"):
            return units.number(self.scale / units.GIB, "G")
        if label[-1] in "%W" and self.scale < 99_500:
            return f"{self.scale / 1000:.2g}k"
        return ""
