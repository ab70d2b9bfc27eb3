"""The options of the live view, on a node or on a recording."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.cli import values
from gputui.cli.options.look import LookOptions, add_look_options
from gputui.cli.options.patience import PatienceOptions
from gputui.model.columns import COLUMNS, Column


class ScreenOptions(LookOptions, PatienceOptions):
    sort: Column | None
    mouse: bool


def add_screen_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    names = ", ".join(column.name for column in COLUMNS)
    add("--sort", metavar="COLUMN", type=values.column, help=names)
    add("--mouse", action="store_true", help="clicks and the wheel, in place of text selection")
    add_look_options(parser)
