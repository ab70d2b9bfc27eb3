"""`gputui record`."""

from __future__ import annotations

import os
import signal
from argparse import ArgumentParser
from functools import partial

from gputui.base.errors import Failure
from gputui.cli import values
from gputui.cli.options.files import RECORDING_INTERVAL, FileOptions, add_file_options
from gputui.cli.options.filters import add_filter_options, check_filters
from gputui.cli.options.source import SourceOptions, add_source_options
from gputui.cli.subject import Subject, with_subject
from gputui.output import console
from gputui.recording import retention
from gputui.recording.format import Header
from gputui.recording.writer import Writer, make_folder
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream

EXAMPLES = ("gputui record --for 8h -u",)


class Options(SourceOptions, FileOptions):
    seconds: float | None
    keep: float


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--for", dest="seconds", metavar="DURATION", type=values.duration, help="stop after this long")
    parser.add_argument(
        "--keep",
        metavar="DURATION",
        type=values.retention,
        default=30 * 86400.0,
        help="delete its own older files (default 30d)",
    )
    add_file_options(parser)
    add_source_options(parser, RECORDING_INTERVAL)
    add_filter_options(parser)


def main(options: Options) -> int:
    return with_subject(options, partial(_record, options), options.interval, WARM_UP_SECONDS)


def _record(options: Options, subject: Subject) -> int:
    source, query = subject
    folder, header, warn = options.folder(), Header.new("record"), console.WarnOnce()
    try:
        make_folder(folder, options.shared)
    except OSError as error:
        raise Failure(f"cannot record in {folder}: {error.strerror}. Choose another with --dir.") from None
    stream = Stream(source, warn)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stream.interrupt())
    writers: dict[str, Writer] = {}
    try:
        for snapshot in stream.read(options.seconds):
            if snapshot.error:
                warn(f"{snapshot.host}: {snapshot.error}")
                continue
            if not writers and not source.hosts:
                check_filters(query, snapshot)
            if not writers and os.isatty(2):
                warn(f"recording in {folder}; Ctrl-C stops")
            if snapshot.host not in writers:
                writers[snapshot.host] = Writer(folder, header, options.shared, console.warn)
            writer = writers[snapshot.host]
            files = writer.files
            writer.add(query.narrow(snapshot))
            if writer.files > files:
                retention.expire(folder, snapshot.host, options.keep)
    finally:
        for writer in writers.values():
            writer.close()
    for host in source.hosts:
        if host not in writers:
            warn(f"{host}: nothing was recorded")
    if source.notice:
        warn(source.notice)
    if not writers or any(writer.failing for writer in writers.values()):
        raise Failure("the last samples were not recorded." if writers else "nothing was recorded.")
    return 0
