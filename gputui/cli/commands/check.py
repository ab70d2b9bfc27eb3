"""`gputui check`: watches for a while, and prints a summary for a support ticket."""

from __future__ import annotations

import signal
import threading
import time
from argparse import ArgumentParser
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gputui import __version__
from gputui.base.errors import NEGATIVE_ANSWER, Failure
from gputui.check import Check
from gputui.cli import values
from gputui.cli.options.common import (
    LookOptions,
    ProfileOptions,
    add_look_options,
    add_patience_option,
    add_profile_option,
)
from gputui.cli.options.source import (
    SourceOptions,
    add_filter_options,
    add_source_options,
    check_filters,
)
from gputui.cli.subject import Subject, with_subject
from gputui.model import codec
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.output.report import summary_lines
from gputui.render.line import DIM, Line, paragraph
from gputui.render.stacks import profile_lines, stack_lines
from gputui.report.figures import Report
from gputui.sources.source import WARM_UP_SECONDS, Source
from gputui.sources.stream import START_LIMIT_SECONDS, Stream

if TYPE_CHECKING:
    from gputui.slurm.my_jobs import MyJobs

_LEAST_SAMPLES = 20
_WIDEST = 100
_OVERTIME_SECONDS = 10  # for a profile that is under way at the end
_LAST_SAMPLE_SECONDS = 0.1  # so that the one that is due at the very end counts
# For these, the administrators need to know which card it is.
_OF_THE_CARD = ("hardware", "throttled", "straggler")

EXAMPLES = (
    "gputui check",
    "gputui check --for 2m --job 8054170",
    "gputui check -u                     from a login node: each of your jobs",
)


class Options(SourceOptions, ProfileOptions, LookOptions):
    seconds: float
    json: bool
    patience: float | None


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=values.duration,
        default=30.0,
        help="how long to watch (default 30s)",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_source_options(parser)
    add_patience_option(parser, "a third of --for")
    add_profile_option(parser)
    add_look_options(parser)
    add_filter_options(parser)


def main(options: Options) -> int:
    options.interval = max(min(options.interval, options.seconds / _LEAST_SAMPLES), 0.1)
    use_all = partial(_check_all, options) if options.user else None
    use = partial(_check, options)
    return with_subject(options, use, options.interval, WARM_UP_SECONDS, use_all=use_all)


def _patience(options: Options) -> float:
    return options.patience or options.seconds / 3


def _new_check(options: Options, source: Source, query: Query) -> Check:
    looks_inside = not options.no_profile
    return Check(source, query, _patience(options), console.warn, looks_inside)


def _check(options: Options, subject: Subject) -> int:
    check = _new_check(options, *subject)
    _watch(options, subject, check)
    return _print(options, check, subject.source)


def _check_all(options: Options, my_jobs: MyJobs) -> int | None:
    """The gravest of the jobs' statuses."""
    from gputui.cli.check_each import EachJobChecked
    from gputui.cli.job_lists import refuse_other_users
    from gputui.sources.jobs.slurm import ListSettings
    from gputui.sources.remote.routes import AgentCommand

    if not my_jobs.queued:
        return None
    query = options.query()
    refuse_other_users(query)
    settings = ListSettings(
        AgentCommand(options.interval, options.remote_command), _patience(options)
    )
    each = EachJobChecked(
        my_jobs,
        settings,
        lambda job: _new_check(options, job, replace(query, jobs=(job.job.number,))),
    )
    statuses: list[int] = []
    with closing(each):
        with console.ProgressBar("watching", options.look(), delay=0) as progress:
            each.watch(options.seconds, progress)
        for job, check in sorted(each.checks.items(), key=lambda pair: int(pair[0].job.number)):
            if statuses and not options.json:
                console.write(b"\n")
            try:
                statuses.append(_print(options, check, job))
            except Failure as failure:
                console.warn(f"job {job.job.id}: {failure}")
                statuses.append(failure.status)
    if not statuses:
        raise Failure("no GPU job of yours ran in that time. `gputui jobs` says why they wait.")
    return max(statuses)


def _print(options: Options, check: Check, source: Source) -> int:
    report = check.report()
    if options.json:
        console.write(codec.encode(report))
    else:
        console.print_lines(_ticket_lines(report, source, check.latest), options.look())
    if any(finding.is_trouble for finding in report.findings):
        return NEGATIVE_ANSWER
    return 1 if check.silent_hosts() else 0


def _watch(options: Options, subject: Subject, check: Check) -> None:
    source, query = subject
    began = time.monotonic()
    stream = Stream(source, console.warn)
    # For a summary of what was seen so far.
    signal.signal(signal.SIGINT, lambda *_: stream.interrupt())

    def end_unless_profiling() -> None:
        if not check.awaits_a_profile:
            stream.interrupt()

    ending = threading.Timer(options.seconds + _LAST_SAMPLE_SECONDS, end_unless_profiling)
    ending.daemon = True
    with console.ProgressBar("watching", options.look(), delay=0) as progress:
        for snapshot in stream.read(options.seconds + _OVERTIME_SECONDS, START_LIMIT_SECONDS):
            if not check.latest:
                ending.start()
                if not source.hosts:
                    check_filters(query, snapshot)
            check.add(snapshot)
            if ending.finished.is_set() and not check.awaits_a_profile:
                return
            progress((time.monotonic() - began) / options.seconds)


def _ticket_lines(report: Report, source: Source, latest: dict[str, Snapshot]) -> list[Line]:
    width = min(console.width(_WIDEST), _WIDEST)
    lines = summary_lines(report, f"{source.label or ''} GPU check".strip(), width)
    for finding in report.findings:
        if any(not group.hint for group in finding.profile) and finding.until is None:
            lines += [[], *profile_lines(finding.profile, {}, width)]
    if report.stacks:
        lines += [[], *stack_lines(report.stacks, width)]
    lines.append([])
    faults = [each for each in report.findings if each.is_trouble and each.kind in _OF_THE_CARD]
    for gpu in report.gpus:
        if gpu.uuid and any(fault.concerns_gpu(gpu.host, gpu.index) for fault in faults):
            lines += paragraph(f"{gpu.host} GPU {gpu.index} is {gpu.uuid}", width, style=DIM)
    drivers = {f"driver {each.driver}, CUDA {each.cuda}" for each in latest.values() if each.driver}
    versions = ", ".join([*sorted(drivers), f"gputui {__version__}"])
    return lines + paragraph(versions, width, style=DIM)
