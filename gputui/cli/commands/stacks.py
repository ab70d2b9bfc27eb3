"""`gputui stacks`: where each rank is in its code."""

from __future__ import annotations

import queue
from argparse import ArgumentParser
from functools import partial

from gputui.base.errors import Failure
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
from gputui.model.query import Query
from gputui.model.snapshot import VERSION, Snapshot
from gputui.model.stacks import StackGroup
from gputui.output import console
from gputui.render.stacks import stack_lines
from gputui.sources.source import WARM_UP_SECONDS, Source
from gputui.sources.stacks import ask_for_stacks
from gputui.sources.stream import Stream

_START_SECONDS = 30
_PIPE_WIDTH = 200

EXAMPLES = (
    "gputui stacks --job 8054170",
    "gputui stacks --pid 7718 --full",
)


class Options(SourceOptions, LookOptions):
    json: bool
    full: bool
    native: bool


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print the groups as JSON, with every frame and thread")
    add("--full", action="store_true", help="also print every frame and thread of each group")
    add(
        "--native",
        action="store_true",
        help="read C and C++ stacks, which pauses each thread briefly",
    )
    add_source_options(parser)
    add_look_options(parser)
    add_filter_options(parser)


def main(options: Options) -> int:
    return with_subject(options, partial(_print_stacks, options), options.interval, WARM_UP_SECONDS)


def _print_stacks(options: Options, subject: Subject) -> int:
    source, query = subject
    latest: dict[str, Snapshot] = {}
    # The hosts stay connected only while the stream is open.
    snapshots = Stream(source, console.warn).read(start_limit=_START_SECONDS)
    try:
        for snapshot in snapshots:
            if not source.hosts:
                check_filters(query, snapshot)
            latest[snapshot.host] = snapshot
            if len(latest) >= len(source.hosts):
                break
        answered = _answered(latest)
        groups = _stacks_of(source, _chosen_rows(answered, query), options.native)
    finally:
        source.stop()
    if options.json:
        console.write(codec.encode({"version": VERSION, "groups": groups}))
    else:
        lines = stack_lines(groups, console.width(_PIPE_WIDTH), options.full)
        console.print_lines(lines, options.look())
    if len(answered) < len(source.hosts) or all(group.error for group in groups):
        return 1
    return 0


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


def _stacks_of(source: Source, rows: list[Row], native: bool) -> list[StackGroup]:
    result: queue.SimpleQueue[list[StackGroup]] = queue.SimpleQueue()
    ask_for_stacks(source, rows, result.put, native)
    return result.get()
