"""`gputui check`: watches for a while, and prints a summary for a support ticket."""

from __future__ import annotations

import signal
import time
from argparse import ArgumentParser
from functools import partial
from queue import Empty, SimpleQueue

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
from gputui.model.columns import Row
from gputui.model.finding import Finding
from gputui.model.snapshot import Snapshot
from gputui.model.stacks import StackGroup
from gputui.output import console
from gputui.output.report import summary_lines
from gputui.render.line import DIM, Line, paragraph
from gputui.render.stacks import stack_lines
from gputui.report.figures import Report
from gputui.report.reporter import Reporter
from gputui.sources.source import WARM_UP_SECONDS, Source
from gputui.sources.stacks import ask_for_stacks
from gputui.sources.stream import Stream

_LEAST_SAMPLES = 20
_STACKS_SECONDS = 5
_WIDEST = 100
_START_SECONDS = 30
# For these, the administrators need to know which card it is.
_OF_THE_CARD = ("hardware", "throttled", "straggler")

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


class _HungJobs:
    """Asks for a job's stacks as soon as it is found hung, so that they are there when the watch ends."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._answers: dict[str, SimpleQueue[list[StackGroup]]] = {}  # by finding

    def ask_about(self, active: list[Finding], latest: dict[str, Snapshot]) -> None:
        for finding in active:
            is_hung = finding.kind in ("stalled", "waiting") and finding.is_trouble
            if is_hung and finding.id not in self._answers:
                answer = self._answers[finding.id] = SimpleQueue()
                ask_for_stacks(self._source, _readable_rows(finding, latest), answer.put)

    def stacks(self, active: list[Finding]) -> list[StackGroup]:
        """Of those that still are."""
        groups = []
        deadline = time.monotonic() + _STACKS_SECONDS
        for finding in active:
            if finding.id not in self._answers:
                continue
            try:
                groups += self._answers[finding.id].get(timeout=max(deadline - time.monotonic(), 0))
            except Empty:
                console.warn("a hung job's stacks were not read in time. Try gputui stacks.")
        return groups


def _readable_rows(finding: Finding, latest: dict[str, Snapshot]) -> list[Row]:
    """Other users' processes cannot be read, and are not asked about."""
    rows = []
    for place in finding.places:
        snapshot = latest[place.host]
        for process in snapshot.processes:
            is_mine = snapshot.is_mine(process)
            if process.pid in place.pids and (is_mine or snapshot.uid == 0):
                rows.append(Row(place.host, process, is_mine))
    return rows


def _check(options: Options, subject: Subject) -> int:
    source, query = subject
    reporter = Reporter(options.patience or options.seconds / 3)
    hung_jobs = _HungJobs(source)
    latest = _watch(options, subject, reporter, hung_jobs)
    silent = _silent_hosts(source, latest)
    for host, reason in silent.items():
        console.warn(f"{host}: {reason}")
    report = reporter.report(",".join(query.jobs) or None)
    if report is None and silent:
        raise Failure("no host gave a sample.")
    if report is None:
        raise Failure(f"no GPU process matches {query.in_words()}.")
    report.findings = [_forgiving_pauses(finding, latest) for finding in report.findings]
    report.not_judged += [f"{host}: {reason.rstrip('.')}." for host, reason in silent.items()]
    report.stacks = hung_jobs.stacks(reporter.analysis.ledger.active())
    if options.json:
        console.write(codec.encode(report))
    else:
        console.print_lines(_ticket_lines(report, source, latest), options.look())
    if any(finding.is_trouble for finding in report.findings):
        return NEGATIVE_ANSWER
    return 1 if silent else 0


def _watch(
    options: Options, subject: Subject, reporter: Reporter, hung_jobs: _HungJobs
) -> dict[str, Snapshot]:
    """Returns each host's last snapshot."""
    source, query = subject
    latest: dict[str, Snapshot] = {}
    began = time.monotonic()
    stream = Stream(source, console.warn)
    # For a summary of what was seen so far.
    signal.signal(signal.SIGINT, lambda *_: stream.interrupt())
    with console.ProgressBar("watching", options.look(), delay=0) as progress:
        for snapshot in stream.read(options.seconds, _START_SECONDS):
            if not latest and not source.hosts:
                check_filters(query, snapshot)
            latest[snapshot.host] = snapshot
            reporter.add(query.scope(snapshot))
            hung_jobs.ask_about(reporter.analysis.ledger.active(), latest)
            progress((time.monotonic() - began) / options.seconds)
    return latest


def _silent_hosts(source: Source, latest: dict[str, Snapshot]) -> dict[str, str]:
    """With the reason for each."""
    silent = {}
    for host in source.hosts or latest:
        reason = latest[host].error if host in latest else "no answer"
        if reason:
            silent[host] = reason
    return silent


def _forgiving_pauses(finding: Finding, latest: dict[str, Snapshot]) -> Finding:
    """The patience here is short enough for a checkpoint to outlast it."""
    if finding.kind not in ("stalled", "idle") or finding.until is None or not finding.is_trouble:
        return finding
    if not finding.concerns_any(latest[finding.host].processes):
        return finding
    advice = "It then went to work, so this was probably only a pause."
    return replace(finding, severity="note", advice=advice)


def _ticket_lines(report: Report, source: Source, latest: dict[str, Snapshot]) -> list[Line]:
    width = min(console.width(_WIDEST), _WIDEST)
    lines = summary_lines(report, f"{source.label or ''} GPU check".strip(), width)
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
