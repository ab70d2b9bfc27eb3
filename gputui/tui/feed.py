"""A source's history, findings and past, kept up to date for the live view."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable

from gputui.findings.analysis import Analysis
from gputui.history.archive import Archive
from gputui.history.tracks import LIVE, REPLAY
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source


class Feed:
    """The source's thread does the bookkeeping, so a blocked terminal loses no samples. Read it under `lock`."""

    def __init__(self, source: Source, patience: float) -> None:
        self.source = source
        self.analysis = Analysis(patience, REPLAY if source.recorded else LIVE)
        self.archive = Archive(tempfile.TemporaryFile() if source.recorded else None)  # noqa: SIM115
        self.lock = threading.RLock()
        self.settled = threading.Event()  # there is something to show, or a failure
        self.on_change: Callable[[], None] = lambda: None

    def start(self) -> None:
        for snapshot in self.source.earlier():
            self.add(snapshot)
        self.source.start(self.add, self._changed)

    def add(self, snapshot: Snapshot) -> None:
        with self.lock:
            if self.analysis.add(snapshot):
                self.archive.add(snapshot)
        self._changed()

    def _changed(self) -> None:
        self.settled.set()
        self.on_change()
