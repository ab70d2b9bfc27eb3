"""Deletes old files, and only those that `record` itself wrote and has finished with."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from gputui.base.errors import Failure
from gputui.recording.format import FILE_SECONDS, SUFFIX, Header, name_prefix, summary_path
from gputui.recording.reader import Reader


def expire(folder: Path, host: str, keep_seconds: float) -> None:
    for path in folder.glob(f"{name_prefix(host, Header.new('record'))}*{SUFFIX}"):
        with suppress(OSError, Failure):
            status = path.lstat()
            age = time.time() - status.st_mtime
            # A writer that was killed leaves no summary, but none keeps a file for much longer than an hour.
            closed = summary_path(path).exists() or age > 2 * FILE_SECONDS
            if age > keep_seconds and closed and status.st_uid == os.geteuid() and not path.is_symlink():
                reader = Reader(path, lambda _: None)
                next(reader.read(), None)
                if reader.header and reader.header.kind == "record":
                    path.unlink()
                    summary_path(path).unlink(missing_ok=True)
