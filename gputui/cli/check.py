"""`gputui check`: watches for a while, and prints a summary for a support ticket."""

from __future__ import annotations

import signal
import time
from argparse import Namespace
from functools import partial

from msgspec.structs import replace

from gputui import __version__, codec
from gputui.cli.options import check_filters, look_of
from gputui.cli.subject import Subject, with_subject
from gputui.draw.line import DIM, paragraph
from gputui.errors import NEGATIVE_ANSWER, Failure
from gputui.model import Finding, Snapshot
from gputui.output import console
from gputui.output.report import summary_lines
from gputui.recording.report import Reporter
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream

_LEAST_SAMPLES = 10
_START_SECONDS = 30


def main(options: Namespace) -> int:
    options.interval = max(min(options.interval, options.seconds / _LEAST_SAMPLES), 0.1)
    return with_subject(options, partial(_check, options), options.interval, WARM_UP_SECONDS)


def _forgiving_pauses(finding: Finding, last: Snapshot) -> Finding:
    """The patience here is short enough for a checkpoint or a start-up to outlast it."""
    alive = finding.concerns_any(last.processes)
    if finding.kind in ("stalled", "idle") and finding.until and alive:
        return replace(finding, severity="note", advice="It then went to work, so this was probably only a pause.")
    return finding


def _check(options: Namespace, subject: Subject) -> int:
    source, query = subject
    reporter, look = Reporter(options.patience or options.seconds / 3), look_of(options)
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
