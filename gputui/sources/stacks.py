"""Asks a source where some processes are in their code."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial

from gputui.model.columns import Row
from gputui.model.process import Process
from gputui.model.requests import Answer, Identity, ReadStacks
from gputui.model.stacks import Sighting, Stack, StackGroup, grouped
from gputui.sources.source import Source

_PROCESSES_A_REQUEST = 64  # so that each is answered in time, however many a host has

Done = Callable[[list[StackGroup]], None]


def ask_for_stacks(source: Source, rows: Iterable[Row], done: Done, native: bool = False) -> None:
    """Returns at once. `done` is called once, on any thread, when every host has answered or failed."""
    by_host: dict[str, dict[int, Process]] = {}
    for row in rows:
        processes = by_host.setdefault(row.host, {})
        processes[row.process.pid] = row.process  # a process on two GPUs has two rows
    if not by_host:
        done([])
        return
    total = sum(map(len, by_host.values()))
    gathering = _Gathering(source, total, done, native)
    for host, processes in by_host.items():
        gathering.ask(host, list(processes.values()))


class _Gathering:
    def __init__(self, source: Source, total: int, done: Done, native: bool) -> None:
        self._source = source
        self._total = total
        self._done = done
        self._native = native
        self._lock = threading.Lock()
        self._sightings: list[Sighting] = []

    def ask(self, host: str, waiting: list[Process]) -> None:
        batch = waiting[:_PROCESSES_A_REQUEST]
        later = waiting[_PROCESSES_A_REQUEST:]
        identities = tuple(Identity(process.pid, process.start_ticks) for process in batch)
        request = ReadStacks(identities, self._native)
        self._source.ask(host, request, partial(self._take, host, batch, later))

    def _take(self, host: str, batch: list[Process], later: list[Process], answer: Answer) -> None:
        if answer.error:
            batch, later = batch + later, []  # the host would fail again, and as slowly
        stacks = {stack.pid: stack for stack in answer.stacks}
        with self._lock:
            for process in batch:
                missing = Stack(process.pid, error=answer.error or "not in the host's answer")
                self._sightings.append(Sighting(host, process, stacks.get(process.pid, missing)))
            complete = len(self._sightings) == self._total
        if later:
            self.ask(host, later)
        if complete:
            self._done(grouped(self._sightings))
