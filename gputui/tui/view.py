"""The state that all pages share."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gputui.model.order import Order
from gputui.model.query import Query
from gputui.model.requests import Answer, Request
from gputui.render.line import PLAIN, Span
from gputui.render.scene import Scene
from gputui.tui.feed import Feed
from gputui.tui.playhead import Playhead

if TYPE_CHECKING:
    from gputui.tui.page import Page

SPANS = (30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 7 * 86400, 31 * 86400)
_MESSAGE_SECONDS = 5


class View:
    def __init__(self, feed: Feed, query: Query, order: Order, readonly: bool = False) -> None:
        self.feed = feed
        self.source = feed.source
        self.history = feed.analysis.history
        self.query = query
        self.order = order
        self._readonly = readonly
        self.span = feed.source.span_seconds
        self.playhead = Playhead(feed)
        self.pages: list[Page] = []
        self.opened_at = time.monotonic()
        # The app replaces this with a hop to its own thread, followed by a repaint.
        self.post: Callable[[Callable[[], None]], None] = lambda action: action()
        self._message: tuple[Span, float] = (("", PLAIN), 0)
        self._scene: tuple[object, Scene] | None = None

    @property
    def can_signal(self) -> bool:
        return self.source.can_signal and not self._readonly

    @property
    def scene(self) -> Scene:
        """The same object for as long as nothing in it changes, which is what the pages' caches go by."""
        moment, settings = self.playhead.moment, (self.query, self.span, self.playhead.moment)
        if self._scene is None or self._scene[0] != settings:
            order = {host: place for place, host in enumerate(self.source.hosts)}
            snapshots = sorted(self.playhead.snapshots(), key=lambda s: (order.get(s.host, 0), s.host))
            ledger = self.feed.analysis.ledger
            findings = ledger.active() if moment is None else ledger.active_at(moment)
            self._scene = (settings, Scene(snapshots, findings, self.query, self.history, moment, self.span))
        return self._scene[1]

    def take_new_data(self) -> None:
        self.playhead.advance()
        if self.playhead.moment is None:
            self._scene = None

    def say(self, text: str, style: str = PLAIN) -> None:
        self._message = ((f" {text}", style), time.monotonic() + _MESSAGE_SECONDS if text else 0)

    @property
    def message(self) -> Span | None:
        return self._message[0] if time.monotonic() < self._message[1] else None

    def ask(self, host: str, request: Request, then: Callable[[Answer], None]) -> None:
        self.source.ask(host, request, lambda answer: self.post(lambda: then(answer)))

    def zoom(self, out: bool) -> None:
        longest = max(self.history.now - self.history.start, 3600)
        if not out:
            self.span = max((span for span in SPANS if span < self.span), default=SPANS[0])
        elif self.span < longest:
            self.span = min((span for span in SPANS if span > self.span), default=self.span)
