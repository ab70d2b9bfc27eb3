"""The sections of a page that hold graphs."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.history.gpu import GpuHistory
from gputui.model import metrics
from gputui.output.html.axis import Axis
from gputui.output.html.cards import GpuView, gpu_card, host_card
from gputui.output.html.graph import ruler, strip
from gputui.output.html.markup import folded, tag
from gputui.output.html.oddity import oddities
from gputui.report.figures import Report
from gputui.report.recorded import HostUse

_MOST_OPEN_GPUS = 8
_MOST_OPEN_HOSTS = 2
_MOST_TALL_ROWS = 16
_MOST_WIDE_GPUS = 2  # whose graphs each take the page's width
_SHADES = {
    "note": "a note held",
    "warning": "a warning held",
    "critical": "a critical finding held",
}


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
    section.extend(folded([gpu_card(view, axis) for view in views], open_count, "more GPU"))
    return section


def host_sections(hosts: dict[str, HostUse], axis: Axis) -> list[Element]:
    cards = []
    for host in sorted(hosts):
        card = host_card(host, hosts[host], axis)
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
        views.append(view)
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
