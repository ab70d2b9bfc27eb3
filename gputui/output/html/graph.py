"""Graphs as inline SVG.

The curve stretches to any width, and the labels around it keep their size.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gputui.history.series import Series, Stretch
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.metrics import Metric
from gputui.output.html.markup import tag

_WIDTH = 1000  # of a graph, in its own units
_MOST_TICKS = 7
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(_MINUTE, 2 * _MINUTE, 5 * _MINUTE, 10 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE),
    *(_HOUR, 2 * _HOUR, 3 * _HOUR, 4 * _HOUR, 6 * _HOUR, 12 * _HOUR),
)
_HEIGHT = 100
_NARROWEST = 2  # so that a lone sample, or a finding of a moment, can be seen
_MEAN, _LOW, _HIGH = attrgetter("mean"), attrgetter("low"), attrgetter("high")


# The class that gives a curve its colour. Others take that of utilization, in a smaller graph.
_KINDS = {
    metrics.UTILIZATION: "utilization",
    metrics.MEMORY: "memory",
    metrics.JOBS_MEMORY: "memory",
    metrics.POWER: "power",
    metrics.CORES: "cpu",
}


class Tick(NamedTuple):
    percent: float
    label: str


class Axis:
    """The time axis that all the graphs of a page share, in local time."""

    def __init__(self, start: float, end: float, points: int) -> None:
        self.start = start
        self.seconds = max(end - start, 1)
        self.end = start + self.seconds
        self.step = self.seconds / points  # the time that one point of a graph stands for
        self.ticks = self._ticks()

    def x(self, moment: float) -> int:
        share = (moment - self.start) / self.seconds
        return round(min(max(share, 0), 1) * _WIDTH)

    def _ticks(self) -> list[Tick]:
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
        first = datetime.fromtimestamp(self.start)
        midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
        # Counted on the clock's face, so that ticks stay on round times when summer time begins.
        local = midnight + timedelta(seconds=(first - midnight).total_seconds() // step * step)
        ticks: list[Tick] = []
        while (moment := local.timestamp()) <= self.end:
            exists = datetime.fromtimestamp(moment) == local
            if moment >= self.start and exists:
                percent = round(100 * (moment - self.start) / self.seconds, 1)
                ticks.append(Tick(percent, _label(local, step)))
            local += timedelta(seconds=step)
        return ticks


def _label(local: datetime, step: int) -> str:
    if step < _MINUTE:
        return f"{local:%H:%M:%S}"
    if local.hour or local.minute:
        return f"{local:%H:%M}"
    return f"{local:%b} {local.day}"


def zone_at(moment: float) -> str:
    local = datetime.fromtimestamp(moment).astimezone()
    offset = local.isoformat()[-6:]
    if offset == "+00:00":
        return "UTC"
    return f"{local:%Z} (UTC{offset})"


class Curve(NamedTuple):
    series: Series
    metric: Metric
    top: float
    findings: Sequence[Finding] = ()
    spinning: Series | None = None  # the share of the time that was only waiting

    @property
    def kind(self) -> str:
        return _KINDS.get(self.metric, "working")


class Corner(NamedTuple):
    x: int
    y: int


def graph(curve: Curve, axis: Axis, top_label: str, description: str) -> Element:
    """With a scale and times."""
    frame = tag(f"svg.graph.{curve.kind}", role="img", aria_label=description)
    for y in ("0", "50%", "100%"):
        frame.append(tag("line.grid", x2="100%", y1=y, y2=y))
    for tick in axis.ticks:
        frame.append(tag("line.grid", x1=f"{tick.percent}%", x2=f"{tick.percent}%", y2="100%"))
    frame.append(_shapes(curve, axis, with_range=True))
    if curve.kind == "utilization":
        frame.extend(_flag(finding, axis) for finding in curve.findings)
    frame.append(tag("text.scale", top_label, x=-6, y=4))
    frame.append(tag("text.scale", "0", x=-6, y="100%", dy=3))
    frame.append(_times(axis, y="100%"))
    return frame


def strip(curve: Curve, axis: Axis, description: str) -> Element:
    """Only the mean, for a row among many."""
    shapes = _shapes(curve, axis, with_range=False)
    return tag(f"svg.strip.{curve.kind}", shapes, role="img", aria_label=description)


def ruler(axis: Axis) -> Element:
    return tag("svg.ruler", _times(axis, y="0"), aria_hidden="true")


def finding_strip(finding: Finding, axis: Axis) -> Element:
    shapes = _canvas(_shade(finding, axis))
    return tag("svg.strip.held", shapes, role="img", aria_label=f"when {finding.kind} held")


def _flag(finding: Finding, axis: Axis) -> Element:
    """A bar above the graph, so that a finding's shade is not taken for a reading."""
    flag = _canvas(_shade(finding, axis))
    flag.attrib.update({"class": "flag", "y": "-5", "height": "3"})
    return flag


