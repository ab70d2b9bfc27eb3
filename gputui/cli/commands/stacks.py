"""`gputui stacks`: where each rank is in its code, or where its time goes."""

from __future__ import annotations

import math
import queue
import signal
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial

from gputui.base import units
from gputui.base.errors import BadUsage, Failure
from gputui.cli import values
from gputui.cli.options.common import LookOptions, add_look_options
from gputui.cli.options.source import (
    SourceOptions,
    add_filter_options,
    add_source_options,
    check_filters,
)
from gputui.cli.subject import Subject, with_subject
from gputui.model import codec
from gputui.model.columns import Row
from gputui.model.job import job_key, known
from gputui.model.query import Query
from gputui.model.requests import LONGEST_PROFILE_SECONDS
from gputui.model.snapshot import VERSION, Snapshot
from gputui.model.stacks import StackGroup
from gputui.output import console
from gputui.render.line import ACCENT, paragraph
from gputui.render.stacks import profile_lines, stack_lines, who
from gputui.sources.source import WARM_UP_SECONDS, Source
from gputui.sources.stacks import Profiling, ask_for_stacks
from gputui.sources.stream import START_LIMIT_SECONDS, Stream

_PIPE_WIDTH = 200
_FOLDED_SECONDS = 10
_LONGEST_SECONDS = 3600

EXAMPLES = (
    "gputui stacks --job 8054170",
    "gputui stacks --pid 7718 --full",
    "gputui stacks --for 10s",
    "gputui stacks --folded > train.folded",
)


class Options(SourceOptions, LookOptions):
    json: bool
    full: bool
    native: bool
    seconds: float | None
    folded: bool


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print the groups as JSON, with every frame and thread")
    add("--full", action="store_true", help="also print every frame and thread of each group")
    add(
        "--native",
        action="store_true",
        help="read C and C++ stacks, which pauses each thread briefly",
    )
    add(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=values.duration,
        help="sample for that long, and print where the time goes",
    )
    add(
        "--folded",
        action="store_true",
        help=f"print the samples for flame graph tools (default --for {_FOLDED_SECONDS}s)",
    )
    add_source_options(parser)
    add_look_options(parser)
    add_filter_options(parser)


def main(options: Options) -> int:
    if options.folded and options.json:
        raise BadUsage("--folded and --json are two formats. Choose one.")
    if options.folded:
        options.seconds = options.seconds or _FOLDED_SECONDS
    if options.seconds and (options.native or options.full):
        raise BadUsage("--native and --full show one moment, and --for and --folded a while.")
    if options.seconds and options.seconds > _LONGEST_SECONDS:
        raise BadUsage(f"--for can be {units.duration(_LONGEST_SECONDS)} at most.")
    return with_subject(options, partial(_look, options), options.interval, WARM_UP_SECONDS)


def _look(options: Options, subject: Subject) -> int:
    source, query = subject
    latest: dict[str, Snapshot] = {}
    # The hosts stay connected only while the stream is open.
    stream = Stream(source, console.warn)
    snapshots = stream.read(start_limit=START_LIMIT_SECONDS)
    try:
        for snapshot in snapshots:
            if not source.hosts:
                check_filters(query, snapshot)
            latest[snapshot.host] = snapshot
            if len(latest) >= len(source.hosts):
                break
        answered = _answered(latest)
        rows = _chosen_rows(answered, query)
        if options.seconds:
            has_read = _print_profile(options, stream, snapshots, rows)
        else:
            has_read = _print_stacks(options, source, rows)
    finally:
        source.stop()
    return 0 if has_read and len(answered) >= len(source.hosts) else 1


def _answered(latest: dict[str, Snapshot]) -> list[Snapshot]:
    answered = []
    for host, snapshot in latest.items():
        if snapshot.error:
            console.warn(f"{host}: {snapshot.error}")
        else:
            answered.append(snapshot)
    if not answered:
        raise Failure("no host gave a sample.")
    return answered


def _chosen_rows(snapshots: list[Snapshot], query: Query) -> list[Row]:
    rows = []
    for snapshot in snapshots:
        for process in query.narrow(snapshot).processes:
            if process.type != "G" or query.pids:  # a desktop is nobody's job
                rows.append(Row(snapshot.host, process, snapshot.is_mine(process)))
    if not rows and query.describe():
        raise Failure(f"no GPU process matches {query.in_words()}.")
    if not rows:
        raise Failure("no process computes on a GPU.")
    return rows


