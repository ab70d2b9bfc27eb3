"""What `replay` and `report` share: finding the recording, and the part of it that was asked for."""

from __future__ import annotations

import math
import os
import time
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gputui.base import units
from gputui.base.errors import BadUsage
from gputui.base.text import listed
from gputui.base.times import parse_end, parse_time
from gputui.cli import values
from gputui.cli.options.common import add_patience_option
from gputui.cli.options.source import FilterOptions, add_filter_options
from gputui.model.thresholds import PATIENCE_SECONDS
from gputui.recording.catalog import Catalog
from gputui.recording.format import default_folder
from gputui.recording.inputs import Inputs
from gputui.recording.nvidia_smi.fields import LogColumns
from gputui.recording.nvidia_smi.recognition import LogHints
from gputui.recording.selection import Selection


class RecordedOptions(FilterOptions):
    patience: float | None
    paths: list[str]
    dir: str | None
    last: bool
    since: str | None
    until: str | None
    demo: bool
    query_gpu: LogColumns | None
    interval: float | None

    def selection(self) -> Selection:
        since, until = 0.0, math.inf
        if self.since:
            since = parse_time(self.since, time.time())
        if self.until:
            until = parse_end(self.until, time.time(), since)
        if since > until:
            first, last = units.date_and_time(since), units.date_and_time(until)
            raise BadUsage(f"--since ({first}) is later than --until ({last}).")
        return Selection(self.query(by_uid=True), since, until)

    def named_paths(self) -> list[Path]:
        names = list(self.paths)
        if self.dir:
            names.append(self.dir)
        return [Path(os.path.expanduser(name)) for name in names]

    @contextmanager
    def catalog(self, warn: Callable[[str], None], jobs: Sequence[str] = ()) -> Iterator[Catalog]:
        """`jobs` are wanted beside those of --job."""
        if self.query_gpu and self.query_gpu.unknown:
            warn(f"--query-gpu: making no use of {listed(self.query_gpu.unknown)}")
        with ExitStack() as stack:
            paths = self.named_paths()
            if self.demo:
                from gputui.cli.demo_recording import demo_folder

                paths = [stack.enter_context(demo_folder([*self.query().jobs, *jobs]))]
            hints = LogHints(self.query_gpu, self.interval)
            yield Catalog(stack.enter_context(Inputs(paths or [default_folder()], hints)), warn)


def add_recorded_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        metavar="PATH",
        nargs="*",
        help="folders, recordings, nvidia-smi's logs, or - (default: where `run` and `record` write)",
    )
    add("--dir", help=SUPPRESS)  # PATH, under the name that `run` and `record` give it
    add("--last", action="store_true", help="the newest job or run")
    add(
        "--since",
        metavar="TIME",
        type=values.moment,
        help="such as 2h, 03:00, yesterday or '2026-01-31 17:36'",
    )
    add("--until", metavar="TIME", type=values.moment, help="likewise")
    add("--demo", action="store_true", help="use a simulated recording")
    usual = units.duration(PATIENCE_SECONDS)
    add_patience_option(parser, f"as the run was recorded, or {usual}")
    add_filter_options(parser)
    add = parser.add_argument_group("for nvidia-smi's logs").add_argument
    add("--query-gpu", metavar="FIELDS", type=_fields, help="the columns of a CSV with no header")
    add(
        "-n",
        "--interval",
        metavar="SECONDS",
        type=values.interval,
        help="between the samples of a log with no times",
    )


def _fields(text: str) -> LogColumns:
    columns = LogColumns.of_header(text)
    if columns is None:
        raise ArgumentTypeError(
            f"'{text}' names no reading. Give the fields as nvidia-smi took them, "
            "such as timestamp,index,utilization.gpu,memory.used."
        )
    return columns
