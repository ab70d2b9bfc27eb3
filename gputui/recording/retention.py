"""Deletes old files, and only those that gputui wrote for this user and has finished with."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gputui.base import units
from gputui.base.errors import Failure
from gputui.base.text import counted
from gputui.recording.format import (
    FILE_SECONDS,
    SUFFIX,
    FileName,
    Header,
    name_prefix,
    safe_name,
    summary_path,
)
from gputui.recording.reader import Reader

# A writer that was killed leaves no summary, but none keeps a file for much longer than an hour.
_ABANDONED_SECONDS = 2 * FILE_SECONDS
_AS_WRITTEN = re.compile(rf"Z_[0-9a-f]+-\d+{re.escape(SUFFIX)}$")


def expire(folder: Path, host: str, keep_seconds: float, say: Callable[[str], None]) -> None:
    """What `record` wrote for this host. Another host's recorder may have another --keep."""
    prefix = name_prefix(host, Header.new("record"))
    old = [path for path in folder.glob(f"{prefix}*{SUFFIX}") if _is_expired(path, keep_seconds)]
    _delete([path for path in old if _kind_of(path) == "record"], host, say)


def expire_runs(
    folder: Path, keep_seconds: float, current: Header, say: Callable[[str], None]
) -> None:
    """Earlier runs on any host, since a user's jobs land anywhere. A run goes whole or not at all."""
    old = []
    for run, paths in _files_by_run(folder).items():
        is_current = run in (safe_name(current.job or ""), current.writer)
        if not is_current and all(_is_expired(path, keep_seconds) for path in paths):
            old += paths
    _delete([path for path in old if _kind_of(path) == "run"], "earlier runs", say)


def _files_by_run(folder: Path) -> dict[str, list[Path]]:
    """By job, or else by writer. Names tell that much, so most files are never opened."""
    files: dict[str, list[Path]] = {}
    for path in folder.glob(f"*{SUFFIX}"):
        if FileName.parse(path.name) is None:
            continue
        _, run, _, writer_and_number = path.name.split("_", 3)
        if run == "node":
            continue
        if run == "run":
            run = writer_and_number.partition("-")[0]
        files.setdefault(run, []).append(path)
    return files


def _is_expired(path: Path, keep_seconds: float) -> bool:
    if not _AS_WRITTEN.search(path.name):
        return False  # someone has renamed or copied it, in order to keep it
    try:
        status = path.lstat()
        age = time.time() - status.st_mtime
        if age <= keep_seconds or status.st_uid != os.geteuid() or path.is_symlink():
            return False
        return age > _ABANDONED_SECONDS or summary_path(path).exists()
    except OSError:
        return False


def _kind_of(path: Path) -> str | None:
    reader = Reader(path, lambda _: None)
    with suppress(OSError, Failure):
        next(reader.read(), None)
    if reader.header is None:
        return None
    return reader.header.kind


def _delete(paths: list[Path], subject: str, say: Callable[[str], None]) -> None:
    written_at = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            path.unlink()
            written_at.append(status.st_mtime)
            summary_path(path).unlink(missing_ok=True)
    if not written_at:
        return
    files = counted(len(written_at), "file")
    newest = units.date_and_time(max(written_at))
    say(f"--keep: deleted {files} of {subject} from {paths[0].parent}, written up to {newest}.")
