"""This node."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator

from gputui.collect.node import Node
from gputui.collect.nvml.contexts import UNRELIABLE
from gputui.collect.proc import signals
from gputui.collect.proc.details import Inspector
from gputui.model.requests import Answer, Inspect, MeasurePcie, Request, SendSignal
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Emit, Reply, Source

_MOST_REQUESTS = 8


class Local(Source):
    can_inspect = can_signal = True

    def __init__(self, interval: float | None, warm_up: float = 0, eager: bool = False) -> None:
        """`warm_up` is the time between an unreported sample and the first, which then has rates.

        An `eager` source samples more often at first, so that a short run is not missed, and waits for GPUs to wake.
        """
        super().__init__()
        self.waiting_for = "the NVIDIA driver to start (nvmlInit)"
        self._interval = interval
        self._warm_up = warm_up
        self._eager = eager
        self._node: Node | None = None
        self._latest: Snapshot | None = None
        self._inspector = Inspector()
        self._request_slots = threading.Semaphore(_MOST_REQUESTS)

    def produce(self, emit: Emit) -> None:
        node = self._node = Node(self._interval, patient=self._eager)
        self.waiting_for = "the GPUs to answer"
        if self._warm_up:
            node.warm_up(self._warm_up)
        for _ in self._ticks():
            self._latest = node.sample()
            emit(self._latest)

    def _ticks(self) -> Iterator[None]:
        start = due = time.monotonic()
        yield
        while self._interval:
            step = min(self._interval, max((due - start) / 4, 0.5)) if self._eager else self._interval
            due = max(due + step, time.monotonic() + step / 4)
            if self.stopping.wait(due - time.monotonic()):
                return
            yield

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        def answer(request: Inspect | MeasurePcie) -> None:
            try:
                result = self._answer(request)
            finally:
                self._request_slots.release()
            reply(result)

        if isinstance(request, SendSignal):
            request = request
            threading.Thread(target=lambda: reply(self._signal(request)), name="signal", daemon=True).start()
        elif self._request_slots.acquire(blocking=False):
            threading.Thread(target=answer, args=[request], name="request", daemon=True).start()
        else:
            reply(Answer(error="earlier reads are still blocked"))

    def _answer(self, request: Inspect | MeasurePcie) -> Answer:
        if isinstance(request, Inspect):
            return self._inspector.inspect(request)
        devices = self._node.devices if self._node else []
        return Answer(pcie=devices[request.gpu].measure_pcie() if 0 <= request.gpu < len(devices) else None)

    def _signal(self, request: SendSignal) -> Answer:
        snapshot = self._latest
        gpus = {process.gpu for process in snapshot.processes if process.pid == request.pid} if snapshot else ()
        if snapshot and any(gpu.processes_error == UNRELIABLE for gpu in snapshot.gpus if gpu.index in gpus):
            return Answer(error=UNRELIABLE)
        return Answer(error=signals.send(request))