def _times(axis: Axis, y: str) -> Element:
    times = tag("g.times")
    for tick in axis.ticks:
        label = tag("text", tick.label, x=f"{tick.percent}%", y=y, dy=14)
        if tick.percent < 3:
            label.set("class", "first")
        if tick.percent > 95:
            label.set("class", "last")
        times.append(label)
    return times


def _canvas(*shapes: Element) -> Element:
    return tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", preserveAspectRatio="none")


def _shapes(curve: Curve, axis: Axis, with_range: bool) -> Element:
    canvas = _canvas()
    for finding in curve.findings:
        canvas.append(_shade(finding, axis))
    runs = list(_runs(curve.series, curve.metric, axis))

    def outlines(
        stretches: Iterable[list[Stretch]],
        value: Callable[[Stretch], float],
        top: float = curve.top,
    ) -> list[list[Corner]]:
        return [_corners(run, value, axis, top) for run in stretches]

    means = outlines(runs, _MEAN)
    if with_range:
        bands = map(_band, outlines(runs, _HIGH), outlines(runs, _LOW))
        canvas.append(tag("path.range", d="".join(bands)))
    canvas.append(tag("path.area", d="".join(map(_area, means))))
    if with_range:
        canvas.append(tag("path.mean", d="".join(map(_levels, means))))
    if curve.spinning:
        waits = outlines(_runs(curve.spinning, metrics.SPINNING, axis), _MEAN, top=1)
        canvas.append(tag("path.spinning", d="".join(map(_area, waits))))
    return canvas


def _runs(series: Series, metric: Metric, axis: Axis) -> Iterator[list[Stretch]]:
    """The curve, broken at each gap that is wide enough to see."""
    run: list[Stretch] = []
    for stretch in series.stretches(metric, axis.step):
        if run and stretch.start - run[-1].end > axis.step / 2:
            yield run
            run = []
        run.append(stretch)
    if run:
        yield run


def _corners(
    run: list[Stretch], value: Callable[[Stretch], float], axis: Axis, top: float
) -> list[Corner]:
    """Level steps, since a sample stands for the time before it."""
    left = min(axis.x(run[0].start), _WIDTH - _NARROWEST)
    x = left
    corners: list[Corner] = []
    for stretch in run:
        y = round(_HEIGHT * (1 - min(value(stretch) / top, 1)))
        if corners and corners[-1].y == y:
            corners.pop()
        else:
            corners.append(Corner(x, y))
        x = max(axis.x(stretch.end), x)
        corners.append(Corner(x, y))
    corners[-1] = Corner(max(x, left + _NARROWEST), corners[-1].y)
    return corners


def _line(corners: Sequence[Corner]) -> str:
    moves = [f"M{corners[0].x} {corners[0].y}"]
    for here, there in zip(corners, corners[1:]):
        if there.x != here.x:
            moves.append(f"h{there.x - here.x}")
        if there.y != here.y:
            moves.append(f"v{there.y - here.y}")
    return "".join(moves)


def _levels(corners: Sequence[Corner]) -> str:
    """Without the upright lines, whose ink would make a job of short bursts look busy."""
    return _line(corners).replace("v", "m0 ")


def _area(corners: Sequence[Corner]) -> str:
    return f"{_line(corners)}V{_HEIGHT}H{corners[0].x}z"


def _band(highs: list[Corner], lows: list[Corner]) -> str:
    return _line(highs + lows[::-1]) + "z"


def _shade(finding: Finding, axis: Axis) -> Element:
    boxes, covered = [], -1
    for period in finding.held:
        left = min(axis.x(period.since), _WIDTH - _NARROWEST)
        right = max(axis.x(period.until or axis.end), left + _NARROWEST)
        if right > covered:
            boxes.append(f"M{max(left, covered)} 0H{right}V{_HEIGHT}H{max(left, covered)}z")
            covered = right
    tooltip = tag("title", f"{finding.kind}: {finding.message}")
    return tag(f"path.shade.{finding.severity}", tooltip, d="".join(boxes))
