"""Other hosts, each through its own ssh or srun. None of them can hold up another."""

from __future__ import annotations

import asyncio
import logging
import resource
import threading
from collections.abc import Sequence

from gputui.base.clock import Steady
from gputui.base.text import listed
from gputui.model.requests import Answer, Request
from gputui.model.snapshot import Snapshot
from gputui.sources.remote.host import RemoteHost
from gputui.sources.remote.routes import HostRoutes
from gputui.sources.source import Emit, Reply, Source

_CONNECTING_AT_ONCE = 8
_CHECK_SECONDS = 0.2
_CLOSE_SECONDS = 0.7


class RemoteSource(Source):
    can_inspect = can_signal = True
    reconnects = True

    def __init__(self, targets: Sequence[HostRoutes], interval: float) -> None:
        super().__init__()
        self.hosts = tuple(target.host for target in targets)
        self.waiting_for = _answer_of(self.hosts)
        self._first_targets = targets
        self._interval = interval
        self._clock = Steady()
        self._hosts: dict[str, RemoteHost] = {}
        self._tasks: list[asyncio.Future[None]] = []
        self._shortfalls: dict[str, str] = {}  # by host
        self._is_finished = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = threading.Event()

    def produce(self, emit: Emit) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # three for a host
        # It remarks on each ssh that outlives the loop.
        logging.getLogger("asyncio").setLevel(logging.ERROR)
        try:
            asyncio.run(self._watch(emit))
        finally:
            self._closed.set()

    def stop(self) -> None:
        super().stop()
        self._closed.wait(_CLOSE_SECONDS)

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        link = None
        if known := self._hosts.get(host):
            link = known.link
        if self._loop and link and link.is_open and not self._closed.is_set():
            self._loop.call_soon_threadsafe(link.ask, request, reply)
        else:
            reply(Answer(error=f"{host} is not connected"))

    async def _watch(self, emit: Emit) -> None:
        self._loop = asyncio.get_running_loop()
        if self._first_targets:
            self._connect(self._first_targets, emit)
        while not self.stopping.is_set() and not self._is_finished:
            await asyncio.sleep(_CHECK_SECONDS)
            self._check(emit)
        self._hang_up()
        if closing := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(closing, timeout=_CLOSE_SECONDS / 2)

    def _connect(self, targets: Sequence[HostRoutes], emit: Emit) -> None:
        def note_and_emit(snapshot: Snapshot) -> None:
            self._note_shortfall(snapshot.host)
            emit(snapshot)

        turns = asyncio.Semaphore(_CONNECTING_AT_ONCE)
        hosts = {}
        for target in targets:
            host = hosts[target.host] = RemoteHost(
                target, self._interval, self._clock, note_and_emit
            )
            host.on_lost_link = self._on_lost_link
            connect = host.watch if self.reconnects else host.visit
            self._tasks.append(asyncio.ensure_future(connect(turns)))
        self._hosts = hosts
        self._shortfalls = {}
        self.notice = ""
        self.hosts = tuple(hosts)
        self.waiting_for = _answer_of(self.hosts)

    def _note_shortfall(self, host: str) -> None:
        if shortfall := self._hosts[host].shortfall:
            self._shortfalls[host] = shortfall
        elif not self._shortfalls.pop(host, None):
            return
        first, *others = sorted(self._shortfalls) or [""]
        self.notice = self._shortfalls.get(first, "")
        if others:
            self.notice += f" Some are missing on {listed(others, 3)} too."

    def _on_lost_link(self) -> None:
        """The host connects again by itself."""

    def _hang_up(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    def _check(self, emit: Emit) -> None:
        for task in self._tasks:
            if task.done():
                task.result()  # in case it has failed
        for host in self._hosts.values():
            host.report_silence()


def _answer_of(hosts: Sequence[str]) -> str:
    return f"{listed(hosts, 3)} to answer"
