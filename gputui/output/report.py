"""A report as text."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import listed
from gputui.history.gpu import GpuHistory
from gputui.model import metrics
from gputui.model.ending import Ending
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.render.findings import in_full
from gputui.render.graph import SPINNING_GLYPH, sparkline_spans
from gputui.render.line import BOLD, DIM, MEMORY, PLAIN, SPINNING, WORK, Line, paragraph
from gputui.render.text_table import text_table
from gputui.report.figures import GpuSummary, ProcessSummary, Report, SliceSummary
from gputui.report.log import LogReport

_PROCESSES_SHOWN = 12
_JOBS_SHOWN = 12
_FINDINGS_SHOWN = 20
_FIGURE_TITLES = ">MEAN|>PEAK?|>PEAK MEMORY|>POWER|>IDLE?"
_WIDTH_BESIDE_A_GRAPH = 36


def report_lines(
    report: Report, histories: Sequence[GpuHistory], title: str, width: int
) -> list[Line]:
    lines = [*_heading(report, title, width), *_job_lines(report, width)]
    for use, history in zip(report.gpus, histories):
        lines += [*_gpu_lines(use, history, report, width), []]
        for part in use.slices:
            lines += [*_gpu_lines(part, history.slices[part.key], report, width), []]
    lines += _process_lines(report, width)
    return [*lines, *_finding_lines(report, width), [], *advice_lines(report, width)]


def summary_lines(report: Report, title: str, width: int) -> list[Line]:
    """Short enough for a job's log or a support ticket."""
    rows = []
    for whole in report.gpus:
        for use in (whole, *whole.slices):
            rows.append([_named(use, report), use.name, *_figures(use), _clock(use)])
    table = text_table(f"GPU|NAME|{_FIGURE_TITLES}|>CLOCK", rows, width)
    return [
        *_heading(report, title, width),
        *table,
        [],
        *_job_lines(report, width),
        *_finding_lines(report, width),
    ]


def advice_lines(report: Report, width: int) -> list[Line]:
    if not report.advice:
        return []
    lead = " Next time: "
    if not report.request:
        return paragraph(" ".join(report.advice), width, [(lead, BOLD)])
    # The flags stay on one line, to be copied.
    words = " ".join(report.advice).removesuffix(report.request).rstrip()
    return [*paragraph(words, width, [(lead, BOLD)]), [(" " * len(lead) + report.request, BOLD)]]


def interval_lines(report: Report, title: str, width: int) -> list[Line]:
    rows = []
    for use in report.intervals:
        rows.append([units.date_and_time(use.start), _named(use, report), *_figures(use)])
    return [*_heading(report, title, width), *text_table(f"FROM|GPU|{_FIGURE_TITLES}", rows, width)]


def log_lines(report: LogReport, width: int) -> list[Line]:
    lines = [[(f" {listed(report.logs)}", BOLD)]]
    if report.progress:
        lines += paragraph(_how_far(report.progress), width)
    else:
        lines.append([(" The log shows no steps that advance.", PLAIN)])
    if report.ending is None:
        return [*lines, [(" It tells of no failure.", PLAIN)]]
    lines += _ending_lines(report.ending, width)
    if len(report.logs) > 1:
        lines.append([(f" Log: {report.ending.log}", DIM)])
    if report.advice:
        lines += [[], *paragraph(" ".join(report.advice), width, [(" Next time: ", BOLD)])]
    return lines


def _how_far(progress: Progress) -> str:
    places = []
    if progress.step is not None:
        total = "" if progress.total is None else f" of {progress.total:,}"
        places.append(f"{progress.step:,}{total}")
    if progress.step is None or progress.is_per_epoch:
        places.append("an epoch" if progress.epoch is None else f"epoch {progress.epoch:g}")
    words = "It got to " + " in ".join(places)
    if progress.bad_losses:
        words += ", with a loss that was not finite"
    elif progress.loss is not None:
        words += f", with a loss of {progress.loss:.4g}"
    return words + "."


def _has_several_hosts(report: Report) -> bool:
    return report.gpus[0].host != report.gpus[-1].host


def _named(use: GpuSummary, report: Report) -> str:
    if _has_several_hosts(report):
        return f"{use.host} {use.label}"
    return use.label


def _heading(report: Report, title: str, width: int) -> list[Line]:
    hosts = listed(dict.fromkeys(gpu.host for gpu in report.gpus), 4)
    observed = report.observed_seconds
    period = f"{units.date_and_time(report.start)} to {units.time_of_day(report.end, report.start)}"
    lines = [
        [(f" {title} on {hosts}", BOLD)],
        [(f" {period}, observed for {units.duration(observed)}", DIM)],
    ]
    missing = report.end - report.start - observed
    if missing > max(10, observed / 100):
        reason = "no samples, or no process of it on a GPU" if report.job else "no samples"
        lines.append([(f" The figures leave out {units.duration(missing)} with {reason}.", PLAIN)])
    if report.ending:
        lines += _ending_lines(report.ending, width)
        if report.ending.log:
            lines.append([(f" Log: {report.ending.log}", DIM)])
    if failed := report.failed_jobs_in_words():
        lines += paragraph(failed, width, style=BOLD)
    return [*lines, []]


def _ending_lines(ending: Ending, width: int) -> list[Line]:
    lines = [[(f" The command {ending.phrase}.", BOLD if ending.failed else PLAIN)]]
    if ending.error_sentence:
        lines += paragraph(ending.error_sentence, width)
    return lines


def _last_progress(progress: Progress, ending: Ending | None) -> str:
    """The last rate of a job that hung before it died is mostly that of the hang."""
    standstill = progress.standstill(utilization_percent=0)
    if not (standstill and ending and ending.failed):
        return progress.in_words()
    position = replace(progress, steps_per_second=None, seconds_left=None).in_words()
    return f"{position}; then {standstill}"


