"""What to watch, and how often."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.cli import values
from gputui.cli.options.filters import FilterOptions


class SourceOptions(FilterOptions):
    interval: float
    host: list[str] | None
    remote_command: str | None
    demo: bool


def add_source_options(parser: ArgumentParser, interval: float = 1) -> None:
    add = parser.add_argument
    values.add_interval_option(parser, interval)
    add(
        "--host",
        metavar="HOSTS",
        action="append",
        help="watch these over ssh, such as 'gpu[01-04],box'",
    )
    add("--remote-command", metavar="COMMAND", help="how to start gputui on other hosts")
    add("--demo", action="store_true", help="use a simulated node")
