"""One host: trying its routes, connecting again, and saying so when it is silent."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.clock import Steady
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.sources.remote.agent import HEARTBEAT_SECONDS
from gputui.sources.remote.link import Link, usable_gpu_count
from gputui.sources.remote.routes import HostRoutes
from gputui.sources.source import Emit

_TURN_SECONDS = 1.0  # then a slow host lets another start to connect, and goes on trying
_FIRST_ANSWER_SECONDS = 10.0
_DRIVER_START_SECONDS = 40.0  # for the first sample of an agent that has greeted us
_HANG_UP_SECONDS = 30.0
_MOST_STRETCH_SECONDS = 20.0
_FIRST_BACK_OFF_SECONDS = 1.0
_LONGEST_BACK_OFF_SECONDS = 60.0
_MOST_GPUS = 256  # different ones in all, since each gets a history
_NOT_RESPONDING = "not responding"
_PASSING_FIGURES = (
    "state",
    "gpu_memory_bytes",
    "host_memory_bytes",
    "utilization_percent",
    "cpu_percent",
    "job_memory_bytes",
    "time_left_seconds",
    "log_age_seconds",
    "workers_active",
    "workers_blocked",
    "worker_cpu_percent",
    "worker_read_bytes_per_second",
    "worker_written_bytes_per_second",
)


class _Fallback(NamedTuple):
    """A route that shows only some of the job's GPUs."""

    route: list[str]
    gpus_seen: int


