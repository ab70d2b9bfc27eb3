"""The page of one job: the verdict first, then the evidence."""

from __future__ import annotations

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gputui import __version__
from gputui.base import units
from gputui.base.text import counted, listed
from gputui.model.finding import Finding
from gputui.output.html import graphs
from gputui.output.html.graph import Axis, finding_strip, ruler, zone_at
from gputui.output.html.markup import Content, Heading, command_cells, document, folded, table, tag
from gputui.output.html.summary import summary_section
from gputui.render.findings import when
from gputui.report.figures import ProcessSummary, Report
from gputui.report.recorded import Reported

_POINTS_IN_ALL = 4000  # over the GPUs, which bounds the page's size
_MOST_POINTS, _FEWEST_POINTS = 340, 100
_OPEN_PROCESSES = 16
_PROCESS_HEADINGS = (
    Heading("PID"),
    Heading("User", "word"),
    Heading("Rank"),
    Heading("GPU"),
    Heading("Mean GPU"),
    Heading("Peak GPU memory"),
    Heading("Mean CPU"),
    Heading("Workers' CPU"),
    Heading("Peak RAM"),
    Heading("Time"),
    Heading("Command", "long"),
)
_OPEN_FINDINGS = 6
_MOST_FINDINGS = 100


class JobPage(NamedTuple):
    reported: Reported
    list_address: str | None = None  # of the index that it belongs to

    def html(self) -> bytes:
        report = self.reported.report
        points = min(max(_POINTS_IN_ALL // len(report.gpus), _FEWEST_POINTS), _MOST_POINTS)
        axis = Axis(report.start, report.end, points)
        contents = [
            self._header(),
            summary_section(report),
            *_findings_sections(report, axis),
            *advice_sections(report),
            *graphs.progress_sections(report, self.reported.steps, axis),
            graphs.gpu_section(report, self.reported.gpus, axis),
            *graphs.host_sections(self.reported.hosts, axis),
            *_process_sections(report),
            footer(report.start),
        ]
        return document(self.reported.title, contents)

    def _header(self) -> Element:
        report = self.reported.report
        header = tag("header")
        if self.list_address:
            header.append(tag("nav", tag("a", "← All jobs", href=self.list_address)))
        names = sorted({use.name for use in report.gpus if use.name})
        hardware = counted(report.gpu_count, "GPU")
        if names:
            hardware += f" ({listed(names, 3)})"
        hosts = listed(dict.fromkeys(use.host for use in report.gpus), 4)
        facts = [
            listed(sorted({use.user for use in report.processes if use.user}), 4),
            f"{hardware} on {hosts}",
            f"{units.date_and_time(report.start)} to {units.time_of_day(report.end, report.start)}",
        ]
        header.extend(
            [tag("h1", self.reported.title), tag("p.faint", " · ".join(filter(None, facts)))]
        )
        return header


def footer(moment: float) -> Element:
    return tag("footer.faint", f"Made by gputui {__version__}. Times are in {zone_at(moment)}.")


def _process_sections(report: Report) -> list[Element]:
    if not report.processes:
        return []
    several_hosts = len({use.host for use in report.gpus}) > 1
    largest_first = sorted(report.processes, key=lambda use: -(use.gpu_memory_peak_bytes or 0))
    commands = command_cells([use.command for use in largest_first])
    rows = [[*_process_row(use, several_hosts), cell] for use, cell in zip(largest_first, commands)]
    section = tag("section", tag("h2", "Processes"))
    section.append(table(_PROCESS_HEADINGS, rows[:_OPEN_PROCESSES]))
    if rest := rows[_OPEN_PROCESSES:]:
        summary = tag("summary", counted(len(rest), "more process"))
        section.append(tag("details", summary, table(_PROCESS_HEADINGS, rest)))
    return [section]


def _process_row(use: ProcessSummary, with_host: bool) -> list[str | None]:
    gpu = str(use.gpu)
    if with_host:
        gpu = f"{use.host} {gpu}"
    return [
        str(use.pid),
        use.user,
        units.number(use.rank),
        gpu,
        units.percent(use.utilization_mean_percent),
        units.size(use.gpu_memory_peak_bytes),
        units.percent(use.cpu_mean_percent),
        units.percent(use.worker_cpu_mean_percent),
        units.size(use.host_memory_peak_bytes),
        units.duration(use.end - use.start),
    ]


def _findings_sections(report: Report, axis: Axis) -> list[Element]:
    section = tag("section", tag("h2", "Findings"))
    gravest_first = sorted(report.findings, key=lambda finding: (-finding.rank, finding.since))
    cards = [_finding_card(finding, report, axis) for finding in gravest_first[:_MOST_FINDINGS]]
    section.extend(folded(cards, _OPEN_FINDINGS, "more finding"))
    if left_out := len(gravest_first) - len(cards):
        note = f"{left_out:,} milder or later ones are left out; --json lists them."
        section.append(tag("p.faint", note))
    if not report.findings and not report.not_judged:
        if report.has_failures:
            return []
        section.append(tag("p", "No findings."))
    for sentence in report.not_judged:
        section.append(tag("p.faint", sentence))
    return [section]


def _finding_card(finding: Finding, report: Report, axis: Axis) -> Element:
    circumstances = when(finding, report.end)
    if len({use.host for use in report.gpus}) > 1:
        circumstances = f"on {listed([place.host for place in finding.places], 3)}, {circumstances}"
    badge = tag("span.badge", finding.severity)
    return tag(
        f"article.card.finding.{finding.severity}",
        tag("h3", badge, f" {finding.kind} ", tag("span.faint", circumstances)),
        tag("p", *with_code(finding.message)),
        tag("p.faint", *with_code(finding.advice)),
        finding_strip(finding, axis),
        ruler(axis),
    )


def with_code(sentence: str) -> list[Content]:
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
            card.append(tag("p", *with_code(sentence)))
    return [tag("section", tag("h2", "Next time"), card)]
