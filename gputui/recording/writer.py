"""Appends snapshots to hourly files, one whole gzip member at a time."""

from __future__ import annotations

import gzip
import math
import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from gputui.base.errors import Failure
from gputui.base.units import MIB
from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.privacy import public, public_progress
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.recording import retention
from gputui.recording.format import FILE_SECONDS, EndingLine, Header, file_name, summary_path
from gputui.recording.summary import Summary

BATCH_SECONDS = 30
BATCH_BYTES = 2 * MIB
_MOST_UNWRITTEN_SHARE = 0.25  # of the time so far, so that SIGKILL leaves most of a short run


def _make_folder(folder: Path, shared: bool) -> None:
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if shared:
            folder.chmod(0o755)


class Writer:
    """For one host. A write that fails is reported once; the next batch tries a new file."""

    def __init__(
        self, folder: Path, header: Header, shared: bool, warn: Callable[[str], None]
    ) -> None:
        self.failing = False
        self.files = 0
        self._folder = folder
        self._header = header
        self._shared = shared
        self._warn = warn
        self._path: Path | None = None
        self._started_at = math.inf
        self._opened_at = 0.0
        self._summary = Summary()
        self._ending: EndingLine | None = None
        self._written_ending: tuple[Path, EndingLine] | None = None
        self._batch: list[Snapshot] = []
        self._batch_text = bytearray()
        self._syncing: threading.Thread | None = None

    def add(self, snapshot: Snapshot) -> None:
        if self._shared:
            snapshot = public(snapshot)
        if self._shared and snapshot.hidepid:
            self._header = replace(self._header, command=None)
        if self._path and snapshot.time - self._opened_at >= FILE_SECONDS:
            self.close()
        self._batch.append(snapshot)
        self._batch_text += codec.encode(snapshot)
        self._started_at = min(self._started_at, snapshot.time)
        age = snapshot.time - self._started_at
        longest_wait = min(age * _MOST_UNWRITTEN_SHARE, BATCH_SECONDS)
        next_sample_time = snapshot.time + (snapshot.interval_seconds or 0)
        is_due = not age or next_sample_time - self._batch[0].time > longest_wait
        if is_due or len(self._batch_text) > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, text = self._batch, self._batch_text
        self._batch, self._batch_text = [], bytearray()
        if not batch:
            return
        try:
            path = self._path or self._begin_file(batch[0])
            _append(path, _member(text))
        except OSError as error:
            self._fail(error)
            return
        self.failing = False
        for snapshot in batch:
            self._summary.add(snapshot)
        self._write_ending()
        self._sync_in_background(path)

    def end(self, ending: Ending, progress: Progress | None = None) -> None:
        """Replaces any ending given before. It rides on a copy of the header, which older readers pass over."""
        if self._shared:  # others may not be able to read the log, or to see where it is
            ending = replace(ending, error=None, log=None)
            progress = public_progress(progress)
        self._ending = EndingLine(ending, progress)
        self.flush()
        self._write_ending()

    def _write_ending(self) -> None:
        """With no file open, it waits for the next."""
        ending = self._ending
        if self._path is None or ending is None or (self._path, ending) == self._written_ending:
            return
        line = codec.encode({**asdict(self._header), **asdict(ending)})
        try:
            _append(self._path, _member(line))
        except OSError as error:
            self._fail(error)
            return
        self._written_ending = (self._path, ending)
        self._summary.ending = ending.ending

    def close(self) -> Path | None:
        """The file that was open. Readers see all of it now; `sync` makes it outlast a crash."""
        self.flush()
        path, self._path = self._path, None
        if path:
            with suppress(OSError):  # readers rebuild a summary that is missing
                self._summary.file_bytes = path.stat().st_size
                self._create(summary_path(path), codec.encode(self._summary))
        return path

    def _fail(self, error: OSError) -> None:
        if not self.failing:
            self._warn(
                f"cannot record in {self._folder}: {error.strerror}. Samples are lost until it works."
            )
        self.failing = True
        self._path = None

    def _begin_file(self, first: Snapshot) -> Path:
        _make_folder(self._folder, self._shared)
        if self._shared and not self.files and not self._folder.stat().st_mode & 0o011:
            self._warn(
                f"the files are shared, but others cannot enter {self._folder}. Open it with chmod a+rx."
            )
        path = self._folder / file_name(first.host, self._header, first.time, self.files)
        self._create(path, _member(codec.encode(self._header)))
        self.files += 1
        self._path = path
        self._opened_at = first.time
        self._summary = Summary(header=self._header)
        return path

    def _create(self, path: Path, data: bytes) -> None:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            if self._shared:
                path.chmod(0o644)
            _append(path, data)
        except OSError:
            path.unlink()
            raise

    def _sync_in_background(self, path: Path) -> None:
        """A busy disk takes seconds over this, which must hold up neither samples nor messages."""
        if self._syncing and self._syncing.is_alive():
            return
        self._syncing = threading.Thread(target=sync, args=[path], name="sync", daemon=True)
        # With no thread to spare, the kernel writes it in its own time.
        with suppress(RuntimeError):
            self._syncing.start()


class HostWriters:
    """What `record` writes with: a writer for each host, whose old files go as new ones begin."""

    def __init__(
        self, folder: Path, shared: bool, keep_seconds: float, warn: Callable[[str], None]
    ) -> None:
        try:
            _make_folder(folder, shared)
        except OSError as error:
            problem = f"cannot record in {folder}: {error.strerror}"
            raise Failure(f"{problem}. Choose another with --dir.") from None
        self.folder = folder
        self._shared = shared
        self._keep_seconds = keep_seconds
        self._warn = warn
        self._header = Header.new("record")
        self._writers: dict[str, Writer] = {}

    @property
    def hosts(self) -> Collection[str]:
        return self._writers.keys()

    @property
    def failing(self) -> bool:
        return any(writer.failing for writer in self._writers.values())

    def add(self, snapshot: Snapshot) -> None:
        if snapshot.host not in self._writers:
            writer = Writer(self.folder, self._header, self._shared, self._warn)
            self._writers[snapshot.host] = writer
        writer = self._writers[snapshot.host]
        files_before = writer.files
        writer.add(snapshot)
        if writer.files > files_before and self._keep_seconds < math.inf:
            retention.expire(self.folder, snapshot.host, self._keep_seconds, self._warn)

    def close(self) -> None:
        """All are written before any is synced, since SIGKILL may be on its way."""
        paths = [writer.close() for writer in self._writers.values()]
        for path in paths:
            sync(path)


def sync(path: Path | None) -> None:
    if path:
        with suppress(OSError), open(_open_to_append(path), "wb") as file:
            os.fsync(file.fileno())


def _member(text: bytes | bytearray) -> bytes:
    return gzip.compress(text, mtime=0)


def _open_to_append(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)


def _append(path: Path, data: bytes) -> None:
    with open(_open_to_append(path), "wb") as file:
        file.write(data)
