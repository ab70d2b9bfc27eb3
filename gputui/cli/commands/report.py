"""`gputui report`."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Sequence

from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.cli.options.common import LookOptions, add_look_options
from gputui.cli.options.recorded import RecordedOptions, add_recorded_options
from gputui.model import codec
from gputui.output import console, listing
from gputui.output import report as text
from gputui.output.tables import csv_bytes
from gputui.recording.catalog import ShowProgress, entries
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry
from gputui.render.line import REVERSE, Line
from gputui.report.log import report_on_logs
from gputui.report.recorded import Recorded, Reported

_WIDEST = 120
_FOR_RECORDINGS = (
    *("all", "every", "csv", "html", "dir", "last", "since", "until", "demo"),
    *("user", "pid", "job", "id"),
)

EXAMPLES = (
    "gputui report --last",
    "gputui report --since yesterday",
    "gputui report --job 8054170 --every 10m",
    "gputui report --last --html job.html",
    "gputui report gpu_log.csv",
    "gputui report --log slurm-8054170.out",
)


class Options(RecordedOptions, LookOptions):
    all: bool
    every: float | None
    json: bool
    csv: bool
    html: str | None
    log: list[str] | None


def configure(parser: ArgumentParser) -> None:
    add_recorded_options(parser)
    add = parser.add_argument
    add("--all", action="store_true", help="report on every GPU, whatever ran on it")
    add("--every", metavar="DURATION", type=values.duration, help="a row for each interval and GPU")
    add(
        "--log",
        metavar="FILE",
        nargs="+",
        action="extend",
        help="how far a job got and why it died, from its own output, or -",
    )
    add_form = parser.add_mutually_exclusive_group().add_argument
    add_form("--json", action="store_true", help="print JSON")
    add_form("--csv", action="store_true", help="print CSV")
    add_form("--html", metavar="FILE", help="write a web page; given a folder, a page for each job")
    add_look_options(parser)


def main(options: Options) -> int:
    if options.log:
        _report_on_logs(options, options.log)
        return 0
    if options.html is not None and options.every:
        raise BadUsage("--every gives rows of text, JSON or CSV, and does not go with --html.")
    selection, warn = options.selection(), console.WarnOnce()
    look = options.look()
    with options.catalog(warn) as catalog, console.ProgressBar("reading", look) as progress:
        is_chosen = options.all or bool(selection.query.jobs)
        parts = catalog.parts(summarize=not is_chosen, progress=progress)
        jobs: list[Entry] = []
        if not is_chosen:
            jobs = entries(parts, selection)
        if jobs and options.last:
            selection, jobs = selection.only(jobs[0]), []
        recorded = Recorded(str(catalog.inputs), parts, options.patience, options.every, warn)
        if options.html is not None:
            _write_pages(options, recorded, selection, jobs, progress)
        elif len(jobs) > 1 and not options.every:
            progress.clear()
            _print_list(options, jobs, catalog.inputs.folder_bytes())
        else:
            selection = _narrowed(selection, jobs)
            reported = recorded.build_report(selection, progress)
            if reported is None:
                raise selection.no_match(recorded.place)
            progress.clear()
            _print_report(options, reported)
    return 0


def _report_on_logs(options: Options, paths: list[str]) -> None:
    for name in _FOR_RECORDINGS:
        if getattr(options, name):
            raise BadUsage(f"--{name} is for recordings, and does not go with --log.")
    report = report_on_logs([*options.paths, *paths])
    if options.json:
        console.write(codec.encode(report))
    else:
        _print(options, text.log_lines(report, min(console.width(100), _WIDEST)))


def _narrowed(selection: Selection, jobs: Sequence[Entry]) -> Selection:
    if len(jobs) == 1:
        return selection.only(jobs[0])
    return selection


def _write_pages(
    options: Options,
    recorded: Recorded,
    selection: Selection,
    jobs: Sequence[Entry],
    progress: ShowProgress,
) -> None:
    from gputui.cli.pages import Pages

    pages = Pages(options.html or "", options.demo)
    if pages.takes_list(jobs):
        pages.write_list(recorded, selection, jobs, progress)
    else:
        pages.write_one(recorded, _narrowed(selection, jobs), progress)


def _print_report(options: Options, reported: Reported) -> None:
    title, report, histories, *_ = reported
    width = min(console.width(100), _WIDEST)
    if options.json:
        console.write(codec.encode(report))
    elif options.csv:
        uses = report.intervals if options.every else report.gpus
        rows = [list(use.columns().values()) for use in uses]
        console.write(csv_bytes([list(report.gpus[0].columns()), *rows]))
    elif options.every:
        _print(options, text.interval_lines(report, title, width))
    else:
        _print(options, text.report_lines(report, histories, title, width))


def _print_list(options: Options, jobs: Sequence[Entry], folder_bytes: int | None) -> None:
    if options.json:
        console.write(listing.as_json(jobs, folder_bytes))
    elif options.csv:
        console.write(listing.as_csv(jobs))
    else:
        _print(options, listing.as_lines(jobs, folder_bytes, console.width(_WIDEST)))


def _print(options: Options, lines: list[Line]) -> None:
    if options.demo:
        lines = [[(" DEMO ", REVERSE)], *lines]
    console.print_lines(lines, options.look())
