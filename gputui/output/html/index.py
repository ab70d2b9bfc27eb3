"""The list of jobs as a page, linked to a page for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.model.finding import Finding
from gputui.output.html.markup import Content, Heading, command_cells, document, table, tag
from gputui.output.html.page import footer
from gputui.recording.summary import Entry

_HEADINGS = (
    Heading("Job", "word"),
    Heading("User", "word"),
    Heading("Start", "word"),
    Heading("Time"),
    Heading("GPUs"),
    Heading("Mean GPU"),
    Heading("Peak memory"),
    Heading("Ended", "word"),
    Heading("Findings", "badges"),
    Heading("Command", "long"),
)


class Listed(NamedTuple):
    entry: Entry
    file_name: str
    findings: Sequence[Finding]


def index_html(title: str, jobs: Sequence[Listed]) -> bytes:
    start = min(job.entry.start for job in jobs)
    end = max(job.entry.end for job in jobs)
    period = f"{units.date_and_time(start)} to {units.time_of_day(end, start)}"
    facts = tag("p.faint", f"{counted(len(jobs), 'recording')} · {period}")
    header = tag("header", tag("h1", title), facts)
    rows = list(map(_row, jobs, command_cells([job.entry.command for job in jobs])))
    return document(title, [header, table(_HEADINGS, rows), footer(start)])


def _row(job: Listed, command: Content | None) -> list[Content | None]:
    entry = job.entry
    return [
        tag("a", entry.name, href=job.file_name),
        shorten(", ".join(sorted(entry.users)), 24) or None,
        units.date_and_time(entry.start)[:16],
        units.age(entry.end - entry.start),
        str(entry.gpu_count),
        units.percent(entry.utilization_mean),
        units.size(entry.memory_peak_bytes),
        entry.ending.brief if entry.ending else None,
        badges(job.findings),
        command,
    ]


def badges(findings: Sequence[Finding]) -> Content:
    severities: dict[str, str] = {}
    for finding in sorted(findings, key=lambda finding: -finding.rank):
        severities.setdefault(finding.kind, finding.severity)
    if not severities:
        return "none"
    row = tag("span")
    for kind, severity in severities.items():
        row.append(tag(f"span.badge.{severity}", kind, title=severity))
    return row
