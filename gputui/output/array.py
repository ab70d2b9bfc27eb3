"""The report of an array as text."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import listed
from gputui.output.report import advice_lines
from gputui.render.findings import headline
from gputui.render.line import BOLD, CRITICAL, DIM, PLAIN, WARNING, Line, paragraph, text_of
from gputui.render.text_table import text_table
from gputui.report.array import ArrayReport, Element

_ROWS_ON_A_SCREEN = 20
_MOST_NOTES = 8
_INDENT: Line = [("   ", PLAIN)]


def array_lines(array: ArrayReport, width: int) -> list[Line]:
    outcome = paragraph(f"{array.outcome_in_words()}.", width, style=BOLD)
    lines = [[(f" {array.title}", BOLD), (period_of(array), DIM)], *outcome, []]
    lines += _table(array, width)
    if len(array.elements) > _ROWS_ON_A_SCREEN:
        lines += [[], *outcome]  # by now the first has scrolled away
    for block in (_failure_lines, _odd_lines, _finding_lines, advice_lines):
        if block_lines := block(array, width):
            lines += [[], *block_lines]
    return [*lines, [(f" Use --job {array.elements[0].job} for the report of one.", DIM)]]


def period_of(array: ArrayReport) -> str:
    if not array.start or not array.end:
        return ""
    return f"  {units.date_and_time(array.start)} to {units.time_of_day(array.end, array.start)}"


def _table(array: ArrayReport, width: int) -> list[Line]:
    """A column in which nothing is known is left out."""
    titles = ["  JOB", "ENDED", ">TIME", ">GPU%", ">GPU MEM", ">RAM", ">DONE", "COMMAND"]
    rows = list(map(_row, array.elements))
    kept = [place for place, cells in enumerate(zip(*rows)) if set(cells) - {None, units.UNKNOWN}]
    if width < 100:  # the commands need the room
        kept = [place for place in kept if titles[place] not in (">RAM", ">DONE")]
    head = "|".join(titles[place] for place in kept)
    title, *lines = text_table(head, [[row[place] for place in kept] for row in rows], width)
    styled = [[(text_of(line), _mark(each)[1])] for line, each in zip(lines, array.elements)]
    return [title, *styled]


def _mark(element: Element) -> tuple[str, str]:
    if element.failed:
        return "X", CRITICAL
    return ("!", WARNING) if element.odd else (" ", PLAIN)


def _row(element: Element) -> list[str | None]:
    return [
        f"{_mark(element)[0]} {element.job}",
        element.brief,
        units.duration(element.seconds),
        units.number(element.utilization_mean_percent),
        units.size(element.gpu_memory_peak_bytes),
        units.size(element.memory_peak_bytes),
        element.how_far,
        element.command,
    ]


def _failure_lines(array: ArrayReport, width: int) -> list[Line]:
    lines = []
    for outcome, first in array.failures():
        lead = [(" X ", CRITICAL)]
        lines += paragraph(f"{outcome.in_words()}: {listed(outcome.jobs, 5)}", width, lead, BOLD)
        if first.ending and first.ending.error:
            lines += paragraph(f"{first.job}: {first.ending.error}", width, _INDENT)
        if first.ending and first.ending.log:
            lines.append([*_INDENT, (f"Log: {first.ending.log}", DIM)])
    return lines


def _odd_lines(array: ArrayReport, width: int) -> list[Line]:
    odd = []
    for element in array.elements:
        if element.odd and element.odd not in {finding.kind for finding in element.findings}:
            odd.append(element)
    lines = []
    for element in odd[:_MOST_NOTES]:
        lines += paragraph(f"{element.job}: {element.odd}", width, [(" ! ", WARNING)])
    if len(odd) > _MOST_NOTES:
        lines.append([*_INDENT, (f"and {len(odd) - _MOST_NOTES:,} more, which --json lists", DIM)])
    return lines


def _finding_lines(array: ArrayReport, width: int) -> list[Line]:
    if array.is_clear:
        return [[(" No findings.", PLAIN)]]
    lines = []
    for finding, jobs in array.findings_by_kind():
        lines.append([*headline(finding, with_host=False), (f" in {listed(jobs, 3)}", PLAIN)])
        lines += paragraph(f"{jobs[0]}: {finding.message}", width, _INDENT)
        lines += paragraph(finding.advice, width, [("   › ", DIM)])
    if array.not_judged:
        reasons = " ".join(array.not_judged[:_MOST_NOTES])
        lines += paragraph(reasons, width, [(" Not judged: ", BOLD)])
    return lines
