"""The simulated node as a source."""

from __future__ import annotations

import time

from gputui.base.clock import Steady
from gputui.model.requests import Request
from gputui.model.snapshot import Snapshot
from gputui.sources.demo.details import answer
from gputui.sources.demo.node import snapshot
from gputui.sources.source import Emit, Reply, Source

HISTORY_SECONDS = 600


class Demo(Source):
    label = "DEMO"
    can_inspect = True

    def __init__(self, interval: float | None) -> None:
        super().__init__()
        self._interval = interval
        self._start = time.time() - HISTORY_SECONDS

    def earlier(self) -> list[Snapshot]:
        return [snapshot(self._start, seconds, 2) for seconds in range(0, HISTORY_SECONDS, 2)]

    def produce(self, emit: Emit) -> None:
        clock = Steady()
        while True:
            emit(snapshot(self._start, clock.now() - self._start, self._interval))
            if not self._interval or self.stopping.wait(self._interval):
                return

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        reply(answer(request, time.time() - self._start))
