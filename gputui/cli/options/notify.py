"""--notify."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputui.notify.notifier import Notifier


class NotifyOptions:
    notify: str | None

    def notifier(self, warn: Callable[[str], None]) -> Notifier | None:
        if self.notify is None:
            return None
        from gputui.notify.notifier import Notifier

        return Notifier(self.notify, warn)


def add_notify_option(parser: ArgumentParser, occasions: str = "each new warning") -> None:
    parser.add_argument(
        "--notify",
        metavar="COMMAND",
        type=_shell_command,
        help=f"a shell command to run for {occasions}; it gets $GPUTUI_MESSAGE, and JSON as input",
    )


def _shell_command(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("the command is empty. Put it in single quotes.")
    return text
