"""Reports and listings as text."""

from __future__ import annotations

from collections.abc import Sequence

from gputui import history, units
from gputui.draw.findings import in_full
from gputui.draw.graph import sparkline
from gputui.draw.line import BOLD, DIM, MEMORY, PLAIN, WORK, Line, paragraph
from gputui.model import Finding, Process
from gputui.recording.report import GpuUse, Report
from gputui.recording.summary import Entry
from gputui.series import Series
from gputui.text import counted, fit, listed, shorten, width_of

_PROCESSES_SHOWN = 12
_FINDINGS_SHOWN = 20


def _table(titles: str, rows: Sequence[Sequence[object]], width: int) -> list[Line]:
    """Titles are separated by |, and one that starts with > is right-aligned. The last column is cut to fit."""
    heads = titles.split("|")
    cells = [[head.lstrip(">") for head in heads], *([units.UNKNOWN if v is None else str(v) for v in r] for r in rows)]
    widths = [max(width_of(row[column]) for row in cells) for column in range(len(heads))]
    texts = (" " + "  ".join(map(fit, row, widths, [head[0] == ">" for head in heads])) for row in cells)
    least = sum(widths[:-1]) + 2 * len(widths) + 12
    return [[(shorten(text.rstrip(), max(width, least)), PLAIN if y else DIM)] for y, text in enumerate(texts)]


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
    return _table(f"{lead}|>MEAN|>PEAK|>PEAK MEMORY|>POWER|>IDLE", rows, width)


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

    def graph(label: str, metric: int, scale: float | None, style: str, figures: str) -> Line:
        values = series.peaks(metric, report.end, seconds, columns)
        return [(f"   {label:<5}", DIM), (sparkline(values, scale or 1), style), (f"  {figures}", PLAIN)]

    busy = f"mean {units.percent(use.utilization_mean_percent)}, peak {units.percent(use.utilization_peak_percent)}"
    memory = f"peak {units.size(use.memory_peak_bytes)} of {units.size(use.memory_total_bytes)}"
    host = f"{use.host} " if _has_several_hosts(report) else ""
    totals = f"  idle {units.duration(use.idle_seconds)}, energy {units.energy(use.energy_joules)}"
    lines = [
        [(f" {host}GPU {use.index} ", BOLD), (use.name or "", PLAIN), (totals, DIM)],
        graph("util", history.UTILIZATION, 100, WORK, busy),
        graph("mem", history.MEMORY, use.memory_total_bytes, MEMORY, memory),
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
        lines += _table(">PID|USER|>GPU|>GPU%|>GPU MEM|>CPU%|>RAM|>TIME|COMMAND", rows, width)
        more = len(report.processes) - len(rows)
        lines += [
            [(" Means of GPU% and CPU%, and peaks of memory." + f" --json lists {more} more." * bool(more), DIM)],
            [],
        ]
    return [*lines, *_findings(report.findings, report, width), [], *advice_lines(report, width)]


def listing_lines(entries: Sequence[Entry], width: int) -> list[Line]:
    rows = [
        [
            entry.array_job or entry.id,
            shorten(",".join(sorted(entry.users)), 16) or None,
            units.date_and_time(entry.start)[:16],
            units.age(entry.end - entry.start),
            len(entry.gpus),
            units.percent(entry.utilization_mean),
            units.size(entry.memory_peak_bytes),
            entry.command,
        ]
        for entry in entries
    ]
    hint = f" {counted(len(entries), 'recording')}. Add --job {rows[0][0]} for one report, or --all for every GPU."
    return [*_table("JOB|USER|START|>TIME|>GPUS|>MEAN|>PEAK MEM|COMMAND", rows, width), [], [(hint, DIM)]]
