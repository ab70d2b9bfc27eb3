"""`gputui completion`."""

from __future__ import annotations

from argparse import ArgumentParser

import shtab

from gputui.cli import values
from gputui.cli.parser import COMMANDS, build, load

EXAMPLES = ('eval "$(gputui completion bash)"',)


class Options:
    shell: str


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", type=values.word, choices=["bash", "zsh"])


def main(options: Options) -> int:
    parser = build(None)
    subparsers = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        load(name).configure(subparsers.add_parser(name, help=summary))
    print(shtab.complete(parser, options.shell))
    return 0
