"""The files behind the PATHs that a user names: folders, files, pipes and `-`."""

from __future__ import annotations

import gzip
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from gputui.base import units
from gputui.base.errors import BadUsage, Failure
from gputui.base.text import listed
from gputui.recording.extent import Extent
from gputui.recording.format import SUFFIX, SUMMARY_SUFFIX, FileName
from gputui.recording.nvidia_smi.recognition import LogHints, form_of_log, is_recording
from gputui.recording.reader import neither_recording_nor_log
from gputui.recording.spool import scratch_file

STANDARD_INPUT = Path("-")
# What may be a recording or a log. logrotate adds a number.
_LIKELY_NAME = re.compile(
    r".*\.(jsonl?|ndjson|[ct]sv|log|txt|out|dmon)(\.\d+)?|.*(?<!\.tar)\.gz", re.I
)
_MOST_COPIED_BYTES = 16 * units.GIB
_CHUNK_BYTES = 4 * units.MIB  # more than it takes to tell what a file is
_JOB_ID = re.compile(r"\d+([_+]\d+)?|run-\w+|node:.+")


class NothingRecorded(Failure):
    """As opposed to recordings that cannot be read."""


class Inputs(ExitStack):
    """A pipe can be read only once, so it is copied to a temporary file, which lasts until this is closed."""

    def __init__(self, paths: Sequence[Path], hints: LogHints | None = None) -> None:
        super().__init__()
        self.paths = list(dict.fromkeys(paths))
        self.hints = hints or LogHints()
        self._copies: dict[Path, Extent] = {}
        self._folders: set[Path] = set()

    def __str__(self) -> str:
        return listed(map(_name_of, self.paths), 3)

    @property
    def took_standard_input(self) -> bool:
        return STANDARD_INPUT in self.paths or Path("/dev/stdin") in self.paths

    @cached_property
    def scratch(self) -> IO[bytes]:
        return self.enter_context(scratch_file())

    def found_in_a_folder(self, file: Extent) -> bool:
        return file.path.parent in self._folders and file.path not in self.paths

    def files(self) -> list[Extent]:
        found: dict[str, Extent] = {}
        for path in self.paths:
            try:
                for file in self._files_at(path):
                    found.setdefault(os.path.abspath(file.path), file)
            except OSError as error:
                problem = f"no recording at {path}: {error.strerror}"
                kind = NothingRecorded if isinstance(error, FileNotFoundError) else Failure
                raise kind(f"{problem}. {_next_step(path)}") from None
        return list(found.values())

    def folder_bytes(self) -> int | None:
        """The room that the recordings in the named folders take, or None if none was named."""
        folders = [path for path in self.paths if path not in self._copies and path.is_dir()]
        if not folders:
            return None
        total = 0
        for folder in folders:
            for entry in os.scandir(folder):
                if _LIKELY_NAME.fullmatch(entry.name) and entry.is_file():
                    total += entry.stat().st_size
        return total

    def unpacked(self, file: Extent) -> Extent:
        if file.path not in self._copies:
            self._copies[file.path] = self._copy(gzip.GzipFile(fileobj=file.open()), file.name)
        return self._copies[file.path]

    def _files_at(self, path: Path) -> list[Extent]:
        if path not in self._copies and _is_pipe(path):
            with _open_pipe(path) as pipe:
                if pipe.isatty():
                    raise BadUsage("stdin is a terminal. Pipe a recording into it, or name a file.")
                self._copies[path] = self._copy(pipe, _name_of(path))
        if path in self._copies:
            return [self._copies[path]]
        if path.is_dir():
            self._folders.add(path)
            return list(map(Extent.whole, _files_in(path)))
        if path.name.endswith(SUMMARY_SUFFIX) and len(self.paths) > 1:
            return []  # as in `gputui report FOLDER/*`
        if not path.is_file():
            raise Failure(f"{path} is neither a file, a folder nor a pipe.")
        return [Extent.whole(path)]

    def _copy(self, source: BufferedIOBase, name: str) -> Extent:
        try:
            # It has no name in any folder, so that even a kill leaves nothing behind.
            copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            extent = Extent(Path(f"/proc/self/fd/{copy.fileno()}"), name)
            limit = min(_MOST_COPIED_BYTES, shutil.disk_usage(extent.path).free // 2)
            while chunk := source.read(_CHUNK_BYTES):
                if copy.tell() == _CHUNK_BYTES:
                    self._check_start(extent)
                if copy.tell() + len(chunk) > limit:
                    raise _too_large(name, limit)
                copy.write(chunk)
                copy.flush()
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise Failure(f"{name} is damaged. Try `zcat FILE | gputui report -`.") from None
        except OSError as error:
            problem = f"cannot copy {name}: {error.strerror}"
            raise Failure(f"{problem}. Set TMPDIR to a folder with room.") from None
        return extent

    def _check_start(self, copy: Extent) -> None:
        """A pipe may never end, so one of something else is refused at once."""
        if not is_recording(copy) and not form_of_log(copy, self.hints):
            raise neither_recording_nor_log(copy.name)


def _too_large(name: str, limit: int) -> Failure:
    rule = f"{units.size(_MOST_COPIED_BYTES)}, or half of the free room in {tempfile.gettempdir()}"
    return Failure(
        f"{name} is larger than {units.size(limit)}, the limit for a temporary copy ({rule}). "
        "Name the files themselves, or set TMPDIR to a folder with more room."
    )


def _name_of(path: Path) -> str:
    if path == STANDARD_INPUT:
        return "stdin"
    return str(path)


def _is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or stat.S_ISFIFO(path.stat().st_mode)


def _open_pipe(path: Path) -> BufferedIOBase:
    if path == STANDARD_INPUT:
        return open(0, "rb", closefd=False)
    return path.open("rb")


def _files_in(folder: Path) -> list[Path]:
    """Its recordings, or if it has none, what may be nvidia-smi's logs."""
    likely = []
    for entry in os.scandir(folder):
        is_summary = entry.name.endswith(SUMMARY_SUFFIX)
        if _LIKELY_NAME.fullmatch(entry.name) and not is_summary and entry.is_file():
            likely.append(folder / entry.name)
    recordings = list(filter(_is_recording, likely))
    return sorted(recordings or likely)


def _is_recording(path: Path) -> bool:
    if FileName.parse(path.name):
        return True
    with suppress(OSError):
        return is_recording(Extent.whole(path))
    return path.name.endswith(SUFFIX)  # so that the reason is told


def _next_step(path: Path) -> str:
    if _JOB_ID.fullmatch(str(path)):
        return f"For the job of that id, use --job {path}."
    return "`gputui run -- COMMAND` makes one."
