"""Finds the command that was asked for, and parses its options."""

from __future__ import annotations

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module
from typing import Any, NoReturn, Protocol, cast

from gputui.base.errors import BadUsage

COMMANDS = {
    "jobs": "all your jobs: running, waiting and ended, with trouble first",
    "check": "watch for a while, then say what is wrong; exits with 3 on a warning",
    "free": "print the UUIDs of free GPUs; exits with 3 if there are too few",
    "stacks": "show where each rank is in its code, grouped",
    "run": "run a command, and record how it uses its GPUs",
    "record": "record the node until stopped",
    "replay": "the live view, on a recording",
    "report": "list recorded jobs, or report on one: peak memory, and which GPU to ask for",
    "doctor": "hold gputui against the driver and nvidia-smi, for a bug report",
    "completion": "print a completion script for bash or zsh",
}
_SUMMARY = "Watch NVIDIA GPUs and the processes on them, and learn whether a job uses them well."


class Command(Protocol):
    """What each module of `gputui.cli.commands` holds."""

    EXAMPLES: tuple[str, ...]
    Options: type

    def configure(self, parser: ArgumentParser) -> None: ...

    def main(self, options: Any) -> int: ...


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if not message.endswith("."):  # argparse's own, which give no next step
            message += f". See `{self.prog} --help`."
        raise BadUsage(message.removeprefix("argument "))


def load(name: str | None) -> Command:
    """Only the command that runs is imported, which saves start-up time."""
    return cast("Command", import_module(f"gputui.cli.commands.{name or 'monitor'}"))


def build(name: str | None) -> ArgumentParser:
    """With no name, the parser of plain `gputui`."""
    command = load(name)
    parser = _Parser(
        prog="gputui",
        epilog="\n  ".join(["examples:", *command.EXAMPLES]),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation that works today would break with the next flag
    )
    if name:
        parser.prog = f"gputui {name}"
        parser.description = COMMANDS[name]
    else:
        parser.usage = "gputui [COMMAND] [options]"
        parser.description = f"{_SUMMARY}\n\ncommands, each with its own --help:"
        for word, summary in COMMANDS.items():
            parser.description += f"\n  {word:<11} {summary}"
    command.configure(parser)
    return parser


def parse(arguments: list[str]) -> tuple[Command, object]:
    """The command, and its options."""
    if arguments and arguments[0] in COMMANDS:
        command = load(arguments[0])
        return command, build(arguments[0]).parse_args(arguments[1:], command.Options())
    command = load(None)
    parser = build(None)
    options, rest = parser.parse_known_args(arguments, command.Options())
    if not rest:
        return command, options
    if rest[0] in COMMANDS:  # after its options
        place = arguments.index(rest[0])
        return parse([rest[0], *arguments[:place], *arguments[place + 1 :]])
    if rest[0].startswith("-"):
        parser.error(f"'{rest[0]}' is not an option")
    raise BadUsage(f"'{rest[0]}' is not a command. Choose from {', '.join(COMMANDS)}.")
