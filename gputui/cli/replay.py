"""`gputui replay`."""

from __future__ import annotations

import os
from argparse import Namespace

from gputui.cli.live import show
from gputui.cli.options import look_of
from gputui.cli.recorded import only, recording_path, selection_of
from gputui.cli.subject import Subject
from gputui.errors import Failure
from gputui.output import console
from gputui.query import Query
from gputui.recording import catalog
from gputui.sources.replay import Replay


def main(options: Namespace) -> int:
    selection, warnings = selection_of(options), list[str]()
    # The default folder holds every job there ever was, and the newest is the likely one.
    last = options.last or not (options.path or options.dir or options.demo or selection != catalog.Selection())
    with recording_path(options) as path:
        with console.ProgressBar("reading", look_of(options)) as progress:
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
