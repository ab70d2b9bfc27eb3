"""`gputui check`: watches for a while, and prints a summary for a support ticket."""

from __future__ import annotations

import time
from argparse import Namespace
from functools import partial

from gputui import __version__, codec
from gputui.cli.options import check_gpu_names, look_of
from gputui.cli.subject import Subject, with_subject
from gputui.draw.line import DIM, paragraph
from gputui.errors import NEGATIVE_ANSWER, Failure
from gputui.model import Snapshot
from gputui.output import console
from gputui.output.report import summary_lines
from gputui.recording.report import Reporter
from gputui.sources.feed import Stream

_LEAST_SAMPLES = 10
_WARM_UP_SECONDS = 0.2
_START_SECONDS = 30


def main(options: Namespace) -> int:
    options.interval = max(min(options.interval, options.seconds / _LEAST_SAMPLES), 0.1)
    return with_subject(options, partial(_check, options), options.interval, _WARM_UP_SECONDS)


def _check(options: Namespace, subject: Subject) -> int:
    source, query = subject
    reporter, look = Reporter(options.patience or options.seconds / 3), look_of(options)
    latest: dict[str, Snapshot] = {}
    began = time.monotonic()
    with console.ProgressBar("watching", look, delay=0) as progress:
        for snapshot in Stream(source, console.warn).read(options.seconds, _START_SECONDS):
            if not latest and not source.hosts:
                check_gpu_names(query, snapshot)
            latest[snapshot.host] = snapshot
            reporter.add(query.scope(snapshot))
            progress((time.monotonic() - began) / options.seconds)
    silent = [host for host in source.hosts or latest if host not in latest or latest[host].error]
    for host in silent:
        console.warn(f"{host}: {latest[host].error if host in latest else 'no answer'}")
    report = reporter.report(",".join(query.jobs) or None)
    if report is None:
        raise Failure("no host answered." if silent else f"no GPU process matches {query.describe()}.")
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
