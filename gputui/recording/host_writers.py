"""What `record` writes with: a writer for each host, whose old files go as new ones begin."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

from gputui.base.errors import Failure
from gputui.model.snapshot import Snapshot
from gputui.recording import retention
from gputui.recording.format import Header
from gputui.recording.writer import Writer, make_folder, sync


class HostWriters:
    def __init__(
        self, folder: Path, shared: bool, keep_seconds: float, warn: Callable[[str], None]
    ) -> None:
        try:
            make_folder(folder, shared)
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
        if writer.files > files_before:
            retention.expire(self.folder, snapshot.host, self._keep_seconds)

    def close(self) -> None:
        """All are written before any is synced, since SIGKILL may be on its way."""
        paths = [writer.close() for writer in self._writers.values()]
        for path in paths:
            sync(path)
