"""The graphs of one GPU, or of one host's CPU and RAM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.history.gpu import GpuHistory
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.metrics import Metric
from gputui.output.html.axis import Axis
from gputui.output.html.graph import Curve, graph
from gputui.output.html.markup import tag
from gputui.output.html.oddity import Oddity
from gputui.report.figures import GpuSummary
from gputui.report.recorded import HostUse


class GpuView(NamedTuple):
    label: str
    anchor: str
    use: GpuSummary
    history: GpuHistory
    findings: Sequence[Finding]
    oddity: Oddity | None

    def curve(self, metric: Metric) -> Curve:
        top = metric.top(self.history.gpu) or 0
        spinning = self.history.spinning if metric is metrics.UTILIZATION else None
        return Curve(self.history.series, metric, top, self.findings, spinning)


def gpu_card(view: GpuView, axis: Axis) -> Element:
    use = view.use
    heading = tag("h3", view.label, " ", tag("span.faint", use.name or ""))
    if view.oddity:
        heading.append(tag("span.odd", view.oddity.reason))
    figures = _figures(list(map(view.curve, metrics.KEPT_OF_GPUS)), axis)
    card = tag("article.card", heading, tag("div.figures", *figures), id=view.anchor)
    if not figures:
        card.append(tag("p.faint", "It gave no readings."))
    if use.shared_seconds:
        shared = units.duration(use.shared_seconds)
        note = f"It was shared with other processes for {shared}; these figures include them."
        card.append(tag("p.faint", note))
    return card


def host_card(host: str, use: HostUse, axis: Axis) -> Element | None:
    job = use.only_job
    cores = Curve(use.series, metrics.CORES, (job.cores if job else None) or 0)
    memory = Curve(use.series, metrics.JOBS_MEMORY, (job.memory_limit_bytes if job else None) or 0)
    figures = _figures([cores, memory], axis)
    if not figures:
        return None
    return tag("article.card", tag("h3", host), tag("div.figures", *figures))


def _figures(curves: Sequence[Curve], axis: Axis) -> list[Element]:
    """None for a metric that was never known. A curve's top is its limit, or 0 if that is unknown."""
    figures = []
    for curve in curves:
        metric = curve.metric
        whole = curve.series.total(metric)
        if whole.peak is None:
            continue
        summary = f"peak {metric.show(whole.peak)}"
        if not metric.is_peak:
            summary = f"mean {metric.show(whole.mean)}, {summary}"
        if curve.top and metric.show is not units.percent:
            summary += f" of {metric.show(curve.top)}"
        top = max(curve.top, whole.peak)
        if not curve.top:
            top = _round_up(whole.peak, binary=metric.show is units.size)
        title = metric.full_title
        picture = graph(curve._replace(top=top), axis, metric.show(top), f"{title}: {summary}")
        caption = tag("figcaption", tag("b", title), " ", tag("span.faint", summary))
        figures.append(tag("figure", caption, picture))
    return figures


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
