"""The findings of a page, and what to ask for next time."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from gputui.base.text import listed
from gputui.model.finding import Finding
from gputui.output.html.axis import Axis
from gputui.output.html.graph import finding_strip, ruler
from gputui.output.html.markup import Content, folded, tag
from gputui.render.findings import when
from gputui.report.figures import Report

_OPEN_FINDINGS = 6
_MOST_FINDINGS = 100


def findings_section(report: Report, axis: Axis) -> Element:
    section = tag("section", tag("h2", "Findings"))
    gravest_first = sorted(report.findings, key=lambda finding: (-finding.rank, finding.since))
    cards = [_card(finding, report, axis) for finding in gravest_first[:_MOST_FINDINGS]]
    section.extend(folded(cards, _OPEN_FINDINGS, "more finding"))
    if left_out := len(gravest_first) - len(cards):
        note = f"{left_out:,} milder or later ones are left out; --json lists them."
        section.append(tag("p.faint", note))
    if not report.findings and not report.not_judged:
        section.append(tag("p", "No findings."))
    for sentence in report.not_judged:
        section.append(tag("p.faint", sentence))
    return section


def _card(finding: Finding, report: Report, axis: Axis) -> Element:
    circumstances = when(finding, report.end)
    if len({use.host for use in report.gpus}) > 1:
        circumstances = f"on {listed([place.host for place in finding.places], 3)}, {circumstances}"
    badge = tag("span.badge", finding.severity)
    return tag(
        f"article.card.finding.{finding.severity}",
        tag("h3", badge, f" {finding.kind} ", tag("span.faint", circumstances)),
        tag("p", *_with_code(finding.message)),
        tag("p.faint", *_with_code(finding.advice)),
        finding_strip(finding, axis),
        ruler(axis),
    )


def _with_code(sentence: str) -> list[Content]:
    pieces: list[Content] = list(re.split(r"`([^`]+)`", sentence))
    pieces[1::2] = [tag("code", piece) for piece in pieces[1::2]]
    return pieces


def advice_sections(report: Report) -> list[Element]:
    if not report.advice:
        return []
    card = tag("div.card")
    for sentence in report.advice:
        if report.request and sentence.endswith(report.request):
            lead = sentence.removesuffix(report.request)
            card.append(tag("p", lead, tag("code.request", report.request)))
        else:
            card.append(tag("p", *_with_code(sentence)))
    return [tag("section", tag("h2", "Next time"), card)]
