"""Picks the command, and turns errors into messages and exit statuses."""

from __future__ import annotations

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from gputui.base.errors import Failure
from gputui.cli.parser import parse


def run(arguments: list[str]) -> int:
    try:
        command, options = parse(arguments)
        status = command.main(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 0
    except (Failure, OSError) as failure:
        from gputui.output.console import warn

        warn(str(failure))
        return failure.status if isinstance(failure, Failure) else 1
    return status


def main() -> NoReturn:
    gc.set_threshold(50_000)  # start-up makes many objects, and neither it nor a tick makes many cycles
    status = run(sys.argv[1:])
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    os._exit(status)  # a thread that is stuck in the driver must not hold up the exit
