"""Findings, in brief or in full."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import listed, shorten, wrap
from gputui.model.finding import Finding
from gputui.render.line import (
    ACCENT,
    BOLD,
    CRITICAL,
    DIM,
    PLAIN,
    SPACE,
    WARNING,
    Line,
    Span,
    line_width,
    paragraph,
)

MARKS: dict[str, Span] = {
    "note": ("·", ACCENT),
    "warning": ("!", WARNING),
    "critical": ("X", CRITICAL),
}
_LINE_OF_CODE = re.compile(r"([^\s()]+\.py:\d+)")
_INDENT: Span = ("   ", PLAIN)


def mark_of(findings: Sequence[Finding]) -> Span:
    """Findings come most serious first."""
    if not findings:
        return SPACE
    return MARKS[findings[0].severity]


def when(finding: Finding, now: float) -> str:
    start = units.time_of_day(finding.since, now)
    if finding.periods:
        return _on_and_off(finding, now)
    if finding.until is None or finding.until > now:
        return f"since {start} ({units.age(now - finding.since)})"
    end = units.time_of_day(finding.until, now)
    return f"{start} to {end} ({units.duration(finding.until - finding.since)})"


def _on_and_off(finding: Finding, now: float) -> str:
    start = units.time_of_day(finding.since, now)
    if finding.until is None or finding.until > now:
        return f"on and off since {start}"
    return f"on and off from {start} to {units.time_of_day(finding.until, now)}"


def headline(finding: Finding, with_host: bool) -> Line:
    mark, style = MARKS[finding.severity]
    lead = mark if finding.is_trouble else "note:"
    line = [(f" {lead} {finding.kind}", style)]
    if with_host:
        hosts = [place.host for place in finding.places]
        line.append((f" on {listed(hosts, 3)}", BOLD))
    return line


def _with_lines_marked(text: str) -> Line:
    """A line of code is the answer, so it stands out from the evidence around it."""
    parts = _LINE_OF_CODE.split(text)
    return [(part, BOLD if place % 2 else PLAIN) for place, part in enumerate(parts)]


def in_brief(
    findings: Sequence[Finding], now: float, width: int, most_lines: int, with_host: bool
) -> list[Line]:
    """The first finding's evidence, and how many more there are."""
    finding = findings[0]
    lead = [*headline(finding, with_host), (f" {units.time_of_day(finding.since, now)} ", DIM)]
    more = ""
    if len(findings) > 1:
        more = f"  +{len(findings) - 1} more"
    lines: list[Line] = []
    rest = finding.message
    while rest and len(lines) < most_lines - 1:
        room = width - line_width(lead) - 1
        if line_width([(rest + more, PLAIN)]) <= room:
            break
        piece = wrap(rest, room)[0]
        if piece == rest:  # the count is not to stand alone on a line
            piece = wrap(rest, room - len(more))[0]
        lines.append([*lead, *_with_lines_marked(piece)])
        rest = rest[len(piece) :].lstrip()
        lead = [_INDENT]
    room = width - line_width(lead) - len(more) - 1
    return [*lines, [*lead, *_with_lines_marked(shorten(rest, room)), (more, DIM)]]


def in_full(finding: Finding, now: float, width: int, with_host: bool) -> list[Line]:
    about = f"  {when(finding, now)}"
    if finding.is_trouble:  # a note's headline says so
        about = f"  {finding.severity}{about}"
    if finding.pids:
        about += f"  PID {listed(finding.pids, 4)}"
    return [
        [*headline(finding, with_host), (about, DIM)],
        *paragraph(finding.message, width, [_INDENT]),
        *paragraph(finding.advice, width, [("   › ", DIM)]),
    ]