def _job_lines(report: Report, width: int) -> list[Line]:
    longest = sorted(report.per_job, key=lambda use: use.start - use.end)[:_JOBS_SHOWN]
    lines = []
    for use in sorted(longest, key=lambda use: use.start):
        how_far = _last_progress(use.progress, report.ending) if use.progress else None
        facts = [use.time_in_words(), how_far, use.limits_in_words(), use.bottleneck_in_words()]
        lead = f" {use.title}: "
        for fact in filter(None, facts):
            lines += paragraph(fact, width, [(lead, BOLD)])
            lead = " " * len(lead)
    more = len(report.per_job) - len(longest)
    if more:
        lines.append([(f" and {more} shorter jobs, which --json lists", DIM)])
    return [*lines, []] if lines else []


def _finding_lines(report: Report, width: int) -> list[Line]:
    gravest = sorted(report.findings, key=lambda finding: -finding.rank)[:_FINDINGS_SHOWN]
    lines = []
    for finding in sorted(gravest, key=lambda finding: finding.since):
        lines += in_full(finding, report.end, width, _has_several_hosts(report))
    more = len(report.findings) - len(gravest)
    if more:
        lines.append([(f" and {more} more, which --json lists", DIM)])
    is_clear = not report.findings and not report.has_failures
    if not report.not_judged:
        return [[(" No findings.", PLAIN)]] if is_clear else lines
    if lines:
        lines.append([])
    lines += paragraph(" ".join(report.not_judged), width, [(" Not judged: ", BOLD)])
    if is_clear:
        lines.append([(" What could be judged showed nothing wrong.", PLAIN)])
    return lines


def _figures(use: GpuSummary) -> list[str]:
    return [
        units.percent(use.utilization_mean_percent),
        units.percent(use.utilization_peak_percent),
        units.size_of_total(use.memory_peak_bytes, use.memory_total_bytes),
        units.watts(use.power_mean_watts),
        units.duration(use.idle_seconds),
    ]


def _clock(use: GpuSummary) -> str | None:
    if use.clock_mean_mhz is None:
        return None
    if use.clock_max_mhz:
        return f"{use.clock_mean_mhz}/{use.clock_max_mhz} MHz"
    return f"{use.clock_mean_mhz} MHz"


def _gpu_lines(use: GpuSummary, history: GpuHistory, report: Report, width: int) -> list[Line]:
    columns = max(width - _WIDTH_BESIDE_A_GRAPH, 10)
    seconds = max(report.end - report.start, 1) * columns / (columns - 1)
    utilization = history.series.columns(metrics.UTILIZATION, report.end, seconds, columns)
    spinning = history.spinning_shares(report.end, seconds, columns)
    busy = f"mean {units.percent(use.utilization_mean_percent)}, peak {units.percent(use.utilization_peak_percent)}"
    memory = history.series.columns(metrics.MEMORY, report.end, seconds, columns)
    memory_scale = use.memory_total_bytes or use.memory_peak_bytes or 1
    full = f"peak {units.size(use.memory_peak_bytes)}"
    if use.memory_total_bytes:
        full += f" of {units.size(use.memory_total_bytes)}"
    utilization_graph = sparkline_spans(utilization, 100, WORK, spinning)
    memory_graph = sparkline_spans(memory, memory_scale, MEMORY)
    lines = [
        _gpu_heading(use, report),
        [("   util ", DIM), *utilization_graph, (f"  {busy}", PLAIN)],
        [("   mem  ", DIM), *memory_graph, (f"  {full}", PLAIN)],
    ]
    if use.slices:
        del lines[1]  # only they have a utilization
    further = []
    for metric in metrics.FURTHER:
        if (mean := use.metrics[metric.key].mean) is not None:
            further.append(f"{metric.title} {metric.show(mean)}")
    if further:
        lines += paragraph(", ".join(further), width, [("   mean ", DIM)])
    if use.shared_seconds:
        shared = units.duration(use.shared_seconds)
        note = f"It was shared with other processes for {shared}; these figures include them."
        lines += paragraph(note, width, [("   ", PLAIN)])
    return lines


def _gpu_heading(use: GpuSummary, report: Report) -> Line:
    host = f"{use.host} " if _has_several_hosts(report) else ""
    totals = f"  idle {units.duration(use.idle_seconds)}"
    if not isinstance(use, SliceSummary):  # only a whole GPU has a power reading
        totals += f", energy {units.energy(use.energy_joules)}"
    line = [(f" {host}GPU {use.label} ", BOLD), (use.name or "", PLAIN), (totals, DIM)]
    if use.spinning_seconds:
        spinning = units.duration(use.spinning_seconds)
        line += [(", ", DIM), (f"{SPINNING_GLYPH} spinning {spinning}", SPINNING)]
    return line


def _process_lines(report: Report, width: int) -> list[Line]:
    by_memory = sorted(report.processes, key=lambda use: -(use.gpu_memory_peak_bytes or 0))
    largest = by_memory[:_PROCESSES_SHOWN]
    if not largest:
        return []
    rows = [_process_row(use, report) for use in largest]
    legend = " Means of GPU% and CPU%, and peaks of memory."
    more = len(report.processes) - len(rows)
    if more:
        legend += f" --json lists {more} more."
    table = text_table(">PID|USER|>GPU|>GPU%|>GPU MEM|>CPU%|>RAM|>TIME|COMMAND", rows, width)
    return [*table, [(legend, DIM)], []]


def _process_row(use: ProcessSummary, report: Report) -> list[object]:
    return [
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
