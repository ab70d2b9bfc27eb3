"""`gputui replay`."""

from __future__ import annotations

import os
from argparse import ArgumentParser
from contextlib import suppress

from gputui.base.errors import Failure
from gputui.cli.live import show
from gputui.cli.options.recorded import RecordedOptions, add_recorded_options
from gputui.cli.options.screen import ScreenOptions, add_screen_options
from gputui.cli.subject import Subject
from gputui.model.query import Query
from gputui.output import console
from gputui.recording.catalog import Part, entries, recorded_patience
from gputui.recording.selection import Selection
from gputui.sources.replay import Replay

EXAMPLES = (
    "gputui replay --last",
    "gputui replay --job 8054170 --since 03:00",
    "gputui replay gpu_log.csv",
)

_NODE_SECONDS = 86400  # of a recorded node, when nothing is asked for


class Options(RecordedOptions, ScreenOptions):
    patience: float  # once the recording is open


def configure(parser: ArgumentParser) -> None:
    add_recorded_options(parser)
    add_screen_options(parser)


def main(options: Options) -> int:
    selection = options.selection()
    warnings: list[str] = []
    # The default folder holds every job there ever was, and the newest is the likely one.
    unasked = not options.named_paths() and not options.demo and selection == Selection()
    newest = options.last or unasked
    with options.catalog(warnings.append) as catalog:
        with console.ProgressBar("reading", options.look()) as progress:
            parts = catalog.parts(summarize=newest, progress=progress)
        if catalog.inputs.took_standard_input:
            _take_keys_from_terminal()
        if not (os.isatty(0) and console.is_terminal(1)):
            raise Failure("replay needs a terminal. `gputui report` prints a recording as text.")
        if unasked and not options.last and _is_of_a_node(parts[-1]):
            selection = Selection(since=parts[-1].start - _NODE_SECONDS)
        elif newest and (jobs := entries(parts, selection)):
            selection = selection.only(jobs[0])
        options.patience = options.patience or recorded_patience(parts, selection)
        source = Replay(catalog, parts, selection)
        if options.demo:
            source.label = "DEMO REPLAY"
        for warning in warnings:
            source.warn(warning)
        return show(Subject(source, Query()), options)


def _is_of_a_node(part: Part) -> bool:
    return part.header is not None and part.header.kind == "record"


def _take_keys_from_terminal() -> None:
    with suppress(OSError), open("/dev/tty", "rb+", buffering=0) as terminal:
        os.dup2(terminal.fileno(), 0)
