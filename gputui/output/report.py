"""A report as text."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import listed
from gputui.history.series import Series
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.process import Process
from gputui.render.findings import in_full
from gputui.render.graph import sparkline
from gputui.render.line import BOLD, DIM, MEMORY, PLAIN, WORK, Line, paragraph
from gputui.render.text_table import text_table
from gputui.report.reporter import GpuUse, Report

_PROCESSES_SHOWN = 12
_FINDINGS_SHOWN = 20


def _named(use: GpuUse, several_hosts: bool) -> str:
    return f"{use.host} {use.index}" if several_hosts else str(use.index)


def _has_several_hosts(report: Report) -> bool:
    return len({gpu.host for gpu in report.gpus}) > 1


def _heading(report: Report, title: str) -> list[Line]:
    hosts = listed(dict.fromkeys(gpu.host for gpu in report.gpus), 4)
    observed = max(gpu.observed_seconds for gpu in report.gpus)
    period = f"{units.date_and_time(report.start)} to {units.time_of_day(report.end, report.start)}"
    lines = [[(f" {title} on {hosts}", BOLD)], [(f" {period}, observed for {units.duration(observed)}", DIM)]]
    if (missing := report.end - report.start - observed) > max(10, observed / 100):
        reason = "no samples, or no process of it on a GPU" if report.job else "no samples"
        lines.append([(f" The figures leave out {units.duration(missing)} with {reason}.", PLAIN)])
    return [*lines, []]


def _findings(findings: Sequence[Finding], report: Report, width: int) -> list[Line]:
    if not findings:
        return [[(" No findings.", PLAIN)]]
    gravest = sorted(findings, key=lambda finding: -finding.rank)[:_FINDINGS_SHOWN]
    lines = [
        line
        for finding in sorted(gravest, key=lambda finding: finding.since)
        for line in in_full(finding, report.end, width, _has_several_hosts(report))
    ]
    more = len(findings) - len(gravest)
    return [*lines, [(f" and {more} more, which --json lists", DIM)]] if more else lines


def _figures(uses: Sequence[GpuUse], lead: str, leads: Sequence[Sequence[object]], width: int) -> list[Line]:
    rows = [
        [
            *first,
            units.percent(use.utilization_mean_percent),
            units.percent(use.utilization_peak_percent),
            units.size_of_total(use.memory_peak_bytes, use.memory_total_bytes),
            units.watts(use.power_mean_watts),
            units.duration(use.idle_seconds),
        ]
        for first, use in zip(leads, uses)
    ]
    return text_table(f"{lead}|>MEAN|>PEAK|>PEAK MEMORY|>POWER|>IDLE", rows, width)


def summary_lines(report: Report, title: str, width: int) -> list[Line]:
    """Short enough for a job's log or a support ticket."""
    several = _has_several_hosts(report)
    table = _figures(report.gpus, "GPU|NAME", [[_named(gpu, several), gpu.name] for gpu in report.gpus], width)
    return [*_heading(report, title), *table, [], *_findings(report.findings, report, width)]


def advice_lines(report: Report, width: int) -> list[Line]:
    return paragraph(" ".join(report.advice), width, [(" Next time: ", BOLD)]) if report.advice else []


def interval_lines(report: Report, title: str, width: int) -> list[Line]:
    several = _has_several_hosts(report)
    leads = [[units.date_and_time(use.start), _named(use, several)] for use in report.intervals]
    return [*_heading(report, title), *_figures(report.intervals, "FROM|GPU", leads, width)]


def _gpu_lines(use: GpuUse, series: Series, report: Report, width: int) -> list[Line]:
    columns = max(width - 36, 10)
    seconds = max(report.end - report.start, 1) * columns / (columns - 1)

    def graph(label: str, metric: metrics.Metric, scale: float | None, style: str, figures: str) -> Line:
        values = series.columns(metric, report.end, seconds, columns)
        return [(f"   {label:<5}", DIM), (sparkline(values, scale or 1), style), (f"  {figures}", PLAIN)]

    busy = f"mean {units.percent(use.utilization_mean_percent)}, peak {units.percent(use.utilization_peak_percent)}"
    memory = f"peak {units.size(use.memory_peak_bytes)} of {units.size(use.memory_total_bytes)}"
    host = f"{use.host} " if _has_several_hosts(report) else ""
    totals = f"  idle {units.duration(use.idle_seconds)}, energy {units.energy(use.energy_joules)}"
    lines = [
        [(f" {host}GPU {use.index} ", BOLD), (use.name or "", PLAIN), (totals, DIM)],
        graph("util", metrics.UTILIZATION, 100, WORK, busy),
        graph("mem", metrics.MEMORY, use.memory_total_bytes, MEMORY, memory),
    ]
    if use.shared_seconds:
        note = (
            f"It was shared with other processes for {units.duration(use.shared_seconds)}; these figures include them."
        )
        lines += paragraph(note, width, [("   ", PLAIN)])
    return lines


def report_lines(report: Report, series: Sequence[Series], title: str, width: int) -> list[Line]:
    lines = _heading(report, title)
    for use, values in zip(report.gpus, series):
        lines += [*_gpu_lines(use, values, report, width), []]
    largest = sorted(report.processes, key=lambda use: -(use.gpu_memory_peak_bytes or 0))[:_PROCESSES_SHOWN]
    rows = [
        [
            use.pid,
            use.user,
            f"{use.host} {use.gpu}" if _has_several_hosts(report) else use.gpu,
            units.number(use.utilization_mean_percent),
            units.size(use.gpu_memory_peak_bytes),
            units.number(use.cpu_mean_percent),
            units.size(use.host_memory_peak_bytes),
            units.duration(use.end - use.start),
            Process(0, 0, command=use.command).short_command[:200] or None,
        ]
        for use in largest
    ]
    if rows:
        lines += text_table(">PID|USER|>GPU|>GPU%|>GPU MEM|>CPU%|>RAM|>TIME|COMMAND", rows, width)
        more = len(report.processes) - len(rows)
        lines += [
            [(" Means of GPU% and CPU%, and peaks of memory." + f" --json lists {more} more." * bool(more), DIM)],
            [],
        ]
    return [*lines, *_findings(report.findings, report, width), [], *advice_lines(report, width)]
