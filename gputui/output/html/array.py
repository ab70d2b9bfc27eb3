"""The page of an array: its outcome, then a row for each element."""

from __future__ import annotations

from collections.abc import Mapping
from xml.etree import ElementTree

from gputui.base import units
from gputui.base.text import listed
from gputui.output.array import period_of
from gputui.output.html.index import badges
from gputui.output.html.markup import Content, Heading, command_cells, document, table, tag
from gputui.output.html.page import advice_sections, footer, with_code
from gputui.report.array import ArrayReport, Element

_HEADINGS = (
    Heading("Job", "word"),
    Heading("Ended", "word"),
    Heading("Time"),
    Heading("Mean GPU"),
    Heading("Peak GPU memory"),
    Heading("Peak RAM"),
    Heading("Progress"),
    Heading("Notes", "badges"),
    Heading("Command", "long"),
)


def array_html(title: str, array: ArrayReport, links: Mapping[str, str]) -> bytes:
    """`links` has the addresses of the elements' own pages."""
    commands = command_cells([element.command for element in array.elements])
    rows = [[*_row(each, links), command] for each, command in zip(array.elements, commands)]
    contents = [
        tag("header", tag("h1", title), tag("p.faint", period_of(array).strip())),
        _outcome_section(array),
        *_finding_sections(array),
        *advice_sections(array),
        tag("section", tag("h2", "Each job, the odd ones first"), table(_HEADINGS, rows)),
        footer(array.start),
    ]
    return document(title, contents)


def _outcome_section(array: ArrayReport) -> ElementTree.Element:
    bar = tag("div.spent", aria_hidden="true")
    for outcome in array.outcomes:
        colour = "working" if outcome.phrase == "finished" else "idle"
        colour = "critical" if outcome.failed else colour
        share = f"flex-grow: {len(outcome.jobs)}; min-width: 4px"
        bar.append(tag(f"i.{colour}", style=share, title=outcome.in_words()))
    if array.unrecorded_count:
        bar.append(tag("i.idle", style=f"flex-grow: {array.unrecorded_count}"))
    section = tag("section.card", tag("p.headline", f"{array.outcome_in_words()}."), bar)
    for outcome, first in array.failures():
        section.append(tag("p.ending.critical", f"{outcome.in_words()}: {listed(outcome.jobs)}"))
        if first.ending and first.ending.error:
            section.append(tag("p", f"{first.job}: ", tag("code", first.ending.error)))
        if first.ending and first.ending.log:
            section.append(tag("p.faint", "Log: ", tag("code", first.ending.log)))
    return section


def _finding_sections(array: ArrayReport) -> list[ElementTree.Element]:
    contents = [tag("p", "No findings.")] if array.is_clear else []
    for finding, jobs in array.findings_by_kind():
        where = tag("span.faint", f"in {listed(jobs, 5)}")
        card = tag(
            f"article.card.finding.{finding.severity}",
            tag("h3", tag("span.badge", finding.severity), f" {finding.kind} ", where),
            tag("p", f"{jobs[0]}: ", *with_code(finding.message)),
            tag("p.faint", *with_code(finding.advice)),
        )
        contents.append(card)
    contents += [tag("p.faint", f"Not judged in {sentence}") for sentence in array.not_judged]
    return [tag("section", tag("h2", "Findings"), *contents)] if contents else []


def _row(element: Element, links: Mapping[str, str]) -> list[Content | None]:
    job = element.job
    return [
        tag("a", job, href=links[job]) if job in links else job,
        tag("span.badge.critical", element.brief or "") if element.failed else element.brief,
        units.duration(element.seconds),
        units.percent(element.utilization_mean_percent),
        units.size(element.gpu_memory_peak_bytes),
        units.size(element.memory_peak_bytes),
        element.how_far,
        _notes(element),
    ]


def _notes(element: Element) -> Content | None:
    notes = [badges(element.findings)] if element.findings else []
    if element.odd and element.odd not in {finding.kind for finding in element.findings}:
        notes.append(tag("span.remark", element.odd))
    return tag("span", *notes) if notes else None
