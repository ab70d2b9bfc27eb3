"""A recording, read as fast as it will go and then followed as it grows."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.recording.catalog import Catalog, Part
from gputui.recording.extent import Extent
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection
from gputui.sources.source import Emit, Source

_POLL_SECONDS = 1.0


class Replay(Source):
    label = "REPLAY"
    recorded = True

    def __init__(self, catalog: Catalog, parts: list[Part], selection: Selection) -> None:
        super().__init__()
        self.waiting_for = "the recording to be read"
        self._catalog = catalog
        self._parts = parts
        self._sizes: dict[Path, int] = {}  # of the files, when they were last read
        self._closed: set[Path] = set()
        for part in sorted(parts, key=lambda part: part.extent.start):
            self._note(part)
        self._selection = selection
        self._merger = Merger(selection, self.warn)

    def warn(self, message: str) -> None:
        for path in self._catalog.inputs.paths:
            message = message.replace(f"{path}/", "")
        self.notice = message

    def produce(self, emit: Emit) -> None:
        uid, empty = os.getuid(), True
        for snapshot in self._merger.read(self._parts):
            self.progress = self._merger.share_read
            empty = empty and not snapshot.gpus
            if self.stopping.is_set():
                return
            if not empty:
                emit(replace(snapshot, uid=uid))
        self.progress = None
        if empty:
            raise self._selection.no_match(self._catalog.inputs)
        while not self.stopping.wait(_POLL_SECONDS):
            try:
                for snapshot in self._merger.read(self._grown()):
                    emit(replace(snapshot, uid=uid))
            except Failure as failure:
                self.warn(str(failure))

    def _note(self, part: Part) -> None:
        extent = part.extent
        self._sizes[extent.path] = extent.start + part.size
        if part.closed and extent.end is None:
            self._closed.add(extent.path)

    def _grown(self) -> list[Part]:
        grown = []
        for file in self._catalog.inputs.files():
            # The file may be only just being created, or be none of ours.
            with suppress(OSError, Failure):
                grown += self._news_in(file)
        return grown

    def _news_in(self, file: Extent) -> list[Part]:
        if file.path in self._closed or file.size() == self._sizes.get(file.path):
            return []
        known_bytes = self._sizes.get(file.path, 0)
        self._sizes[file.path] = file.size()
        news = []
        for part in self._catalog.parts_of(file):
            if part.extent.start + part.size > known_bytes:
                self._note(part)
                news += self._catalog.looked_into(part, summarize=False)
        return news
