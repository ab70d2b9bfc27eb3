"""Other hosts, each through its own ssh or srun. None of them can hold up another."""

from __future__ import annotations

import asyncio
import logging
import re
import resource
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from gputui.base.clock import Steady
from gputui.model.process import Process
from gputui.model.requests import Answer, Request
from gputui.model.snapshot import Snapshot
from gputui.sources.remote.link import Link
from gputui.sources.remote.routes import Target
from gputui.sources.slurm import scheduler
from gputui.sources.source import Emit, Reply, Source

HEARTBEAT_SECONDS = 3.0
SCHEDULER_SECONDS = 60.0
_CONNECTING_AT_ONCE = 8
_CONNECTING_TURN_SECONDS = 1.0  # then a slow host gives up its place, and goes on trying
_FIRST_ANSWER_SECONDS = 10.0
_RECONNECT_SECONDS = 30.0
_LONGEST_BACK_OFF_SECONDS = 60.0
_JOB_OVER = re.compile(
    r"Slurm job \d+ has expired|Expired or invalid job|pending execution"
    r"|already completing or completed|Invalid job id|JOB \d+ ON \S+ CANCELLED"
)


class _Host:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.link: Link | None = None
        self.latest: Snapshot | None = None
        self.heard_at: float | None = None  # or when the first attempt began
        self.error: str | None = None
        self.reported_at = 0.0


class Remote(Source):
    can_inspect = can_signal = True

    def __init__(self, targets: Sequence[Target], interval: float, job: scheduler.Job | None = None) -> None:
        super().__init__()
        self.hosts = tuple(target.host for target in targets)
        self.waiting_for = f"{self.hosts[0]}{' and the other hosts' if self.hosts[1:] else ''} to answer"
        self._hosts = {target.host: _Host(target) for target in targets}
        self._interval = interval
        self._job = job
        self._clock = Steady()
        self._busy_at: float | None = None  # the last picture with the job's processes in it
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = threading.Event()
        self._ended = False

    @property
    def title(self) -> str:
        if self._job is None:
            return ""
        return f"job {self._job.id} {self._job.name[:24]}  ENDED" if self._ended else self._job.describe()

    def produce(self, emit: Emit) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each host takes three
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # it remarks on each ssh that outlives the loop
        try:
            asyncio.run(self._watch_all(emit))
        finally:
            self._closed.set()

    def stop(self) -> None:
        super().stop()
        self._closed.wait(0.7)

    def ask(self, host: str, request: Request, reply: Reply) -> None:
        link = self._hosts[host].link
        if self._loop and link and link.heard.is_set() and not self._closed.is_set():
            self._loop.call_soon_threadsafe(link.ask, request, reply)
        else:
            reply(Answer(error=f"{host} is not connected"))

    async def _watch_all(self, emit: Emit) -> None:
        self._loop = asyncio.get_running_loop()
        turns = asyncio.Semaphore(_CONNECTING_AT_ONCE)
        tasks = [asyncio.ensure_future(self._watch(host, turns, emit)) for host in self._hosts.values()]
        tasks += [asyncio.ensure_future(self._keep_alive()), asyncio.ensure_future(self._poll_scheduler())]
        while not self.stopping.is_set() and not self._ended:
            await asyncio.sleep(0.2)
            for host in self._hosts.values():
                self._report_silence(host, emit)
            for task in tasks:
                if task.done():
                    task.result()
        if self._ended and self._job:
            self.notice = f"job {self._job.id} has ended"
            self.final_time, self.can_signal = self._busy_at, False
        for task in tasks:
            task.cancel()

    async def _watch(self, host: _Host, turns: asyncio.Semaphore, emit: Emit) -> None:
        def deliver(snapshot: Snapshot) -> None:
            # Our own clock and our own name for the host, whatever it thinks of either.
            now, name = self._clock.now(), host.target.host
            host.latest = replace(snapshot, time=now, host=name, findings=(), interval_seconds=self._interval)
            host.heard_at, host.error = time.monotonic(), None
            if snapshot.processes or self._busy_at is None:
                self._busy_at = now
            emit(host.latest)

        routes, back_off = host.target.routes, 1.0
        while True:
            reasons = []
            for route in routes:
                link = host.link = Link(route, self._interval, deliver)
                async with turns:
                    host.heard_at = host.heard_at or time.monotonic()
                    link.heard_at = time.monotonic()
                    running, heard = asyncio.ensure_future(link.run()), asyncio.ensure_future(link.heard.wait())
                    await asyncio.wait(
                        [running, heard], timeout=_CONNECTING_TURN_SECONDS, return_when="FIRST_COMPLETED"
                    )
                    heard.cancel()
                began = time.monotonic()
                reasons.append(await running)
                if self._job and _JOB_OVER.search(link.errors):
                    self._ended = True
                    return
                if link.heard.is_set():
                    routes = (route,)  # a site that refused srun is not asked again
                    back_off = 1.0 if time.monotonic() - began > _RECONNECT_SECONDS else back_off
                    break
            host.error = "; ".join(dict.fromkeys(reasons))
            await asyncio.sleep(back_off)
            back_off = min(back_off * 2, _LONGEST_BACK_OFF_SECONDS)

    def _report_silence(self, host: _Host, emit: Emit) -> None:
        now, latest = time.monotonic(), host.latest
        if host.heard_at is None or now - host.reported_at < self._interval:
            return
        silence = now - host.heard_at
        if silence < (latest.gap_seconds if latest else 0 if host.error else _FIRST_ANSWER_SECONDS):
            return
        host.reported_at = now
        error = host.error or (host.link and host.link.nonsense) or "not responding"
        age = round(silence, 1) if latest else None
        emit(
            Snapshot(
                time=self._clock.now(),
                host=host.target.host,
                error=error,
                stale_seconds=age,
                interval_seconds=self._interval,
                uid=latest.uid if latest else None,
                gpus=tuple(gpu.unread(None, age) for gpu in latest.gpus) if latest else (),
                processes=tuple(map(_without_figures, latest.processes)) if latest else (),
            )
        )

    async def _keep_alive(self) -> None:
        """The other ends leave when the heartbeats stop, however this process died."""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            for link in (host.link for host in self._hosts.values() if host.link):
                link.send(b"\n")
                if time.monotonic() - link.heard_at > _RECONNECT_SECONDS + 2 * self._interval:
                    link.close()

    async def _poll_scheduler(self) -> None:
        while self._job:
            await asyncio.sleep(SCHEDULER_SECONDS)
            threading.Thread(target=self._ask_scheduler, args=[self._job], name="squeue", daemon=True).start()

    def _ask_scheduler(self, job: scheduler.Job) -> None:
        with suppress(scheduler.Unreachable):
            found = [other for other in scheduler.find(job.id) if other.number == job.number]
            if found and found[0].state in ("RUNNING", "SUSPENDED"):
                self._job = found[0]
            else:
                self._ended = True


def _without_figures(process: Process) -> Process:
    figures = ("gpu_memory_bytes", "host_memory_bytes", "utilization_percent", "cpu_percent", "state")
    return replace(process, **dict.fromkeys(figures))
