"""`gputui report`."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Sequence

from gputui.base.errors import BadUsage, Failure
from gputui.base.text import listed
from gputui.cli import values
from gputui.cli.options.common import LookOptions, add_look_options
from gputui.cli.options.recorded import RecordedOptions, add_recorded_options
from gputui.cli.pages import Pages
from gputui.model import codec
from gputui.model.query import Query
from gputui.output import console, listing, people, unrecorded
from gputui.output import report as text
from gputui.output.array import array_lines
from gputui.output.tables import csv_bytes
from gputui.recording.catalog import ShowProgress, Warn, entries
from gputui.recording.inputs import NothingRecorded
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry
from gputui.render.line import DIM, REVERSE, Line
from gputui.report.array import ArrayReport, Element, array_report, array_size, element_of
from gputui.report.figures import Report
from gputui.report.log import report_on_logs
from gputui.report.missing_endings import completed_by_slurm
from gputui.report.people import report_on_people
from gputui.report.recorded import Recorded, Reported, title_of
from gputui.report.unrecorded import array_of, as_element, reports_on
from gputui.slurm.squeue import JOB_ID

_WIDEST = 120
_FOR_RECORDINGS = (
    *("all", "every", "csv", "html", "dir", "last", "since", "until", "demo"),
    *("user", "pid", "job", "id", "group"),
)
_NOT_FOR_COMPARING = ("all", "every", "csv", "log", "group")

EXAMPLES = (
    "gputui report --last",
    "gputui report --since yesterday",
    "gputui report --job 8054170 --every 10m",
    "gputui report --last --html job.html",
    "gputui report --compare 8054170 8054171",
    "gputui report --group user --since march",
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
    compare: list[str] | None
    group: str | None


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
    add(
        "--compare",
        metavar="RUN",
        nargs="*",
        action="extend",
        help="jobs, runs or paths, side by side (default: your last two runs)",
    )
    add(
        "--group",
        type=values.word,
        choices=["user"],
        help="each person's GPU-hours, their idle and waiting part, and energy",
    )
    add_form = parser.add_mutually_exclusive_group().add_argument
    add_form("--json", action="store_true", help="print JSON")
    add_form("--csv", action="store_true", help="print CSV")
    add_form("--html", metavar="FILE", help="write a web page; given a folder, a page for each job")
    add_look_options(parser)


def main(options: Options) -> int:
    if options.compare is not None:
        _compare(options, options.compare)
        return 0
    if options.log:
        _report_on_logs(options, options.log)
        return 0
    if options.html is not None and options.every:
        raise BadUsage("--every gives rows of text, JSON or CSV, and does not go with --html.")
    if options.group:
        _report_on_people(options)
        return 0
    try:
        _report_on_recordings(options)
    except NothingRecorded as nothing:
        _report_on_unrecorded(options, nothing)
    return 0


def _report_on_recordings(options: Options) -> None:
    selection, warn = options.selection(), console.WarnOnce()
    look = options.look()
    with options.catalog(warn) as catalog, console.ProgressBar("reading", look) as progress:
        parts = catalog.parts(summarize=not options.all, progress=progress)
        jobs = [] if options.all else entries(parts, selection)
        others: list[Element] = []
        if jobs and (missing := _not_among(jobs, selection.query.jobs)):
            if _may_ask_slurm(options) and not options.last:
                others = _told_by_slurm(missing, warn)
            else:
                warn(f"nothing is recorded of {listed(missing)} in {catalog.inputs}")
        if jobs and options.last:
            selection, jobs = selection.only(jobs[0]), []
        elif selection.query.jobs and not (others or _are_several(selection, jobs)):
            selection, jobs = _narrowed(selection, jobs), []
        recorded = Recorded(
            str(catalog.inputs), parts, options.patience, options.every, warn, not options.demo
        )
        if _asks_for_each(recorded, selection, jobs):
            _report_on_each(options, recorded, selection, jobs, others, progress)
        elif options.html is not None:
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


def _report_on_people(options: Options) -> None:
    for name in ("job", "pid", "last", "every"):
        if getattr(options, name):
            raise BadUsage(f"--{name} does not go with --group. Use --since, --until, -u or -i.")
    selection, warn = options.selection(), console.WarnOnce()
    pages = _pages(options)
    with options.catalog(warn) as catalog, console.ProgressBar("reading", options.look()) as bar:
        report = report_on_people(catalog.parts(summarize=False), selection, warn, bar)
        if report is None:
            raise selection.no_match(catalog.inputs)
    if pages:
        pages.write_page(people.as_html(report, options.demo))
    elif options.json or options.csv:
        console.write(codec.encode(report) if options.json else people.as_csv(report))
    else:
        _print(options, people.as_lines(report, _width()))


def _report_on_unrecorded(options: Options, nothing: NothingRecorded) -> None:
    selection = options.selection()
    job, *others = selection.query.jobs or [""]
    if step := re.fullmatch(r"([\d_+]+)\.(batch|extern|\d+)", job):
        raise Failure(f"{nothing} If {job} is a step of Slurm's, use --job {step[1]}.")
    if not JOB_ID.fullmatch(job) or options.demo:
        raise nothing
    if not _may_ask_slurm(options):
        raise Failure(f"{nothing} `gputui report --job {job}`, with nothing else, asks Slurm.")
    pages = _pages(options)
    if others:
        elements = _told_by_slurm(selection.query.jobs, console.warn)
        if not elements:
            raise nothing
        _print_array(options, array_report(",".join(selection.query.jobs), elements), pages, {})
        return
    reports = reports_on(job)
    if options.csv:
        console.write(unrecorded.as_csv(reports))
    elif reports[0].job.startswith(f"{job}_"):
        _print_array(options, array_of(job, reports), pages, {})
    elif pages:
        pages.write_page(unrecorded.as_html(reports[0]))
    elif options.json:
        console.write(codec.encode(reports[0]))
    else:
        _print(options, unrecorded.as_lines(reports[0], _width()))


def _may_ask_slurm(options: Options) -> bool:
    """Only about the whole of a job, and not about files that may be from elsewhere."""
    selection = options.selection()
    is_whole = selection == Selection(Query(jobs=selection.query.jobs))
    return is_whole and not (options.every or options.all or options.demo or options.named_paths())


def _told_by_slurm(jobs: Sequence[str], warn: Warn) -> list[Element]:
    elements: list[Element] = []
    for job in jobs:
        try:
            elements += map(as_element, reports_on(job))
        except Failure as failure:
            warn(str(failure))
    return elements


def _pages(options: Options) -> Pages | None:
    return None if options.html is None else Pages(options.html, options.demo)


def _not_among(jobs: Sequence[Entry], names: Sequence[str]) -> list[str]:
    exact = {name for job in jobs for name in (job.id, job.name)}
    others = [name for name in names if name not in exact]
    return [name for name in others if not any(job.matches(Query(jobs=(name,))) for job in jobs)]


def _are_several(selection: Selection, jobs: Sequence[Entry]) -> bool:
    """An array counts as several, however few of its elements were recorded. Nodes are no jobs."""
    if len(jobs) == 1:
        return any(jobs[0].name.startswith(f"{name}_") for name in selection.query.jobs)
    return not all(job.is_node for job in jobs)


def _asks_for_each(recorded: Recorded, selection: Selection, jobs: Sequence[Entry]) -> bool:
    """Only --all merges jobs. A whole node's intervals are those of its GPUs, and of no job."""
    if selection.query.jobs:
        return bool(jobs)
    is_of_nodes = not all(part.header and part.header.run_id for part in recorded.parts)
    is_of_jobs = selection.query.picks_processes or not is_of_nodes
    return len(jobs) > 1 and bool(recorded.every) and is_of_jobs


