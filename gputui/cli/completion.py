"""`gputui completion`."""

from __future__ import annotations

from argparse import Namespace

import shtab

from gputui.cli.parser import COMMANDS, build


def main(options: Namespace) -> int:
    parser = build(None)
    subparsers = parser.add_subparsers()
    for name, command in COMMANDS.items():
        command.configure(subparsers.add_parser(name, help=command.summary))
    print(shtab.complete(parser, options.shell))
    return 0
