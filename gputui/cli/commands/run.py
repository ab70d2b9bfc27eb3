"""`gputui run`."""

from __future__ import annotations

from argparse import REMAINDER, ArgumentParser
from functools import partial

from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.cli.options.files import RECORDING_INTERVAL, FileOptions, add_file_options
from gputui.cli.options.look import LookOptions, add_look_options
from gputui.cli.options.patience import PatienceOptions, add_patience_option
from gputui.supervise.command import supervise

EXAMPLES = ("gputui run -- python train.py",)


class Options(FileOptions, PatienceOptions, LookOptions):
    interval: float
    command: list[str]


def configure(parser: ArgumentParser) -> None:
    add_file_options(parser)
    values.add_interval_option(parser, RECORDING_INTERVAL)
    add_patience_option(parser)
    add_look_options(parser)
    parser.add_argument("command", metavar="-- COMMAND", nargs=REMAINDER, help="the command and its arguments")


def main(options: Options) -> int:
    options.command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not options.command or not options.command[0]:
        raise BadUsage("run needs a command, as in `gputui run -- python train.py`.")
    return supervise(options.command, partial(_record, options))


def _record(options: Options) -> None:
    from gputui.supervise.recorder import Plan, record

    record(
        Plan(
            command=options.command,
            folder=options.folder,
            named_folder=options.dir,
            shared=options.shared,
            interval=options.interval,
            patience=options.patience,
            look=options.look(),
        )
    )
