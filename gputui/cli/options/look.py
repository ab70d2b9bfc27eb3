"""--ascii and --no-color."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.render.line import Look


class LookOptions:
    ascii: bool
    no_color: bool

    def look(self) -> Look:
        return Look.of_terminal(self.ascii, self.no_color)


def add_look_options(parser: ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII only")
    parser.add_argument("--no-color", action="store_true", help="no colours, as with NO_COLOR")
