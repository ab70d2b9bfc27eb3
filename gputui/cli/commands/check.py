"""`gputui check`: watches for a while, and prints a summary for a support ticket."""

from __future__ import annotations

import signal
import time
from argparse import ArgumentParser
from functools import partial

from msgspec.structs import replace

from gputui import __version__
from gputui.base.errors import NEGATIVE_ANSWER, Failure
from gputui.cli import values
from gputui.cli.options.filters import add_filter_options, check_filters
from gputui.cli.options.look import LookOptions, add_look_options
from gputui.cli.options.patience import PATIENCE_HELP
from gputui.cli.options.source import SourceOptions, add_source_options
from gputui.cli.subject import Subject, with_subject
from gputui.model import codec
from gputui.model.finding import Finding
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.output.report import summary_lines
from gputui.render.line import DIM, paragraph
from gputui.report.reporter import Reporter
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream

_LEAST_SAMPLES = 10
_START_SECONDS = 30

EXAMPLES = (
    "gputui check",
    "gputui check --for 2m --job 8054170",
)


class Options(SourceOptions, LookOptions):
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
    parser.add_argument(
        "--patience",
        metavar="DURATION",
        type=values.duration,
        help=f"{PATIENCE_HELP} (default a third of --for)",
    )
    add_look_options(parser)
    add_filter_options(parser)


def main(options: Options) -> int:
    options.interval = max(min(options.interval, options.seconds / _LEAST_SAMPLES), 0.1)
    return with_subject(options, partial(_check, options), options.interval, WARM_UP_SECONDS)


def _forgiving_pauses(finding: Finding, last: Snapshot) -> Finding:
    """The patience here is short enough for a checkpoint or a start-up to outlast it."""
    alive = finding.concerns_any(last.processes)
    if finding.kind in ("stalled", "idle") and finding.until and alive:
        return replace(finding, severity="note", advice="It then went to work, so this was probably only a pause.")
    return finding


def _check(options: Options, subject: Subject) -> int:
    source, query = subject
    reporter, look = Reporter(options.patience or options.seconds / 3), options.look()
    latest: dict[str, Snapshot] = {}
    began = time.monotonic()
    stream = Stream(source, console.warn)
    signal.signal(signal.SIGINT, lambda *_: stream.interrupt())  # for a summary of what was seen so far
    with console.ProgressBar("watching", look, delay=0) as progress:
        for snapshot in stream.read(options.seconds, _START_SECONDS):
            if not latest and not source.hosts:
                check_filters(query, snapshot)
            latest[snapshot.host] = snapshot
            reporter.add(query.scope(snapshot))
            progress((time.monotonic() - began) / options.seconds)
    silent = [host for host in source.hosts or latest if host not in latest or latest[host].error]
    for host in silent:
        console.warn(f"{host}: {latest[host].error if host in latest else 'no answer'}")
    report = reporter.report(",".join(query.jobs) or None)
    if report is None:
        raise Failure("no host gave a sample." if silent else f"no GPU process matches {query.describe()}.")
    report.findings = [_forgiving_pauses(finding, latest[finding.host]) for finding in report.findings]
    if options.json:
        console.write(codec.encode(report))
    else:
        width = min(console.width(100), 100)
        lines = summary_lines(report, " ".join(filter(None, [source.label, "GPU check"])), width)
        drivers = ", ".join(sorted({f"driver {s.driver}, CUDA {s.cuda}" for s in latest.values() if s.driver}))
        troubled = {
            (finding.host, index) for finding in report.findings for index in finding.gpus if finding.is_trouble
        }
        uuids = [
            f"{gpu.host} GPU {gpu.index} is {gpu.uuid}"
            for gpu in report.gpus
            if (gpu.host, gpu.index) in troubled and gpu.uuid
        ]
        about = [*uuids, f"{drivers}, gputui {__version__}"]
        console.print_lines([*lines, [], *(line for text in about for line in paragraph(text, width, style=DIM))], look)
    if any(finding.is_trouble for finding in report.findings):
        return NEGATIVE_ANSWER
    return 1 if silent else 0
