"""Each person's GPU time, as text, CSV and a page."""

from __future__ import annotations

from msgspec.structs import astuple

from gputui.base import units
from gputui.base.text import counted, listed, shorten
from gputui.output.html.markup import Heading, document, table, tag
from gputui.output.html.page import footer
from gputui.output.tables import csv_bytes
from gputui.render.line import BOLD, DIM, Line, paragraph
from gputui.render.text_table import text_table
from gputui.report.people import PeopleReport, PersonSummary

_TITLES = ("User", "GPU-hours", "Idle", "Waiting", "Not judged", "Energy")
_LONGEST_NAME = 24
_NEGLIGIBLE_SHARE = 0.005  # it would be shown as 0%


def as_lines(report: PeopleReport, width: int) -> list[Line]:
    titles, rows = _table(report)
    lines = [
        [(f" {_title(report)}", BOLD)],
        *paragraph(_circumstances(report), width, style=DIM),
        [],
        *text_table("|>".join(titles).upper(), rows, width),
        [],
    ]
    return lines + paragraph(" ".join(_notes(report)), width, style=DIM)


def as_html(report: PeopleReport, is_demo: bool) -> bytes:
    titles, rows = _table(report)
    headings = [Heading(titles[0], "word"), *map(Heading, titles[1:])]
    title = f"{_title(report)} (demo)" if is_demo else _title(report)
    header = tag("header", tag("h1", title), tag("p.faint", _circumstances(report)))
    notes = tag("p.faint", " ".join(_notes(report)))
    return document(title, [header, table(headings, rows), notes, footer(report.start)])


def as_csv(report: PeopleReport) -> bytes:
    return csv_bytes([PersonSummary.__struct_fields__, *map(astuple, report.users)])


def _title(report: PeopleReport) -> str:
    return f"GPU time by user on {listed(report.hosts, 4)}"


def _circumstances(report: PeopleReport) -> str:
    period = f"{units.date_and_time(report.start)} to {units.time_of_day(report.end, report.start)}"
    observed = f"{_hours(report.observed_seconds)} GPU-hours observed"
    return f"{period}, {observed} on {counted(report.gpu_count, 'GPU')}"


def _table(report: PeopleReport) -> tuple[list[str], list[list[str]]]:
    titles = list(_TITLES)
    rows = [_row(shorten(each.user or "(unknown)", _LONGEST_NAME), each) for each in report.users]
    if len(rows) > 1:
        rows.append(_row("(all)", report.total))
    if not _has_unjudged_time(report):
        place = titles.index("Not judged")
        for row in [titles, *rows]:
            del row[place]
    return titles, rows


def _row(name: str, person: PersonSummary) -> list[str]:
    energy = units.energy(person.energy_joules)
    if person.energy_joules is not None and _matters(person.unmetered_seconds, person):
        energy = f"over {energy}"
    parts = (person.idle_seconds, person.waiting_seconds, person.unjudged_seconds)
    return [name, _hours(person.gpu_seconds), *(_part(each, person) for each in parts), energy]


def _part(seconds: float | None, person: PersonSummary) -> str:
    if seconds is None or not person.gpu_seconds:
        return units.UNKNOWN
    share = f"({seconds / person.gpu_seconds:.0%})"
    return f"{_hours(seconds)} {share:>6}"


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"


def _matters(seconds: float, person: PersonSummary) -> bool:
    return seconds > person.gpu_seconds * _NEGLIGIBLE_SHARE


def _has_unjudged_time(report: PeopleReport) -> bool:
    return any(_matters(each.unjudged_seconds, each) for each in report.users)


def _notes(report: PeopleReport) -> list[str]:
    notes = [
        "Idle is time at 0%, and waiting is time near 100% without work. "
        "A shared GPU is divided among its users."
    ]
    if _has_unjudged_time(report):
        notes.append("Not judged is time in which a person's own load is unknown, as under MIG.")
    if any(_matters(each.unmetered_seconds, each) for each in report.users):
        notes.append("Energy leaves out the time with no reading of power.")
    return notes
