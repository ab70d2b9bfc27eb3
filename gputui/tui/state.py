"""What all the screens share: the data, the filter, and the moment on show."""

from __future__ import annotations

import time
from collections.abc import Callable

from gputui.findings.log import Raised
from gputui.history.index import History
from gputui.model.finding import Finding
from gputui.model.query import Query
from gputui.model.requests import Answer, Request
from gputui.model.snapshot import Snapshot, findings_among
from gputui.model.table import TableSettings
from gputui.render.frame import Frame, Graphs
from gputui.render.groups import Group
from gputui.tui.feed import Feed
from gputui.tui.playhead import Playhead
from gputui.tui.zoom import growing_span


class ViewState:
    def __init__(
        self, feed: Feed, query: Query, table_settings: TableSettings, readonly: bool = False
    ) -> None:
        self.feed = feed
        self.source = feed.source
        self.query = query
        self.table_settings = table_settings
        self.opened_group: Group | None = None
        self.chosen_span: float | None = None  # until the user zooms, the span grows by itself
        self.playhead = Playhead(feed)
        self.opened_at = time.monotonic()
        # The app replaces this with a hop to its own thread, followed by a repaint.
        self.post: Callable[[Callable[[], object]], object] = lambda action: action()
        self.readonly = readonly
        self._frame: Frame | None = None
        self._frame_settings: object = None

    @property
    def history(self) -> History:
        return self.feed.pipeline.history

    @property
    def can_signal(self) -> bool:
        return self.source.can_signal and not self.readonly

    @property
    def is_in_the_past(self) -> bool:
        return self.source.recorded or self.playhead.moment is not None

    @property
    def span(self) -> float:
        return self.frame.graphs.span

    @property
    def frame(self) -> Frame:
        """The same object for as long as nothing in it changes, which is what caches go by."""
        settings = (self.query, self.chosen_span, self.playhead.moment)
        if self._frame is None or settings != self._frame_settings:
            self._frame_settings = settings
            with self.feed.lock:
                self._frame = self._new_frame()
        return self._frame

    def _new_frame(self) -> Frame:
        moment = self.playhead.moment
        snapshots = self._snapshots()
        findings = findings_among(snapshots)
        span = self.chosen_span or self._growing_span(findings)
        graphs = Graphs(self.history, span, self.feed.driver_history)
        return Frame(snapshots, findings, self.query, graphs, moment)

    def _growing_span(self, findings: list[Finding]) -> float:
        history = self.history
        start = min(history.start, (self.feed.driver_history or history).start)
        end = self.playhead.moment or history.now
        return growing_span(start, end, findings, self.feed.patience)

    def _snapshots(self) -> list[Snapshot]:
        """In the order in which the hosts were named. A job that was requeued has left some."""
        by_host = {snapshot.host: snapshot for snapshot in self.playhead.snapshots()}
        if self.source.hosts and self.playhead.moment is None:
            return [by_host[host] for host in self.source.hosts if host in by_host]
        places = {host: place for place, host in enumerate(self.source.hosts)}
        hosts = sorted(by_host, key=lambda host: (places.get(host, 0), host))
        return [by_host[host] for host in hosts]

    def every_finding(self) -> list[Raised]:
        with self.feed.lock:
            return self.feed.pipeline.log.everything()

    def take_new_data(self) -> None:
        self.playhead.advance()
        if self.playhead.moment is None:
            self._frame = None

    def ask(self, host: str, request: Request, then: Callable[[Answer], object]) -> None:
        """`then` runs on the app's thread."""

        def reply(answer: Answer) -> None:
            self.post(lambda: then(answer))

        self.source.ask(host, request, reply)


class Poller:
    """Asks a node again and again, but never before it has answered."""

    def __init__(self, state: ViewState, host: str, then: Callable[[Answer], object]) -> None:
        self._state = state
        self._host = host
        self._then = then
        self._waiting = False

    def ask(self, request: Request) -> None:
        if not self._waiting:
            self._waiting = True
            self._state.ask(self._host, request, self._answered)

    def _answered(self, answer: Answer) -> None:
        self._waiting = False
        self._then(answer)
