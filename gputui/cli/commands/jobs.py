"""`gputui jobs`: all your jobs, in the live view or printed."""

from __future__ import annotations

import os
import threading
import time
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import ExitStack

from gputui.base.errors import BadUsage, Failure
from gputui.cli import values
from gputui.cli.job_lists import LIST_INTERVAL, find_list, show_list, tell_of_news
from gputui.cli.options.common import (
    add_look_options,
    add_notify_option,
    add_patience_option,
    add_profile_option,
)
from gputui.cli.options.source import ListOptions, add_filter_options, add_source_options
from gputui.model.listed_job import RUNNING, JobRow
from gputui.model.table import Order
from gputui.notify.event import Event
from gputui.output import console
from gputui.output.jobs import jobs_csv, jobs_json, jobs_lines
from gputui.render.job_table import JOB_COLUMNS, in_order
from gputui.render.line import DIM, paragraph
from gputui.sources.jobs.slurm import SQUEUE_SECONDS
from gputui.sources.jobs.source import JobList

_ONE_LOOK = (
    "One look cannot find a stall in a job that is not recorded. `gputui check -u` watches them."
)
_PIPE_WIDTH = 200
_POLL_SECONDS = 0.05
_GIVE_UP_SECONDS = 60  # without any further job's answer

EXAMPLES = (
    "gputui jobs                          Enter opens a job, and Esc comes back",
    "gputui jobs --json                   print them once",
    "gputui jobs --notify 'COMMAND'       hear of any job that stalls or fails",
    "gputui jobs --host 'gpu[01-04]'      without a scheduler",
    "gputui jobs --demo                   try it with no GPU and no Slurm",
)


class Options(ListOptions):
    order: Order
    once: bool
    json: bool
    csv: bool
    follow: bool


def _order(text: str) -> Order:
    for column in JOB_COLUMNS:
        if values.word(text) in (column.name, column.title.lower()):
            return Order(column)
    names = ", ".join(column.name for column in JOB_COLUMNS)
    raise ArgumentTypeError(f"'{text}' is not a column. Choose from {names}.")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_source_options(parser, LIST_INTERVAL)
    add_patience_option(parser)
    add_notify_option(parser, "each new warning, and each job that fails")
    names = ", ".join(column.name for column in JOB_COLUMNS)
    add("--sort", dest="order", metavar="COLUMN", type=_order, default=Order(), help=names)
    add("--readonly", action="store_true", help="never signal or pause a process")
    add("--no-bell", action="store_true", help="neither ring nor set the terminal's title")
    add("--mouse", action="store_true", help="clicks and the wheel, in place of text selection")
    add_profile_option(parser)
    add_look_options(parser)
    add_filter_options(parser)
    printing = parser.add_argument_group("printing, in place of the live view")
    add = printing.add_argument
    add("-1", "--once", action="store_true", help="as text; the default with no terminal")
    forms = printing.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="as one line")
    forms.add_argument("--csv", action="store_true", help="as a table")
    add("--follow", action="store_true", help="keep printing, once a minute")


def main(options: Options) -> int:
    prints = options.once or options.json or options.csv
    if options.notify and prints and not options.follow:
        raise BadUsage("--notify has to keep watching. Add --follow, or leave out the printing.")
    jobs = find_list(options, options.interval)
    if not (prints or options.follow) and os.isatty(0) and console.is_terminal(1):
        return show_list(jobs, options, options.order)
    with ExitStack() as cleanup:
        if notifier := options.notifier(console.warn):
            cleanup.callback(notifier.close)
            tell_of_news(jobs, notifier, echo=None if options.follow else _echo)
        cleanup.callback(jobs.stop)
        stopped = threading.Event()
        jobs.start(lambda _: None, stopped.set)
        _await_figures(jobs, options, stopped)
        _print(jobs, options, is_first=True)
        while options.follow and not stopped.wait(SQUEUE_SECONDS):
            _print(jobs, options, is_first=False)
        if notifier:  # as under nohup
            stopped.wait()
    if jobs.failure:
        raise jobs.failure
    return 0


def _echo(event: Event) -> None:
    console.warn(event.message)


def _await_figures(jobs: JobList, options: Options, stopped: threading.Event) -> None:
    share, deadline = -1.0, 0.0
    with console.ProgressBar("reaching your jobs", options.look()) as progress:
        while jobs.share_seen < 1 and not stopped.wait(_POLL_SECONDS):
            if jobs.share_seen != share:
                share, deadline = jobs.share_seen, time.monotonic() + _GIVE_UP_SECONDS
            if time.monotonic() > deadline:
                break
            progress(share)
    if jobs.failure:
        raise jobs.failure
    if jobs.has_no_answer and not (options.follow or options.notify):
        raise Failure(jobs.notice or f"gave up waiting for {jobs.waiting_for}.")


def _was_seen_once(row: JobRow) -> bool:
    is_unwatched = row.job.state == RUNNING and not row.has_a_graph
    return is_unwatched or any(map(_was_seen_once, row.elements))


def _print(jobs: JobList, options: Options, is_first: bool) -> None:
    rows = jobs.rows
    if options.json:
        console.write(jobs_json(in_order(rows, options.order)))
    elif options.csv:
        console.write(jobs_csv(in_order(rows, options.order), with_header=is_first))
    else:
        title = f"{jobs.label} {jobs.title}".strip()
        width = console.width(_PIPE_WIDTH)
        lines = jobs_lines(title, rows, options.order, width, jobs.if_empty)
        if not (options.follow or options.notify) and any(map(_was_seen_once, rows)):
            lines += [[], *paragraph(_ONE_LOOK, width, style=DIM)]
        console.print_lines([*lines, []] if options.follow else lines, options.look())
    jobs.tell_notice(console.warn)
    if jobs.remark and is_first:
        console.warn(jobs.remark)
