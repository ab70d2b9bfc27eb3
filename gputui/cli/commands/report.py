"""`gputui report`."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Sequence

from msgspec.structs import astuple

from gputui.cli import values
from gputui.cli.options.look import LookOptions, add_look_options
from gputui.cli.options.recorded import RecordedOptions, add_recorded_options
from gputui.model import codec
from gputui.model.snapshot import VERSION
from gputui.output import console
from gputui.output import report as text
from gputui.output.listing import listing_lines
from gputui.output.tables import csv_bytes
from gputui.recording import catalog
from gputui.recording.merge import Merger
from gputui.recording.summary import Entry
from gputui.render.line import REVERSE, Line
from gputui.report.reporter import GpuUse, Reporter

_WIDEST = 120

EXAMPLES = (
    "gputui report --last",
    "gputui report --since yesterday",
    "gputui report --job 8054170 --every 10m",
)


class Options(RecordedOptions, LookOptions):
    all: bool
    every: float | None
    json: bool
    csv: bool


def configure(parser: ArgumentParser) -> None:
    add_recorded_options(parser)
    parser.add_argument("--all", action="store_true", help="report on every GPU, whatever ran on it")
    parser.add_argument("--every", metavar="DURATION", type=values.duration, help="a row for each interval and GPU")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    forms.add_argument("--csv", action="store_true", help="print CSV")
    add_look_options(parser)


def main(options: Options) -> int:
    selection, warn, look = options.selection(), console.WarnOnce(), options.look()
    chosen = options.all or selection.query.jobs
    with options.catalog(warn) as found, console.ProgressBar("reading", look) as progress:
        parts = found.parts(summarize=not chosen, progress=progress)
        entries = [] if chosen else catalog.entries(parts, selection)
        if entries and (options.last or len(entries) == 1):
            selection = selection.only(entries[0])
        elif entries and not options.every:
            progress.clear()
            _list(entries, options)
            return 0
        reporter, merger = Reporter(options.patience, options.every), Merger(selection, warn)
        for snapshot in merger.read(parts):
            reporter.add(snapshot)
            progress(merger.share_read)
    job = ",".join(name for name in selection.query.jobs if not name.startswith("node:")) or None
    report = reporter.report(job)
    if report is None:
        raise selection.no_match(found.inputs)
    title = "All GPUs" if not job else job if job.startswith("run-") else f"Job {job}"
    width = min(console.width(100), _WIDEST)
    if options.json:
        console.write(codec.encode(report))
    elif options.csv:
        rows = map(astuple, report.intervals if options.every else report.gpus)
        console.write(csv_bytes([GpuUse.__struct_fields__, *rows]))
    elif options.every:
        _print(text.interval_lines(report, title, width), options)
    else:
        _print(text.report_lines(report, reporter.series(), title, width), options)
    return 0


def _print(lines: list[Line], options: Options) -> None:
    console.print_lines([[(" DEMO ", REVERSE)], *lines] if options.demo else lines, options.look())


def _list(entries: Sequence[Entry], options: Options) -> None:
    jobs = [
        {
            "job": entry.id,
            "array_job": entry.array_job,
            "users": sorted(entry.users),
            "hosts": sorted(entry.hosts),
            "start": entry.start,
            "end": entry.end,
            "gpu_count": len(entry.gpus),
            "utilization_mean_percent": entry.utilization_mean and round(entry.utilization_mean, 1),
            "memory_peak_bytes": entry.memory_peak_bytes,
            "command": entry.command,
        }
        for entry in entries
    ]
    if options.json:
        start, end = min(entry.start for entry in entries), entries[0].end
        console.write(codec.encode({"version": VERSION, "start": start, "end": end, "jobs": jobs}))
    elif options.csv:
        console.write(csv_bytes([list(jobs[0]), *(list(job.values()) for job in jobs)]))
    else:
        _print(listing_lines(entries, console.width(_WIDEST)), options)
