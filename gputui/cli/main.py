"""The entry point. It imports nothing until it is safe to."""

import os
import sys

from gputui.cli.search_path import demote_pythonpath


def run(arguments: list[str]) -> int:
    from gputui.cli.dispatch import dispatch

    return dispatch(arguments)


def main() -> None:
    demote_pythonpath()
    status = run(sys.argv[1:])
    os._exit(status)  # a thread that is stuck in the driver must not hold up the exit