def _print_stacks(options: Options, source: Source, rows: list[Row]) -> bool:
    """Whether any process could be read."""
    result: queue.SimpleQueue[list[StackGroup]] = queue.SimpleQueue()
    ask_for_stacks(source, rows, result.put, options.native)
    groups = result.get()
    if options.json:
        console.write(codec.encode({"version": VERSION, "groups": groups}))
    else:
        lines = stack_lines(groups, console.width(_PIPE_WIDTH), options.full)
        console.print_lines(lines, options.look())
    return not all(group.error for group in groups)


def _print_profile(
    options: Options, stream: Stream, snapshots: Iterator[Snapshot], rows: list[Row]
) -> bool:
    """Whether any process could be read."""
    profiling = Profiling(stream.source, rows, with_stacks=options.folded)
    readings = _sample(options, profiling, stream, _utilizations(snapshots, rows))
    groups = profiling.groups
    if not groups:
        raise Failure("it was interrupted before the first samples came in.")
    if options.folded:
        _print_folded(profiling, rows)
    elif options.json:
        console.write(codec.encode({"version": VERSION, "profile": groups}))
    else:
        width = console.width(_PIPE_WIDTH)
        title = f"{_average(readings, rows)}Where the time goes:"
        lines = profile_lines(groups, profiling.code, width)
        console.print_lines([*paragraph(title, width, style=ACCENT), *lines], options.look())
    return not all(group.error for group in groups)


def _sample(
    options: Options, profiling: Profiling, stream: Stream, utilizations: Iterator[list[float]]
) -> list[float]:
    """Returns the readings that came meanwhile. Ctrl-C leaves the rounds that are done."""
    seconds = math.ceil(options.seconds or 1)
    whole_rounds, rest = divmod(seconds, LONGEST_PROFILE_SECONDS)
    rounds = filter(None, [rest, *[LONGEST_PROFILE_SECONDS] * whole_rounds])

    def end_if_done() -> None:
        if profiling.is_done:
            stream.interrupt()

    signal.signal(signal.SIGINT, lambda *_: stream.interrupt())
    began = time.monotonic()
    profiling.start(rounds, end_if_done)
    readings = []
    with console.ProgressBar("sampling", options.look(), delay=0) as progress:
        for of_a_snapshot in utilizations:
            readings += of_a_snapshot
            progress((time.monotonic() - began) / seconds)
    profiling.stop()
    return readings


def _utilizations(snapshots: Iterator[Snapshot], rows: list[Row]) -> Iterator[list[float]]:
    keys = {(row.host, row.process.gpu) for row in rows}
    for snapshot in snapshots:
        gpus = [gpu for gpu in snapshot.gpus if (snapshot.host, gpu.index) in keys]
        yield known(gpus, "utilization_percent")


def _average(readings: list[float], rows: list[Row]) -> str:
    """As in "GPU 0 averages 31%. ". The GPUs of several jobs have no mean that says anything."""
    keys = {(row.host, row.process.gpu) for row in rows}
    if not readings or len({job_key(row.host, row.process) for row in rows}) > 1:
        return ""
    subject = f"GPU {rows[0].process.gpu} averages"
    if len(keys) > 1:
        subject = f"Its {len(keys)} GPUs average"
    return f"{subject} {units.mean_of(readings):.0f}%. "


def _print_folded(profiling: Profiling, rows: list[Row]) -> None:
    """Each stack begins with its process, so that a flame graph has a tower for each."""
    for group in profiling.groups:
        if problem := group.error or group.hint:
            console.warn(f"{who(group)}: {problem}")
    ranks = {(row.host, row.process.pid): row.process.rank for row in rows}
    lines = []
    for (host, pid, stack), count in sorted(profiling.folded.items()):
        rank = ranks.get((host, pid))
        root = f"{host} PID {pid}" if rank is None else f"rank {rank} ({host} PID {pid})"
        lines.append(f"{root};{stack} {count}\n")
    console.write("".join(lines).encode())
