"""`gputui record`."""

from __future__ import annotations

import os
import signal
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from gputui.base.errors import Failure
from gputui.cli import values
from gputui.cli.options.common import (
    RECORDING_INTERVAL,
    FileOptions,
    NotifyOptions,
    PatienceOptions,
    add_file_options,
    add_notify_option,
    add_patience_option,
)
from gputui.cli.options.source import (
    SourceOptions,
    add_filter_options,
    add_source_options,
    check_filters,
)
from gputui.cli.subject import Subject, with_subject
from gputui.output import console
from gputui.pipeline import Pipeline, Sink
from gputui.recording.writer import HostWriters
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream

EXAMPLES = ("gputui record --for 8h -u", "gputui record --shared --keep 6months")


class Options(SourceOptions, FileOptions, PatienceOptions, NotifyOptions):
    seconds: float | None
    textfile: str | None


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=values.duration,
        help="stop after this long",
    )
    add_file_options(parser, "the host's older recordings")
    add("--textfile", metavar="FILE", help="also keep this file current for node_exporter")
    add_notify_option(parser)
    add_patience_option(parser)
    add_source_options(parser, RECORDING_INTERVAL)
    add_filter_options(parser)


def main(options: Options) -> int:
    use = partial(_record, options)
    return with_subject(options, use, options.interval, WARM_UP_SECONDS, waits=True)


def _record(options: Options, subject: Subject) -> int:
    source, query = subject
    warn = console.WarnOnce()
    writers = HostWriters(options.folder(), options.shared, options.keep, console.warn)
    stream = Stream(source, warn)
    _stop_on_signals(stream)
    with ExitStack() as stack:
        pipeline = _pipeline(options, subject, warn, stack)
        stack.callback(writers.close)
        for snapshot in stream.read(options.seconds):
            if pipeline:
                pipeline.add(snapshot)
            if snapshot.error:
                warn(f"{snapshot.host}: {snapshot.error}")
                continue
            if not writers.hosts and not source.hosts:
                check_filters(query, snapshot)
            if not writers.hosts and os.isatty(2):
                warn(f"recording in {writers.folder}; Ctrl-C stops")
            writers.add(query.narrow(snapshot))
    for host in source.hosts:
        if host not in writers.hosts:
            warn(f"{host}: nothing was recorded")
    source.tell_notice(warn)
    if not writers.hosts:
        raise Failure("nothing was recorded.")
    if writers.failing:
        raise Failure("the last samples were not recorded.")
    return 0


def _stop_on_signals(stream: Stream) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stream.interrupt())


def _pipeline(
    options: Options, subject: Subject, warn: Callable[[str], None], stack: ExitStack
) -> Pipeline | None:
    """None if nothing wants findings. The stack closes the sinks."""
    sinks: list[Sink] = []
    if notifier := options.notifier(console.warn):
        stack.callback(notifier.close)
        sinks.append(notifier.watch(subject.query))
    if options.textfile:
        from gputui.output.prometheus import Textfile

        textfile = Textfile(options.textfile, subject.query, len(subject.source.hosts), warn)
        sinks.append(stack.enter_context(closing(textfile)).add)
    return Pipeline(options.patience, sinks=sinks) if sinks else None
