"""A source's history, findings and archive, kept up to date for the live view."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable

from gputui.base.limits import return_free_memory
from gputui.history.archive import Archive
from gputui.history.gpu import LIVE, REPLAY
from gputui.history.index import History
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.sources.profiler import Profiler
from gputui.sources.source import Source

_MOST_KEPT_FOR_BACKFILL = 2000
_LONGEST_JOIN_SECONDS = 3  # between the driver's last sample and our first; graphs bridge it
_LONGEST_WAIT_SECONDS = 15  # for every host's first sample
_POLL_SECONDS = 0.2
_TRIM_SECONDS = 600  # of history


class Feed:
    """The source's thread does the bookkeeping, so that a blocked terminal loses no samples.

    The archive holds each snapshot with its findings, so stepping back shows what was shown then.
    Read `pipeline` and `archive` under `lock`, and do not keep them: a backfill replaces both.
    """

    def __init__(self, source: Source, patience: float, profiler: Profiler | None = None) -> None:
        self.source = source
        self.profiler = profiler
        self.patience = patience
        self.pipeline, self.archive = self._new_pipeline()
        self.driver_history: History | None = None  # its own last seconds, for graphs only
        self.lock = threading.RLock()
        self.settled = threading.Event()  # there is something to show, or a failure
        self.on_change: Callable[[], None] = lambda: None
        self._live: list[Snapshot] | None = None  # all so far, for as long as a backfill may come
        self._trimmed_at = 0.0

    def _new_pipeline(self) -> tuple[Pipeline, Archive]:
        if not self.source.recorded:
            archive = Archive()
            return Pipeline(self.patience, LIVE, [archive.add]), archive
        import tempfile  # slow to load, and only a replay needs it

        archive = Archive(spool=tempfile.TemporaryFile())  # noqa: SIM115
        return Pipeline(self.patience, REPLAY, [archive.add]), archive

    def start(self, will_backfill: bool = False) -> None:
        if will_backfill:
            self._live = []
        for snapshot in self.source.earlier():
            self.add(snapshot)
        self.source.start(self._add_live, self._changed)

    def _add_live(self, snapshot: Snapshot) -> None:
        if self.profiler is None:
            self.add(snapshot)
            return
        with self.lock:
            self.add(self.profiler.attach(snapshot))
            self.profiler.consider(self.pipeline, snapshot.host)

    def add(self, snapshot: Snapshot) -> None:
        with self.lock:
            self.pipeline.add(snapshot)
            if self._live is not None:
                self._live.append(snapshot)
                if len(self._live) > _MOST_KEPT_FOR_BACKFILL:
                    self._live = None
        self._changed()
        # Thinned history leaves holes in the heap, which come to 12 MiB in a day.
        if snapshot.time - self._trimmed_at > _TRIM_SECONDS:
            self._trimmed_at = snapshot.time
            return_free_memory()

    def backfill(self, job: str | None) -> None:
        """Fills in the time before the view was opened. It blocks, so give it a thread of its own."""
        first_samples = self._first_samples()
        self.backfill_from_the_driver()
        from gputui.recording.backfill import recent_snapshots

        self.backfill_with(recent_snapshots(first_samples, job))

    def _first_samples(self) -> list[Snapshot]:
        """Of each host that answers in time, the first that names its GPUs."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            first: dict[str, Snapshot] = {}
            with self.lock:
                for snapshot in self._live or ():
                    if any(gpu.uuid for gpu in snapshot.gpus):
                        first.setdefault(snapshot.host, snapshot)
            if len(first) >= max(len(self.source.hosts), 1) or time.monotonic() > deadline:
                return list(first.values())
            time.sleep(_POLL_SECONDS)

    def backfill_from_the_driver(self) -> None:
        """So that the graphs do not start empty."""
        earlier = History()
        for snapshot in self.source.backfill():
            if snapshot.time < self.pipeline.history.start:
                earlier.add(snapshot)
        if self.pipeline.history.start - earlier.now < _LONGEST_JOIN_SECONDS:
            self.driver_history = earlier
            self._changed()

    def backfill_with(self, recorded: Iterable[Snapshot]) -> None:
        """Puts recorded samples ahead of the live ones. The view goes on while they are read."""
        pipeline, archive = self._new_pipeline()
        for snapshot in recorded:
            pipeline.add(snapshot)
        with self.lock:
            live, self._live = self._live, None
            if not live or not pipeline.latest:
                return
            for snapshot in live:
                pipeline.add(snapshot)
            self.pipeline, self.archive = pipeline, archive
        self._changed()

    def _changed(self) -> None:
        self.settled.set()
        self.on_change()
