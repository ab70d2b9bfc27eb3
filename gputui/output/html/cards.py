"""The graphs of one GPU, or of one host's CPU and RAM."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Optional
from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.model.finding import Finding
from gputui.output.html.axis import Axis
from gputui.output.html.curves import GpuCurves, HostCurves
from gputui.output.html.graph import Plot, graph
from gputui.output.html.markup import tag
from gputui.output.html.oddity import Oddity
from gputui.report.figures import GpuUse

Show = Callable[[Optional[float]], str]


class GpuView(NamedTuple):
    label: str
    anchor: str
    use: GpuUse
    curves: GpuCurves
    findings: Sequence[Finding]
    oddity: Oddity | None

    @property
    def utilization(self) -> Plot:
        curves = self.curves
        return Plot("utilization", curves.utilization, 100, self.findings, curves.spinning)


def gpu_card(view: GpuView, axis: Axis) -> Element:
    use, curves = view.use, view.curves
    heading = tag("h3", view.label, " ", tag("span.faint", use.name or ""))
    if view.oddity:
        heading.append(tag("span.odd", view.oddity.reason))
    memory = Plot("memory", curves.memory, use.memory_total_bytes or 0, view.findings)
    power = Plot("power", curves.power, curves.power_limit or 0, view.findings)
    figures = [
        *_figure("Utilization", view.utilization, axis, units.percent),
        *_figure("Memory", memory, axis, units.size),
        *_figure("Power", power, axis, units.watts),
    ]
    card = tag("article.card", heading, tag("div.figures", *figures), id=view.anchor)
    if not figures:
        card.append(tag("p.faint", "It gave no readings."))
    if use.shared_seconds:
        shared = units.duration(use.shared_seconds)
        note = f"It was shared with other processes for {shared}; these figures include them."
        card.append(tag("p.faint", note))
    return card


def host_card(host: str, curves: HostCurves, axis: Axis) -> Element | None:
    figures = [
        *_figure("CPU cores", Plot("cpu", curves.cores, curves.core_limit or 0), axis, _cores),
        *_figure("RAM", Plot("memory", curves.memory, curves.memory_limit or 0), axis, units.size),
    ]
    if not figures:
        return None
    return tag("article.card", tag("h3", host), tag("div.figures", *figures))


def _cores(cores: float | None) -> str:
    return f"{round(cores or 0, 1):g}"


def _figure(title: str, plot: Plot, axis: Axis, show: Show) -> list[Element]:
    """Nothing for a figure that was never known.

    A plot's top is its limit, or 0 if that is unknown.
    """
    whole = plot.curve.whole()
    if whole is None:
        return []
    summary = f"peak {show(whole.high)}"
    if plot.kind != "memory":
        summary = f"mean {show(whole.mean)}, {summary}"
    if plot.top and plot.kind != "utilization":
        summary += f" of {show(plot.top)}"
    top = max(plot.top, whole.high)
    if not plot.top:
        top = _round_up(whole.high, binary=plot.kind == "memory")
    picture = graph(plot._replace(top=top), axis, show(top), f"{title}: {summary}")
    caption = tag("figcaption", tag("b", title), " ", tag("span.faint", summary))
    return [tag("figure", caption, picture)]


def _round_up(peak: float, binary: bool) -> float:
    """A round number a little above the peak, so that the graph does not look full."""
    unit = 1
    if binary:
        unit = units.MIB
    if binary and peak > units.GIB / 2:
        unit = units.GIB
    roomy = max(1.1 * peak / unit, 1)
    magnitude = 10.0 ** math.floor(math.log10(roomy))
    return math.ceil(roomy / magnitude) * magnitude * unit
