"""The progress of `srun python train.py > log`, whose file is open on the viewer's host and not on the job's."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gputui.collect.logs import follower
from gputui.collect.logs.finder import streams_of_launcher
from gputui.collect.logs.follower import FoundLog, LogFollower, logs_at
from gputui.collect.proc.periodic import Periodic
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.requests import Answer, Inspect, Request
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Reply

_GRACE_SECONDS = 6  # in which the node may find a log itself


class SrunProgress:
    def __init__(self, ask: Callable[[str, Request, Reply], None]) -> None:
        self._ask = ask
        # For each host, its launches that have no log, and when to ask for their environment.
        self._due: dict[str, dict[Hashable, float]] = {}
        self._environments: dict[Hashable, dict[str, str]] = {}
        self._logs: dict[Hashable, tuple[FoundLog, ...]] = {}
        self._follower = LogFollower()
        self._reading = Periodic(self._read, follower.EVERY_SECONDS, follower.SHARE_OF_A_CORE)
        self._progress: dict[Hashable, Progress | None] = {}

    def add_to(self, snapshot: Snapshot) -> Snapshot:
        """Never blocks."""
        self._ask_about_new_launches(snapshot)
        self._progress = self._reading.take() or self._progress
        if (self._environments or self._logs) and self._reading.is_due:
            self._reading.start({launch for due in self._due.values() for launch in due})
        if not self._progress:
            return snapshot
        processes = []
        for process in snapshot.processes:
            progress = process.progress or self._progress.get(_launch_of(snapshot.host, process))
            processes.append(replace(process, progress=progress))
        return replace(snapshot, processes=tuple(processes))

    def _ask_about_new_launches(self, snapshot: Snapshot) -> None:
        now = time.monotonic()
        earlier = self._due.get(snapshot.host, {})
        due = self._due[snapshot.host] = {}
        for process in filter(snapshot.is_mine, snapshot.processes):
            launch = _launch_of(snapshot.host, process)
            if process.log_age_seconds is not None or launch in due:
                continue
            due[launch] = earlier.get(launch, now + _GRACE_SECONDS)
            if due[launch] <= now:
                due[launch] = float("inf")
                request = Inspect(process.pid, process.start_ticks)
                self._ask(snapshot.host, request, partial(self._note_environment, launch))

    def _note_environment(self, launch: Hashable, answer: Answer) -> None:
        if answer.details and answer.details.environment:
            self._environments[launch] = dict(answer.details.environment)

    def _read(self, launches: set[Hashable]) -> dict[Hashable, Progress | None]:
        while self._environments:
            launch, environment = self._environments.popitem()
            with suppress(OSError):
                places, _ = streams_of_launcher(environment)
                self._logs[launch] = logs_at(places)
        self._logs = {launch: logs for launch, logs in self._logs.items() if launch in launches}
        return self._follower.look(self._logs)


def _launch_of(host: str, process: Process) -> Hashable:
    return process.rank_group or (host, process.pid, process.start_ticks)
