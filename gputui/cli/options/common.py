"""The options that several commands share. `run` imports this, so it loads little."""

from __future__ import annotations

import math
import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gputui.base import units
from gputui.cli import values
from gputui.model.thresholds import PATIENCE_SECONDS
from gputui.render.line import TerminalStyle


class LookOptions:
    ascii: bool
    no_color: bool

    def look(self) -> TerminalStyle:
        return TerminalStyle.of_terminal(self.ascii, self.no_color)


def add_look_options(parser: ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII only")
    parser.add_argument("--no-color", action="store_true", help="no colours, as with NO_COLOR")


class PatienceOptions:
    patience: float


def add_patience_option(parser: ArgumentParser, worked_out: str | None = None) -> None:
    """`worked_out` says how the command chooses its own default. The option is then None."""
    default = worked_out or units.duration(PATIENCE_SECONDS)
    parser.add_argument(
        "--patience",
        metavar="DURATION",
        type=values.duration,
        default=None if worked_out else PATIENCE_SECONDS,
        help=f"how long a condition must last to be a finding (default {default})",
    )


class ProfileOptions:
    no_profile: bool


def add_profile_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-profile",
        action="store_true",
        help="do not sample a job of yours to find the line behind a finding",
    )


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


RECORDING_INTERVAL = 5


class FileOptions:
    dir: str | None
    shared: bool
    keep: float

    def folder(self) -> Path:
        from gputui.recording.format import default_folder  # late, for the sake of `run`

        if self.dir:
            return Path(os.path.expanduser(self.dir))
        return default_folder()


def add_file_options(parser: ArgumentParser, what_expires: str) -> None:
    parser.add_argument(
        "--dir",
        metavar="FOLDER",
        help="for the files (default $GPUTUI_DIR, or ~/.local/state/gputui)",
    )
    parser.add_argument("--shared", action="store_true", help="let other users read the files")
    parser.add_argument(
        "--keep",
        metavar="DURATION",
        type=values.retention,
        default=math.inf,
        help=f"delete {what_expires} (default forever)",
    )
