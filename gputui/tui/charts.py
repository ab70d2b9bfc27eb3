"""The parts that the inspector and the GPU details share: large graphs, and lists of facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.history.series import Series
from gputui.model.metrics import Metric
from gputui.render.graph import graph
from gputui.render.line import BOLD, DIM, PLAIN, Line, paragraph, side_by_side, spread


class Chart(NamedTuple):
    title: str
    metric: Metric
    value: float | None
    show: Callable[[float | None], str]
    scale: float | None  # None fits the peak
    style: str


def charts(series: Series, items: Sequence[Chart], end: float, span: float, width: int, room: int) -> list[Line]:
    columns = 2 if width >= 76 else 1
    each = max((width - 2 - 3 * (columns - 1)) // columns, 1)
    height = min(max((room - 1) // math.ceil(len(items) / columns) - 1, 1), 10)
    blocks = []
    for chart in items:
        total = series.total(chart.metric)
        figures = f"mean {chart.show(total.mean)}  peak {chart.show(total.peak)}" if total.peak is not None else ""
        scale = max(chart.scale or 0, (total.peak or 0) * (1 if chart.scale else 1.25), 1)
        title = spread([(f"{chart.title} ", DIM), (chart.show(chart.value), BOLD)], [(figures, DIM)], each)
        blocks.append([title, *graph(series.columns(chart.metric, end, span, each), scale, height, chart.style)])
    lines = [
        line
        for first in range(0, len(blocks), columns)
        for line in side_by_side(blocks[first : first + columns], each, 3)
    ]
    axis = spread([(f"{units.duration(span)} ago", DIM)], [(units.time_of_day(end), DIM)], each)
    return [[(" ", PLAIN), *line] for line in [*lines, side_by_side([[axis]] * columns, each, 3)[0]]]


def facts(
    pairs: Sequence[tuple[str, str]], width: int, columns: int = 1, style: str = DIM, least: int = 0
) -> list[Line]:
    label_width = max([least, *(len(label) for label, _ in pairs)]) + 1
    each, per_column = width // columns, math.ceil(len(pairs) / columns)
    blocks = [
        [
            line
            for label, text in pairs[first : first + per_column]
            for line in paragraph(text, each, [(f" {label:<{label_width}}", style)])
        ]
        for first in range(0, len(pairs), per_column or 1)
    ]
    return side_by_side(blocks, each)
