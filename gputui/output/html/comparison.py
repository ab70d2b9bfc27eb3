"""The page of a comparison: the verdict, then the runs side by side."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from gputui.base import units
from gputui.base.text import shorten_middle
from gputui.output.html.markup import Heading, command_cells, document, table, tag
from gputui.output.html.page import footer
from gputui.report.comparison import FIGURES, LEGEND, Cell, Comparison, rows_of
from gputui.report.variation import Measure

_RUN_HEADINGS = (
    Heading("Run", "word"),
    Heading("Job", "word"),
    Heading("Start", "word"),
    Heading("Command", "long"),
)
_LONGEST_CELL = 300


def comparison_html(title: str, comparison: Comparison) -> bytes:
    card = tag("section.card", *(tag("p.headline", each) for each in comparison.verdicts))
    card.extend([tag("p.caution", each) for each in comparison.cautions])
    runs = comparison.runs
    commands = command_cells([run.command for run in runs])
    rows = []
    for run, command in zip(runs, commands):
        rows.append([run.label, run.job, units.date_and_time(run.start)[:16], command])
    contents = [
        tag("header", tag("h1", title)),
        card,
        _side_by_side(comparison),
        tag("p.faint", LEGEND),
        tag("section", tag("h2", "The runs"), table(_RUN_HEADINGS, rows)),
        footer(runs[0].start),
    ]
    return document(title, contents)


def _side_by_side(comparison: Comparison) -> Element:
    runs = comparison.runs
    head = tag(
        "tr", tag("th"), *(tag("th.word", tag("b", run.label), f" {run.job}") for run in runs)
    )
    keys = {figure.title: figure.key for figure in FIGURES}
    body = tag("tbody")
    for title, cells in rows_of(comparison):
        shown = [_cell(cell, run.label) for cell, run in zip(cells, runs)]
        if title in keys:
            measures = [run.figures[keys[title]] for run in runs]
            top = max((each.value or 0) + (each.variation or 0) for each in measures)
            for cell, measure in zip(shown, measures):
                cell.extend(_bar(measure, top))
        body.append(tag("tr", tag("th", shorten_middle(title, _LONGEST_CELL), scope="row"), *shown))
    return tag(
        "div.table.compared", tag("table", tag("thead", head), body), style=f"--runs: {len(runs)}"
    )


def _cell(cell: Cell, label: str) -> Element:
    element = tag("td", shorten_middle(cell.text, _LONGEST_CELL), data_title=label)
    if cell.variation:
        element.append(tag("span.faint", f" {cell.variation}"))
    if cell.ratio:
        element.append(tag("b.ratio" if cell.differs else "span.ratio.faint", f" {cell.ratio}"))
    return element


def _bar(measure: Measure, top: float) -> list[Element]:
    """From zero, with a whisker for the variation."""
    if measure.value is None or not top:
        return []
    bar = tag("div.bar", tag("i", style=f"width: {measure.value / top:.1%}"), aria_hidden="true")
    if measure.variation:
        low, high = max(measure.value - measure.variation, 0), measure.value + measure.variation
        bar.append(tag("u", style=f"left: {low / top:.1%}; width: {(high - low) / top:.1%}"))
    return [bar]
