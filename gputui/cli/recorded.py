"""What `replay` and `report` share: finding the recording, and the part of it that was asked for."""

from __future__ import annotations

import math
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from gputui import units
from gputui.cli.options import query_of
from gputui.errors import BadUsage
from gputui.output import console
from gputui.recording.catalog import Selection
from gputui.recording.format import Header, default_folder
from gputui.recording.summary import Entry
from gputui.recording.writer import Writer
from gputui.sources import demo
from gputui.times import parse_end, parse_time

_DEMO_SECONDS, _DEMO_INTERVAL, _DEMO_STALL_SECONDS = 2 * 3600, 15, 5000


@contextmanager
def recording_path(options: Namespace) -> Iterator[Path]:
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


def selection_of(options: Namespace) -> Selection:
    since = parse_time(options.since, time.time()) if options.since else 0
    until = parse_end(options.until, time.time(), since) if options.until else math.inf
    if since > until:
        raise BadUsage(f"--since ({units.date_and_time(since)}) is later than --until ({units.date_and_time(until)}).")
    return Selection(query_of(options, by_uid=True), since, until)


def only(entry: Entry, selection: Selection) -> Selection:
    return replace(selection, query=replace(selection.query, jobs=(entry.id,)))
