"""The options of the live view, on a node or on a recording."""

from __future__ import annotations

from argparse import ArgumentParser

from msgspec.structs import replace

from gputui.cli import values
from gputui.cli.options.common import (
    LookOptions,
    NotifyOptions,
    PatienceOptions,
    ProfileOptions,
    add_look_options,
    add_notify_option,
    add_profile_option,
)
from gputui.model.columns import COLUMNS, Column
from gputui.model.table import Grouping, Order, TableSettings

_AS_MANY_AS_FIT = "auto"


class ScreenOptions(LookOptions, PatienceOptions):
    sort: Column | None
    columns: tuple[Column, ...] | None
    group: str | None
    mouse: bool

    def table_settings(self, saved: TableSettings | None = None) -> TableSettings:
        """The flags override what was saved."""
        table_settings = saved or TableSettings()
        if self.sort:
            table_settings = replace(table_settings, order=Order(self.sort))
        if self.columns is not None:
            table_settings = replace(table_settings, columns=self.columns)
        if self.group:
            table_settings = replace(table_settings, grouping=Grouping(self.group))
        return table_settings


class LiveOptions(ScreenOptions, NotifyOptions, ProfileOptions):
    """What a recording has no use for."""

    readonly: bool
    no_bell: bool


def _columns(text: str) -> tuple[Column, ...]:
    if values.word(text) == _AS_MANY_AS_FIT:
        return ()
    return tuple(map(values.column, text.strip(" ,").split(",")))


def add_screen_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    names = ", ".join(column.name for column in COLUMNS)
    add("--sort", metavar="COLUMN", type=values.column, help=names)
    add(
        "--columns",
        metavar="COLUMNS",
        type=_columns,
        help=f"a list of those, or {_AS_MANY_AS_FIT} for as many as fit",
    )
    add(
        "--group",
        type=values.word,
        choices=[grouping.value for grouping in Grouping],
        help="a row for each job or user, with its totals",
    )
    add("--mouse", action="store_true", help="clicks and the wheel, in place of text selection")
    add_look_options(parser)


def add_live_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--readonly", action="store_true", help="never signal or pause a process")
    add(
        "--no-bell",
        action="store_true",
        help="neither ring for your jobs nor set the terminal's title",
    )
    add_profile_option(parser)
    add_notify_option(parser)
    add_screen_options(parser)
