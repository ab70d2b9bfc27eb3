"""`gputui run`. Until the command has started, only the standard library may be imported."""

from __future__ import annotations

from argparse import REMAINDER, ArgumentParser
from functools import partial

from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.cli.options.common import (
    RECORDING_INTERVAL,
    FileOptions,
    LookOptions,
    NotifyOptions,
    PatienceOptions,
    ProfileOptions,
    add_file_options,
    add_look_options,
    add_notify_option,
    add_patience_option,
    add_profile_option,
)
from gputui.run.command import run_command
from gputui.run.plan import Plan, Start

EXAMPLES = (
    "gputui run -- python train.py",
    """gputui run --notify 'mail -s "$GPUTUI_MESSAGE" $USER' -- python train.py""",
)


class Options(FileOptions, PatienceOptions, ProfileOptions, NotifyOptions, LookOptions):
    interval: float
    command: list[str]


def configure(parser: ArgumentParser) -> None:
    add_file_options(parser, "your runs that ended longer ago")
    values.add_interval_option(parser, RECORDING_INTERVAL)
    add_patience_option(parser)
    add_profile_option(parser)
    add_notify_option(parser, "each new warning, and at the end")
    add_look_options(parser)
    add = parser.add_argument
    add("command", metavar="-- COMMAND", nargs=REMAINDER, help="the command and its arguments")


def main(options: Options) -> int:
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command or not options.command[0]:
        raise BadUsage("run needs a command, as in `gputui run -- python train.py`.")
    return run_command(options.command, partial(_watch, options), notifies=bool(options.notify))


def _watch(options: Options, start: Start) -> None:
    from gputui.run.watch import watch

    plan = Plan(
        command=options.command,
        folder=options.folder(),
        named_folder=options.dir,
        shared=options.shared,
        keep_seconds=options.keep,
        interval=options.interval,
        patience=options.patience,
        notify=options.notify,
        look=options.look(),
        profiles=not options.no_profile,
    )
    watch(plan, start)
