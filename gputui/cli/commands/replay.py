"""`gputui replay`."""

from __future__ import annotations

import os
from argparse import ArgumentParser

from gputui.base.errors import Failure
from gputui.cli.live import show
from gputui.cli.options.recorded import RecordedOptions, add_recorded_options, only, recording_path, selection_of
from gputui.cli.options.screen import ScreenOptions, add_screen_options
from gputui.cli.subject import Subject
from gputui.model.query import Query
from gputui.output import console
from gputui.recording import catalog
from gputui.sources.replay import Replay

EXAMPLES = (
    "gputui replay --last",
    "gputui replay --job 8054170 --since 03:00",
)


class Options(RecordedOptions, ScreenOptions):
    pass


def configure(parser: ArgumentParser) -> None:
    add_recorded_options(parser)
    add_screen_options(parser)


def main(options: Options) -> int:
    selection, warnings = selection_of(options), list[str]()
    # The default folder holds every job there ever was, and the newest is the likely one.
    last = options.last or not (options.path or options.dir or options.demo or selection != catalog.Selection())
    with recording_path(options) as path:
        with console.ProgressBar("reading", options.look()) as progress:
            parts = catalog.open_parts(path, warnings.append, summarize=last, progress=progress)
        if not (os.isatty(0) and console.is_terminal(1)):
            raise Failure("replay needs a terminal. `gputui report` prints a recording as text.")
        if last and (entries := catalog.entries(parts, selection)):
            writer = parts[-1].summary and parts[-1].summary.header
            whole_node = not options.last and writer and writer.kind == "record"
            selection = catalog.Selection(since=parts[-1].start - 86400) if whole_node else only(entries[0], selection)
        source = Replay(path, parts, selection)
        source.label = "DEMO REPLAY" if options.demo else source.label
        for warning in warnings:
            source.warn(warning)
        return show(Subject(source, Query()), options)
