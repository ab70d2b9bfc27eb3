"""What a page opens with: how the time was spent, how the job ended, the findings, and the advice."""

from __future__ import annotations

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.base.text import counted
from gputui.model.finding import Finding
from gputui.output.html.axis import Axis
from gputui.output.html.graph import finding_strip, ruler
from gputui.output.html.markup import Content, tag
from gputui.render.findings import when
from gputui.report.reporter import Report

_OPEN_FINDINGS = 6
_MOST_FINDINGS = 100


def sections(report: Report, axis: Axis) -> list[Element]:
    return [_summary(report), _findings(report, axis), *_advice(report)]


def _summary(report: Report) -> Element:
    return tag("section.card.verdict", _key_figures(report))


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _key_figures(report: Report) -> Element:
    gpus = report.gpus
    figures = {"observed": units.duration(max(use.observed_seconds for use in gpus))}
    seconds = integral = 0.0
    for use in gpus:
        if use.utilization_mean_percent is not None:
            seconds += use.observed_seconds
            integral += use.observed_seconds * use.utilization_mean_percent
    if seconds:
        figures["mean utilization"] = units.percent(integral / seconds)
    fullest = max(gpus, key=lambda use: use.memory_peak_bytes or 0)
    if fullest.memory_peak_bytes is not None:
        figures["peak GPU memory"] = units.size_of_total(fullest.memory_peak_bytes, fullest.memory_total_bytes)
    if energies := _known(use.energy_joules for use in gpus):
        figures["GPU energy"] = units.energy(sum(energies))
    tiles = tag("dl.tiles")
    for name, value in figures.items():
        tiles.append(tag("div", tag("dt.faint", name), tag("dd", value)))
    return tiles


def _findings(report: Report, axis: Axis) -> Element:
    section = tag("section", tag("h2", "Findings"))
    if not report.findings:
        section.append(tag("p", "No findings."))
        return section
    gravest_first = sorted(report.findings, key=lambda finding: (-finding.rank, finding.since))
    cards = [_finding(finding, report, axis) for finding in gravest_first[:_MOST_FINDINGS]]
    section.extend(cards[:_OPEN_FINDINGS])
    if rest := cards[_OPEN_FINDINGS:]:
        section.append(tag("details", tag("summary", counted(len(rest), "more finding")), *rest))
    if left_out := len(gravest_first) - len(cards):
        section.append(tag("p.faint", f"{left_out:,} milder or later ones are left out; --json lists them."))
    return section


def _finding(finding: Finding, report: Report, axis: Axis) -> Element:
    heading = tag("h3", tag("span.badge", finding.severity), " ", finding.kind, " ")
    heading.append(tag("span.faint", when(finding, report.end)))
    return tag(
        f"article.card.finding.{finding.severity}",
        heading,
        tag("p", *_with_code(finding.message)),
        tag("p.faint", *_with_code(finding.advice)),
        finding_strip(finding, axis),
        ruler(axis),
    )


def _with_code(sentence: str) -> list[Content]:
    pieces: list[Content] = list(re.split(r"`([^`]+)`", sentence))
    pieces[1::2] = [tag("code", piece) for piece in pieces[1::2]]
    return pieces


def _advice(report: Report) -> list[Element]:
    if not report.advice:
        return []
    card = tag("div.card")
    for sentence in report.advice:
        card.append(tag("p", *_with_code(sentence)))
    return [tag("section", tag("h2", "Next time"), card)]