def _report_on_each(
    options: Options,
    recorded: Recorded,
    selection: Selection,
    jobs: Sequence[Entry],
    unrecorded_jobs: list[Element],
    progress: console.ProgressBar,
) -> None:
    pages = _pages(options)
    links: dict[str, str] = {}
    if pages and pages.is_folder:
        reports, links = pages.write_elements(recorded, selection, jobs, progress)
    else:
        each = recorded.each_report(selection, jobs, progress)
        reports = [reported.report if reported else None for _, reported in each]
    elements = list(map(element_of, jobs, reports))
    job = ",".join(selection.query.jobs) or None
    size = None
    if job and selection == Selection(Query(jobs=(job,))):
        size = array_size(recorded.parts, job)
        elements = completed_by_slurm(job, elements, jobs[0])
    array = array_report(job, elements + unrecorded_jobs, reports, size)
    progress.clear()
    if options.every and not options.json and not options.csv:
        lines: list[Line] = []
        for element, report in sorted(zip(elements, reports), key=lambda pair: pair[0].start or 0):
            if report:
                lines += [*text.interval_lines(report, title_of(element.job), _width()), []]
        _print(options, lines[:-1])
    else:
        _print_array(options, array, pages, links)


def _print_array(
    options: Options, array: ArrayReport, pages: Pages | None, links: dict[str, str]
) -> None:
    if pages:
        pages.write_array(array, links)
    elif options.json or options.csv:
        _print_data(options, array)
    else:
        _print(options, array_lines(array, _width()))


