"""Findings, as one line or in full."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import listed
from gputui.model.finding import Finding
from gputui.render.line import BOLD, DIM, PLAIN, Line, paragraph
from gputui.render.scene import MARKS


def when(finding: Finding, now: float) -> str:
    start = units.time_of_day(finding.since, now)
    if finding.until is None or finding.until > now:
        return f"since {start} ({units.age(now - finding.since)})"
    return f"{start} to {units.time_of_day(finding.until, now)} ({units.duration(finding.until - finding.since)})"


def headline(finding: Finding, with_host: bool) -> Line:
    mark, style = MARKS[finding.severity]
    return [(f" {mark} {finding.kind}", style), (f" on {finding.host}" if with_host else "", BOLD)]


def in_full(finding: Finding, now: float, width: int, with_host: bool) -> list[Line]:
    pids = f"  PID {listed(finding.pids, 4)}" if finding.pids else ""
    return [
        [*headline(finding, with_host), (f"  {finding.severity}  {when(finding, now)}{pids}", DIM)],
        *paragraph(finding.message, width, [("   ", PLAIN)]),
        *paragraph(finding.advice, width, [("   › ", DIM)]),
    ]
