"""`gputui completion`."""

from __future__ import annotations

from argparse import ArgumentParser

import shtab

from gputui.cli import values
from gputui.cli.parser import COMMANDS, build, load

EXAMPLES = ('eval "$(gputui completion bash)"',)
_COMPLETIONS: dict[object, object] = {  # by the value's name in the help
    **dict.fromkeys(["FILE", "PATH", "RUN", "-- COMMAND"], shtab.FILE),
    "FOLDER": shtab.DIRECTORY,
}


class Options:
    shell: str


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", type=values.word, choices=["bash", "zsh"])


def _complete_paths(parser: ArgumentParser) -> None:
    """A shell's own completion of file names is lost once it has ours."""
    for action in parser._actions:
        if action.metavar in _COMPLETIONS:
            action.complete = _COMPLETIONS[action.metavar]  # type: ignore[attr-defined]


def main(options: Options) -> int:
    parser = build(None)
    subparsers = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        command = subparsers.add_parser(name, help=summary)
        load(name).configure(command)
        _complete_paths(command)
    _complete_paths(parser)
    print(shtab.complete(parser, options.shell))
    return 0
