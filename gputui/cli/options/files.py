"""Where `run` and `record` write, and for how long the files are kept."""

from __future__ import annotations

import math
import os
from argparse import ArgumentParser
from pathlib import Path

from gputui.cli import values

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
