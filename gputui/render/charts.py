"""What the inspector and the GPU details share: large graphs, and lists of facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.history.series import Series
from gputui.model.metrics import Metric
from gputui.render.graph import AXIS_WIDTH, Plot
from gputui.render.line import BOLD, DIM, PLAIN, Line, line_width, paragraph, side_by_side, spread

_TWO_COLUMNS_FROM = 76
_TALLEST = 10
_GAP = 2


class Charts(NamedTuple):
    """A graph for each of some metrics, with its present value, its mean and its peak."""

    series: Series
    metrics: Sequence[Metric]
    subject: object  # the GPU or the process, as it is now
    plot: Callable[[Metric, int], Plot]  # given the number of columns
    end: float
    span: float

    def lines(self, width: int, room: int) -> list[Line]:
        if not self.metrics:
            return []
        columns = 2 if width >= _TWO_COLUMNS_FROM else 1
        each = max((width - 1 - _GAP * (columns - 1)) // columns, AXIS_WIDTH + 1)
        rows = math.ceil(len(self.metrics) / columns)
        height = min(max((room - 1) // rows - 1, 1), _TALLEST)
        blocks = []
        for metric in self.metrics:
            graph = self.plot(metric, each - AXIS_WIDTH).lines_with_axis(height)
            blocks.append([self._title(metric, each), *graph])
        lines = []
        for first in range(0, len(blocks), columns):
            lines += side_by_side(blocks[first : first + columns], each, _GAP)
        return lines + side_by_side([[self._time_axis(each)]] * columns, each, _GAP)

    def _title(self, metric: Metric, width: int) -> Line:
        present = metric.show(getattr(self.subject, metric.key))
        left = [(f" {metric.title} ", DIM), (present, BOLD)]
        tally = self.series.between(metric, self.end - self.span - 1e-3, self.end)
        peak = f"peak {metric.show(self.series.total(metric).peak)}"
        figures = f"mean {metric.show(tally.mean)}  {peak}"
        if metric.is_peak or line_width(left) + len(figures) >= width:
            figures = peak
        return spread(left, [(figures, DIM)], width)

    def _time_axis(self, width: int) -> Line:
        start = [(" " * AXIS_WIDTH, PLAIN), (f"{units.duration(self.span)} ago", DIM)]
        return spread(start, [(units.time_of_day(self.end), DIM)], width)


def facts(
    pairs: Sequence[tuple[str, str]],
    width: int,
    columns: int = 1,
    style: str = DIM,
    least_label: int = 0,
) -> list[Line]:
    """Labels and their text, down one column and then the next."""
    if not pairs:
        return []
    label_width = max(least_label, *(len(label) for label, _ in pairs)) + 1
    each = width // columns
    per_column = math.ceil(len(pairs) / columns)
    blocks = []
    for first in range(0, len(pairs), per_column):
        block = []
        for label, text in pairs[first : first + per_column]:
            block += paragraph(text, each, [(f" {label:<{label_width}}", style)])
        blocks.append(block)
    return side_by_side(blocks, each)
