"""The sections of a page that hold graphs: a card for each GPU, and for each host's CPU and RAM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.history.gpu import GpuHistory
from gputui.history.steps import StepHistory
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.metrics import Metric
from gputui.output.html.graph import Axis, Curve, graph, ruler, strip
from gputui.output.html.markup import folded, tag
from gputui.output.html.oddity import Oddity, oddities
from gputui.report.figures import GpuSummary, Report
from gputui.report.recorded import HostUse

_MOST_OPEN_GPUS = 8
_MOST_OPEN_HOSTS = 2
_MOST_TALL_ROWS = 16
_MOST_WIDE_GPUS = 2  # whose graphs each take the page's width
_MOST_GRAPHS = 6  # of one GPU
_SHADES = {
    "note": "while a note applied",
    "warning": "while a warning applied",
    "critical": "during a critical fault",
}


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


def gpu_section(report: Report, histories: list[GpuHistory], axis: Axis) -> Element:
    views = _views(report, histories)
    section = tag("section", tag("h2", "GPUs"), _legend(views))
    open_count = len(views)
    if len(views) > _MOST_OPEN_GPUS:
        views.sort(key=_oddest_first)
        odd_count = sum(view.oddity is not None for view in views)
        open_count = min(odd_count + 1, _MOST_OPEN_GPUS)  # with one of the others, to compare with
    if len(views) > _MOST_WIDE_GPUS:
        section.set("class", "many")
        section.append(_overview(views, axis))
    section.extend(folded([_gpu_card(view, axis) for view in views], open_count, "more GPU"))
    return section


def progress_sections(report: Report, steps: list[StepHistory], axis: Axis) -> list[Element]:
    """Only on the page of one job."""
    if not steps or len(report.per_job) > 1:
        return []
    curves = [Curve(steps[0].series, metric, 0) for metric in metrics.OF_PROGRESS_GRAPHS]
    figures = _figures(curves, axis)
    if not figures:
        return []
    return [
        tag("section", tag("h2", "Progress"), tag("article.card", tag("div.figures", *figures)))
    ]


def host_sections(hosts: dict[str, HostUse], axis: Axis) -> list[Element]:
    cards = []
    for host in sorted(hosts):
        card = _host_card(host, hosts[host], axis)
        if card is not None:
            cards.append(card)
    if not cards:
        return []
    note = tag("p.faint", "Of the processes on the GPUs, with their workers where those are known.")
    shown = folded(cards, _MOST_OPEN_HOSTS, "more host")
    return [tag("section", tag("h2", "CPU and RAM"), note, *shown)]


def _views(report: Report, histories: list[GpuHistory]) -> list[GpuView]:
    odd = oddities(report.gpus, report.findings)
    several_hosts = len({use.host for use in report.gpus}) > 1
    views = []
    for position, use in enumerate(report.gpus):
        label = f"GPU {use.index}"
        if several_hosts:
            label = f"{use.host} {label}"
        findings = []
        for finding in report.findings:
            if finding.concerns_gpu(use.host, use.index):
                findings.append(finding)
        view = GpuView(
            label, f"gpu-{position}", use, histories[position], findings, odd.get(position)
        )
        views += [view, *_views_of_slices(view)]
    return views


def _views_of_slices(whole: GpuView) -> list[GpuView]:
    views = []
    for part in whole.use.slices:
        label, anchor = f"{whole.label}:{part.instance}", f"{whole.anchor}-{part.instance}"
        findings = [finding for finding in whole.findings if part.label in finding.slices]
        views.append(GpuView(label, anchor, part, whole.history.slices[part.key], findings, None))
    return views


def _oddest_first(view: GpuView) -> float:
    if view.oddity is None:
        return 0
    return -view.oddity.weight


def _legend(views: list[GpuView]) -> Element:
    keys = {"mean": "mean", "range": "lowest to highest"}
    for view in views:
        if view.history.spinning:
            keys["waiting"] = "busy, but only waiting"
    for view in views:
        for finding in view.findings:
            keys[finding.severity] = _SHADES[finding.severity]
    legend = tag("ul.legend.faint")
    for kind, meaning in keys.items():
        legend.append(tag("li", tag(f"i.key.{kind}"), meaning))
    return legend


def _overview(views: list[GpuView], axis: Axis) -> Element:
    rows = tag("div.overview")
    if len(views) > _MOST_TALL_ROWS:
        rows = tag("div.overview.tight")
    for view in views:
        if view.use.slices:
            continue  # only they have a utilization
        mean = units.percent(view.use.utilization_mean_percent)
        href = f"#{view.anchor}"
        link = tag("a", view.label, href=href, title=view.label)
        if view.oddity:
            link = tag("a.marked", f"▸ {view.label}", href=href, title=view.oddity.reason)
        curve = view.curve(metrics.UTILIZATION)._replace(findings=())
        picture = strip(curve, axis, f"{view.label}: mean {mean}")
        rows.extend([link, picture, tag("span", mean)])
    rows.extend([tag("span"), ruler(axis)])
    heading = tag("h3", "Utilization ", tag("span.faint", "side by side, with means"))
    return tag("article.card", heading, rows)


def _gpu_card(view: GpuView, axis: Axis) -> Element:
    use = view.use
    heading = tag("h3", view.label, " ", tag("span.faint", use.name or ""))
    if view.oddity:
        heading.append(tag("span.odd", view.oddity.reason))
    figures = _figures(list(map(view.curve, view.history.drawn_metrics(_MOST_GRAPHS))), axis)
    card = tag("article.card", heading, tag("div.figures", *figures), id=view.anchor)
    if not figures:
        card.append(tag("p.faint", "It gave no readings."))
    if use.shared_seconds:
        shared = units.duration(use.shared_seconds)
        note = f"It was shared with other processes for {shared}; these figures include them."
        card.append(tag("p.faint", note))
    return card


def _host_card(host: str, use: HostUse, axis: Axis) -> Element | None:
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
        picture = graph(
            curve._replace(top=top), axis, _scale_label(metric, top), f"{title}: {summary}"
        )
        caption = tag("figcaption", tag("b", title), " ", tag("span.faint", summary))
        figures.append(tag("figure", caption, picture))
    return figures


def _scale_label(metric: Metric, top: float) -> str:
    """The margin has no room for a rate's unit."""
    return f"{top:g}" if metric is metrics.STEP_RATE else metric.show(top)


def _round_up(peak: float, binary: bool) -> float:
    """A round number a little above the peak, so that the graph does not look full."""
    unit = 1
    if binary:
        unit = units.MIB
    if binary and peak > units.GIB / 2:
        unit = units.GIB
    roomy = 1.1 * peak / unit or 1
    magnitude = 10.0 ** math.floor(math.log10(roomy))
    return math.ceil(roomy / magnitude) * magnitude * unit
