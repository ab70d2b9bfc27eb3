"""A recording, read as fast as it will go and then followed as it grows."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.recording.catalog import Part, Selection, files_in, open_part
from gputui.recording.merge import Merger
from gputui.sources.source import Emit, Source

_POLL_SECONDS = 1.0


class Replay(Source):
    label = "REPLAY"
    recorded = True
    span_seconds = 300.0

    def __init__(self, path: Path, parts: list[Part], selection: Selection) -> None:
        super().__init__()
        self.waiting_for = "the recording to be read"
        self._path = path
        self._parts = {part.path: part for part in parts}
        self._selection = selection
        self._merger = Merger(selection, self.warn)

    def warn(self, message: str) -> None:
        self.notice = message.replace(f"{self._path}/", "")

    def produce(self, emit: Emit) -> None:
        uid, empty = os.getuid(), True
        for snapshot in self._merger.read(self._parts.values()):
            self.progress = self._merger.share_read
            empty = empty and not snapshot.gpus
            if self.stopping.is_set():
                return
            if not empty:
                emit(replace(snapshot, uid=uid))
        self.progress = None
        if empty:
            raise self._selection.no_match(self._path)
        while not self.stopping.wait(_POLL_SECONDS):
            try:
                for snapshot in self._merger.read(self._grown()):
                    emit(replace(snapshot, uid=uid))
            except Failure as failure:
                self.warn(str(failure))

    def _grown(self) -> list[Part]:
        grown = []
        for path in files_in(self._path):
            known = self._parts.get(path)
            with suppress(OSError, Failure):  # a file that is only just being created, or is none of ours
                if known and (known.closed or path.stat().st_size == known.size):
                    continue
                if part := open_part(path, lambda _: None, summarize=False):
                    self._parts[path] = part
                    grown.append(part)
        return grown
