"""Where `run` and `record` write."""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path

from gputui.recording.format import default_folder

RECORDING_INTERVAL = 5


class FileOptions:
    dir: str | None
    shared: bool

    def folder(self) -> Path:
        if self.dir:
            return Path(self.dir).expanduser()
        return default_folder()


def add_file_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dir",
        metavar="FOLDER",
        help="for the files (default $GPUTUI_DIR, or ~/.local/state/gputui)",
    )
    parser.add_argument("--shared", action="store_true", help="let other users read the files")
