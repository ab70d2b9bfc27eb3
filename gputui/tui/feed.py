"""A source's history, findings and archive, kept up to date for the live view."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from gputui.findings.analysis import Analysis
from gputui.history.archive import Archive
from gputui.history.hosts import History
from gputui.history.tracks import LIVE, REPLAY
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source

_MOST_KEPT_FOR_RECALL = 2000
_LONGEST_JOIN_SECONDS = 3  # between the driver's last sample and our first; graphs bridge it


class Feed:
    """The source's thread does the bookkeeping, so that a blocked terminal loses no samples.

    Read `analysis` and `archive` under `lock`, and do not keep them: `recall` replaces both.
    """

    def __init__(self, source: Source, patience: float) -> None:
        self.source = source
        self.patience = patience
        self.analysis = Analysis(patience, LIVE)
        self.archive = Archive()
        if source.recorded:
            import tempfile  # slow to load, and only a replay needs it

            self.analysis = Analysis(patience, REPLAY)
            self.archive = Archive(spool=tempfile.TemporaryFile())  # noqa: SIM115
        self.prelude: History | None = None
        self.lock = threading.RLock()
        self.settled = threading.Event()  # there is something to show, or a failure
        self.on_change: Callable[[], None] = lambda: None
        self._live: list[Snapshot] | None = None  # all so far, for as long as a recall may come

    def start(self, will_recall: bool = False) -> None:
        if will_recall:
            self._live = []
        for snapshot in self.source.earlier():
            self.add(snapshot)
        self.source.start(self.add, self._changed)

    def add(self, snapshot: Snapshot) -> None:
        with self.lock:
            if self.analysis.add(snapshot):
                self.archive.add(snapshot)
            if self._live is not None:
                self._live.append(snapshot)
                if len(self._live) > _MOST_KEPT_FOR_RECALL:
                    self._live = None
        self._changed()

    def live_so_far(self) -> list[Snapshot]:
        with self.lock:
            return list(self._live or ())

    def load_prelude(self) -> None:
        """The driver's own last seconds, so that the graphs do not start empty. It may block."""
        prelude = History()
        for snapshot in self.source.prelude():
            if snapshot.time < self.analysis.history.start:
                prelude.add(snapshot)
        if self.analysis.history.start - prelude.now < _LONGEST_JOIN_SECONDS:
            self.prelude = prelude
            self._changed()

    def recall(self, recorded: Iterable[Snapshot]) -> None:
        """Puts recorded samples ahead of the live ones. The view goes on while they are read."""
        analysis = Analysis(self.patience, LIVE)
        archive = Archive()

        def take(snapshot: Snapshot) -> None:
            if analysis.add(snapshot):
                archive.add(snapshot)

        for snapshot in recorded:
            take(snapshot)
        with self.lock:
            live, self._live = self._live, None
            if not live or not analysis.history.hosts:
                return
            for snapshot in live:
                take(snapshot)
            self.analysis, self.archive = analysis, archive
        self._changed()

    def _changed(self) -> None:
        self.settled.set()
        self.on_change()