def _width() -> int:
    return min(console.width(100), _WIDEST)


def _compare(options: Options, names: list[str]) -> None:
    from gputui.cli.compared import RunFinder
    from gputui.output.comparison import comparison_lines

    for name in _NOT_FOR_COMPARING:
        if getattr(options, name):
            raise BadUsage(f"--{name} does not go with --compare.")
    pages = _pages(options)
    bar = console.ProgressBar("reading", options.look())
    with bar as progress, RunFinder(options, console.WarnOnce(), progress) as finder:
        comparison = finder.compare([*options.query().jobs, *names])
    if pages:
        pages.write_comparison(comparison)
    elif options.json:
        console.write(codec.encode(comparison))
    else:
        _print(options, comparison_lines(comparison, _width()))


def _report_on_logs(options: Options, paths: list[str]) -> None:
    for name in _FOR_RECORDINGS:
        if getattr(options, name):
            raise BadUsage(f"--{name} is for recordings, and does not go with --log.")
    report = report_on_logs([*options.paths, *paths])
    if options.json:
        console.write(codec.encode(report))
    else:
        _print(options, text.log_lines(report, _width()))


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
    pages = Pages(options.html or "", options.demo)
    if pages.takes_list(jobs):
        pages.write_list(recorded, selection, jobs, progress)
    else:
        pages.write_one(recorded, _narrowed(selection, jobs), progress)


def _print_report(options: Options, reported: Reported) -> None:
    report, title = reported.report, reported.title
    if options.json or options.csv:
        _print_data(options, report)
    elif options.every:
        _print(options, text.interval_lines(report, title, _width()))
    else:
        _print(options, text.report_lines(report, reported.gpus, title, _width()))


def _print_data(options: Options, report: Report) -> None:
    if options.json:
        console.write(codec.encode(report))
    elif report.gpus:
        uses = report.intervals if options.every else report.gpus
        rows = [list(use.columns().values()) for use in uses]
        console.write(csv_bytes([list(report.gpus[0].columns()), *rows]))


def _print_list(options: Options, jobs: Sequence[Entry], folder_bytes: int | None) -> None:
    if options.json:
        console.write(listing.as_json(jobs, folder_bytes))
    elif options.csv:
        console.write(listing.as_csv(jobs))
    else:
        lines = listing.as_lines(jobs, folder_bytes, console.width(_WIDEST))
        if options.demo:
            from gputui.cli.demo_recording import HINT

            lines.append([(f" {HINT}", DIM)])
        _print(options, lines)


def _print(options: Options, lines: list[Line]) -> None:
    if options.demo:
        lines = [[(" DEMO ", REVERSE)], *lines]
    console.print_lines(lines, options.look())