class RemoteHost:
    def __init__(self, target: HostRoutes, interval: float, clock: Steady, emit: Emit) -> None:
        self.name = target.host
        self.link: Link | None = None
        self.latest: Snapshot | None = None
        self.error: str | None = None
        self.on_lost_link: Callable[[], None] = lambda: None
        self._routes = target.routes
        self._note = target.note
        self._gpu_count = target.gpu_count
        self._fallback: _Fallback | None = None  # while a better route is looked for
        self._refusals = ""
        self._interval = interval
        self._clock = clock
        self._emit = emit
        self._is_first_round = True
        self._gpu_keys: set[str] = set()
        self._heard_at = 0.0
        self._reported_at = -interval

    @property
    def shortfall(self) -> str:
        """Says so if some of the job's GPUs are out of sight."""
        if self.latest is None or self.error:
            return ""
        seen = usable_gpu_count(self.latest)
        if seen >= self._gpu_count:
            return ""
        text = f"Only {seen} of the job's {self._gpu_count} GPUs on {self.name} can be seen"
        text += ", so the others and their processes are missing"
        if self._refusals:
            text += f" ({self._refusals})"
        return f"{text}."

    async def visit(self, turns: asyncio.Semaphore) -> None:
        """Connects once, and runs for as long as that lasts."""
        self.error = await self._try_routes(turns)
        self._is_first_round = False

    async def watch(self, turns: asyncio.Semaphore) -> None:
        """Runs until it is cancelled."""
        back_off = _FIRST_BACK_OFF_SECONDS
        while True:
            began = time.monotonic()
            await self.visit(turns)
            if self._heard_at - began > _HANG_UP_SECONDS:
                back_off = _FIRST_BACK_OFF_SECONDS
            await asyncio.sleep(back_off)
            back_off = min(back_off * 2, _LONGEST_BACK_OFF_SECONDS)

    def report_silence(self) -> None:
        """Emits a snapshot with the reason, once an interval, while samples are overdue."""
        now = time.monotonic()
        if now - self._reported_at < self._interval or not self._is_overdue(now):
            return
        self._reported_at = now
        report = self.without_data(self._reason_for_silence())
        if self.latest:
            age = round(now - self._heard_at, 1)
            report = replace(
                report,
                stale_seconds=age,
                uid=self.latest.uid,
                gpus=tuple(gpu.unread(None, age) for gpu in self.latest.gpus),
                processes=tuple(map(_without_figures, self.latest.processes)),
            )
        self._emit(report)

    def without_data(self, error: str) -> Snapshot:
        now = self._clock.now()
        interval = self._interval
        return Snapshot(time=now, host=self.name, error=error, interval_seconds=interval, gpus=())

    async def _try_routes(self, turns: asyncio.Semaphore) -> str:
        """Returns why the route that worked has ended, or why none worked."""
        reasons = []
        hung_program = None
        self._fallback = None
        for route in self._routes:
            program = route[0]
            if program == hung_program:
                continue
            link, reason = await self._attempt(route, turns, self._gpu_count)
            if link.too_few_gpus is not None:
                if self._fallback is None or link.too_few_gpus > self._fallback.gpus_seen:
                    self._fallback = _Fallback(route, link.too_few_gpus)
                continue
            if link.heard.is_set():
                self._routes = (route,)  # a site that refused srun is not asked again
                self.on_lost_link()
                return reason or _NOT_RESPONDING
            if reason is None:
                hung_program = program
            reasons.append(reason or self._silence_of(link, program))
        reasons.append(self._note)
        self._refusals = "; ".join(filter(None, dict.fromkeys(reasons)))
        if self._fallback is None:
            return self._refusals
        route, self._fallback = self._fallback.route, None
        _, reason = await self._attempt(route, turns, least_gpus=0)
        self.on_lost_link()
        return reason or _NOT_RESPONDING

    async def _attempt(
        self, route: list[str], turns: asyncio.Semaphore, least_gpus: int
    ) -> tuple[Link, str | None]:
        """The reason is None if we hung up on a silent link."""
        await turns.acquire()
        link = self.link = Link(route, self._interval, self._deliver, least_gpus)
        running = asyncio.ensure_future(link.run())
        heard = asyncio.ensure_future(link.heard.wait())
        either = [running, heard]
        try:
            try:
                await asyncio.wait(either, timeout=_TURN_SECONDS, return_when="FIRST_COMPLETED")
            finally:
                turns.release()
            while not running.done():
                left = link.heard_at + self._longest_silence(link, route) - time.monotonic()
                if left <= 0:
                    return link, None
                await asyncio.wait([running], timeout=min(left, HEARTBEAT_SECONDS))
                link.send(b"\n")  # the other end leaves when these stop, however this process died
            return link, running.result()
        finally:
            running.cancel()
            heard.cancel()

    def _longest_silence(self, link: Link, route: list[str]) -> float:
        if link.heard.is_set():
            return _HANG_UP_SECONDS + 2 * self._interval
        if link.is_greeted:
            return _DRIVER_START_SECONDS
        if self._is_first_round and not self._is_last(route):
            return _FIRST_ANSWER_SECONDS  # the next route may be quicker
        return _HANG_UP_SECONDS

    def _deliver(self, snapshot: Snapshot) -> None:
        gpu_keys = self._gpu_keys.union(gpu.key for gpu in snapshot.gpus)
        if len(gpu_keys) > _MOST_GPUS:
            self.error = f"it has listed more than the limit of {_MOST_GPUS} GPUs"
            return
        self._gpu_keys = gpu_keys
        # A slow driver stretches the interval, and the host is then not late.
        interval = max(snapshot.interval_seconds or 0, self._interval)
        interval = min(interval, self._interval + _MOST_STRETCH_SECONDS)
        # Our own clock and our own name for the host, whatever it thinks of either.
        snapshot = replace(snapshot, time=self._clock.now(), host=self.name)
        self.latest = replace(snapshot, findings=(), interval_seconds=interval)
        self._heard_at = time.monotonic()
        self.error = None
        self._emit(self.latest)

    def _is_overdue(self, now: float) -> bool:
        if self.latest:
            return now - self._heard_at >= self.latest.gap_seconds
        if self.error:
            return True
        if self.link is None or self.link.is_greeted:
            return False
        return (
            self._is_last(self.link.command) and now - self.link.heard_at >= _FIRST_ANSWER_SECONDS
        )

    def _is_last(self, route: list[str]) -> bool:
        return route is self._routes[-1] and self._fallback is None

    def _reason_for_silence(self) -> str:
        nonsense = self.link and self.link.nonsense
        return self.error or nonsense or _NOT_RESPONDING

    def _silence_of(self, link: Link, program: str) -> str:
        if link.is_greeted:
            return "gputui runs there, but its NVIDIA driver does not answer"
        if len(self._routes) > 1:
            return f"{program} is {_NOT_RESPONDING}"
        return link.nonsense or _NOT_RESPONDING


def _without_figures(process: Process) -> Process:
    return replace(process, **dict.fromkeys(_PASSING_FIGURES))
