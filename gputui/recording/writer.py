"""Appends snapshots to hourly files, one whole gzip member at a time."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gputui.base.units import MIB
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.recording.format import FILE_SECONDS, Header, file_name, summary_path
from gputui.recording.summary import Summary

BATCH_SECONDS = 30
BATCH_BYTES = 2 * MIB


def make_folder(folder: Path, shared: bool) -> None:
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if shared:
            folder.chmod(0o755)


class Writer:
    """For one host. A write that fails is reported once; the next batch tries a new file."""

    def __init__(self, folder: Path, header: Header, shared: bool, warn: Callable[[str], None]) -> None:
        self.failing = False
        self.files = 0
        self._folder = folder
        self._header = header
        self._shared = shared
        self._warn = warn
        self._path: Path | None = None
        self._opened_at = 0.0
        self._summary = Summary()
        self._batch: list[tuple[Snapshot, bytes]] = []
        self._batch_bytes = 0

    def add(self, snapshot: Snapshot) -> None:
        if self._path and snapshot.time - self._opened_at >= FILE_SECONDS:
            self.close()
        line = codec.encode(snapshot)
        self._batch.append((snapshot, line))
        self._batch_bytes += len(line)
        age_at_next_sample = snapshot.time + (snapshot.interval_seconds or 0) - self._batch[0][0].time
        first = not self.files and not self.failing  # written at once, so that a replay has something to follow
        if first or age_at_next_sample > BATCH_SECONDS or self._batch_bytes > BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        if not batch:
            return
        try:
            path = self._path or self._begin_file(batch[0][0])
            self._append(path, gzip.compress(b"".join(line for _, line in batch), mtime=0))
        except OSError as error:
            if not self.failing:
                self._warn(f"cannot record in {self._folder}: {error.strerror}. Samples are lost until it works.")
            self.failing, self._path = True, None
            return
        self.failing = False
        for snapshot, _ in batch:
            self._summary.add(snapshot)

    def close(self) -> None:
        self.flush()
        path, self._path = self._path, None
        if path:
            with suppress(OSError):  # readers rebuild a summary that is missing
                self._summary.file_bytes = path.stat().st_size
                self._create(summary_path(path), codec.encode(self._summary))

    def _begin_file(self, first: Snapshot) -> Path:
        make_folder(self._folder, self._shared)
        if self._shared and not self.files and not self._folder.stat().st_mode & 0o011:
            self._warn(f"the files are shared, but others cannot enter {self._folder}. Open it with chmod a+rx.")
        path = self._folder / file_name(first.host, self._header, first.time, self.files)
        self._create(path, gzip.compress(codec.encode(self._header), mtime=0))
        self.files += 1
        self._path, self._opened_at, self._summary = path, first.time, Summary(header=self._header)
        return path

    def _create(self, path: Path, data: bytes) -> None:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            if self._shared:
                path.chmod(0o644)
            self._append(path, data)
        except OSError:
            path.unlink()
            raise

    @staticmethod
    def _append(path: Path, data: bytes) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
