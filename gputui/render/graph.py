"""Graphs on a fixed scale: the newest sample on the right, a flat line for 0, a blank for a gap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, Optional

from gputui.base import units
from gputui.model import metrics
from gputui.model.gpu import Gpu
from gputui.model.metrics import Metric
from gputui.render.line import ACCENT, DIM, MEMORY, POWER, SPINNING, WORK, Line, Span

Values = Sequence[Optional[float]]

# Work is drawn in fine dots and trouble in solid ink, so that the eye finds trouble first.
SPINNING_GLYPH = "▓"
_DOTS = " ⣀⣤⣶⣿"
_DOTS_IN_A_LINE = 4
_RISING = " ▁▂▃▄▅▆▇"  # for one line, where four heights of dots are too few
_NEXT_TO_NOTHING = 0.002  # of the scale; drawn as 0, like the few MiB that an empty card reports
_STYLES = {
    metrics.UTILIZATION: WORK,
    metrics.PROCESS_UTILIZATION: WORK,
    metrics.MEMORY: MEMORY,
    metrics.PROCESS_MEMORY: MEMORY,
    metrics.POWER: POWER,
    metrics.CPU: POWER,
}


def style_of(metric: Metric) -> str:
    return _STYLES.get(metric, ACCENT)


def scale_of(metric: Metric, gpu: Gpu | None, values: Values) -> float:
    """The value at the top of a graph."""
    peak = max(filter(None, values), default=0)
    if metric.show is units.percent:  # in whole hundreds, since for CPU that is one core
        return 100 * max(math.ceil(peak / 100), 1)
    return float(
        metric.top(gpu)
        or _round_above(peak if metric in metrics.OF_PROGRESS_GRAPHS else max(peak, 1))
    )


def _round_above(peak: float) -> float:
    """So that a scale which has to fit its values seldom changes."""
    return float(2 ** math.ceil(math.log2(peak or 1)))


def sparkline(values: Values, scale: float) -> str:
    """Stops short of a full block, so that the graphs of neighbouring rows do not run together."""
    glyphs = []
    for value in values:
        if value is None:
            glyphs.append(" ")
        else:
            glyphs.append(_RISING[min(1 + math.ceil(6 * (value / scale - _NEXT_TO_NOTHING)), 7)])
    return "".join(glyphs)


def sparkline_spans(values: Values, scale: float, style: str, spinning: Values = ()) -> Line:
    """A sparkline in which the columns that were mostly `spinning` do not look like work."""
    glyphs = sparkline(values, scale)
    style = f"{DIM};{style}"
    if not any(spinning):
        return [(glyphs, style)]
    marked = list(glyphs)
    for column, share in enumerate(spinning):
        if share and share >= 0.5:
            marked[column] = SPINNING_GLYPH
    return _coloured(marked, style)


def _coloured(glyphs: Sequence[str], style: str) -> Line:
    line = []
    for spins, run in groupby(glyphs, SPINNING_GLYPH.__eq__):
        line.append(("".join(run), SPINNING if spins else style))
    return line


def _level(value: float | None, scale: float, top: int) -> int:
    """In rows of dots. The lowest is kept for 0, so that a little work does not pass for none."""
    if value is None:
        return 0
    if value < scale * _NEXT_TO_NOTHING:
        return 1
    return min(max(round(top * value / scale), 2), top)


def graph(
    values: Values, scale: float, height: int, style: str, spinning: Values = ()
) -> list[Line]:
    """The share of each column's time that was `spinning` is drawn on top of its work."""
    if height == 1:
        return [sparkline_spans(values, scale, style, spinning)]
    top = _DOTS_IN_A_LINE * height
    level_of = {value: _level(value, scale, top) for value in set(values)}
    levels = list(map(level_of.__getitem__, values))
    has_spun = any(spinning)
    level_text = "".join(map(chr, levels))
    lines = []
    for floor in range(top - _DOTS_IN_A_LINE, -1, -_DOTS_IN_A_LINE):
        glyph_at_level = " " * floor + _DOTS + _DOTS[-1] * top
        text = level_text.translate(glyph_at_level)
        if has_spun:
            glyphs = list(text)
            _mark_spinning(glyphs, floor + _DOTS_IN_A_LINE // 2, levels, spinning, top)
            lines.append(_coloured(glyphs, style))
        else:
            lines.append([(text, style)])
    return lines


def _mark_spinning(
    glyphs: list[str], middle: int, levels: list[int], shares: Values, top: int
) -> None:
    """In the line whose middle is at the level `middle`."""
    for column, share in enumerate(shares):
        level = levels[column]
        if share and level - share * top < middle <= level:
            glyphs[column] = SPINNING_GLYPH


def bar(share: float, width: int) -> tuple[str, str]:
    """Progress: the part that is done, and the rest."""
    done = round(min(max(share, 0), 1) * width)
    return "━" * done, "─" * (width - done)


def gauge(value: float | None, scale: float | None, width: int, style: str) -> Line:
    """A bar for the present value. It is thin, so that it stands apart from those above and below."""
    if value is None or not scale:
        return [(" " * width, DIM)]
    whole, half = divmod(round(min(value / scale, 1) * width * 2), 2)
    filled = "━" * whole + "╸" * half
    return [(filled, style), ("─" * (width - len(filled)), DIM)]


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
        axis = _axis(self.metric, self.scale, height)
        return [[label, *line] for label, line in zip(axis, self.lines(height))]


@lru_cache(maxsize=64)
def _axis(metric: Metric, scale: float, height: int) -> list[Span]:
    labels = [""] * height
    labels[-1] = "0"
    labels[0] = _top_label(metric, scale)
    return [(f"{label:>{AXIS_WIDTH - 1}}┤", DIM) for label in labels]


def _top_label(metric: Metric, scale: float) -> str:
    """In fewer digits, where the usual form is too wide."""
    label = metric.show(scale).removesuffix("/s")
    if len(label) < AXIS_WIDTH:
        return label
    if label.endswith("G"):
        return units.number(scale / units.GIB, "G")
    if label[-1] in "%W" and scale < 99_500:
        return f"{scale / 1000:.2g}k"
    label = f"{scale:g}".removeprefix("0")  # a rate or a loss
    return label if len(label) < AXIS_WIDTH else ""
