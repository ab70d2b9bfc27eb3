"""What `replay` and `report` share: finding the recording, and the part of it that was asked for."""

from __future__ import annotations

import math
import tempfile
import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from gputui.base import units
from gputui.base.errors import BadUsage
from gputui.base.times import parse_end, parse_time
from gputui.cli import values
from gputui.cli.options.filters import FilterOptions, add_filter_options
from gputui.cli.options.patience import PatienceOptions, add_patience_option
from gputui.output import console
from gputui.recording.catalog import Selection
from gputui.recording.format import Header, default_folder
from gputui.recording.summary import Entry
from gputui.recording.writer import Writer
from gputui.sources.demo import node as demo

_DEMO_SECONDS, _DEMO_INTERVAL, _DEMO_STALL_SECONDS = 2 * 3600, 15, 5000


class RecordedOptions(FilterOptions, PatienceOptions):
    path: str | None
    dir: str | None
    last: bool
    since: str | None
    until: str | None
    demo: bool


def add_recorded_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", nargs="?", help="a folder or one file (default: where `run` and `record` write)")
    add("--dir", help=SUPPRESS)  # PATH, under the name that `run` and `record` give it
    add("--last", action="store_true", help="the newest job or run")
    add("--since", metavar="TIME", type=values.moment, help="such as 2h, 03:00, yesterday or '2026-01-31 17:36'")
    add("--until", metavar="TIME", type=values.moment, help="likewise")
    add("--demo", action="store_true", help="use a simulated recording")
    add_patience_option(parser)
    add_filter_options(parser)


@contextmanager
def recording_path(options: RecordedOptions) -> Iterator[Path]:
    if not options.demo:
        given = options.path or options.dir
        yield Path(given).expanduser() if given else default_folder()
        return
    with tempfile.TemporaryDirectory(prefix="gputui-demo-") as folder:
        writer, start = Writer(Path(folder), Header.new("record"), False, console.warn), time.time() - _DEMO_SECONDS
        for seconds in range(0, _DEMO_SECONDS + 1, _DEMO_INTERVAL):
            writer.add(demo.snapshot(start, seconds, _DEMO_INTERVAL, _DEMO_STALL_SECONDS))
        writer.close()
        yield Path(folder)


def selection_of(options: RecordedOptions) -> Selection:
    since = parse_time(options.since, time.time()) if options.since else 0
    until = parse_end(options.until, time.time(), since) if options.until else math.inf
    if since > until:
        raise BadUsage(f"--since ({units.date_and_time(since)}) is later than --until ({units.date_and_time(until)}).")
    return Selection(options.query(by_uid=True), since, until)


def only(entry: Entry, selection: Selection) -> Selection:
    return replace(selection, query=replace(selection.query, jobs=(entry.id,)))
