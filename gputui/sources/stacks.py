"""Asks a source where some processes are in their code, and where their time goes.

Each call returns at once. What it is given to call may be called on any thread.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gputui.model.columns import Row
from gputui.model.process import Process
from gputui.model.profile import Profile, Profiled, ProfileGroup, profile_groups
from gputui.model.requests import Answer, Identity, ReadStacks, Request, TakeProfiles
from gputui.model.stacks import Sighting, Stack, StackGroup, grouped
from gputui.sources.source import Source

_PROCESSES_A_REQUEST = 64  # so that each is answered in time, however many a host has
_MISSING = "not in the host's answer"

Replies = list[
    tuple[str, list[Process], Answer]
]  # each with the host and the processes asked about
MakeRequest = Callable[[tuple[Identity, ...]], Request]
Code = dict[tuple[str, str, int], str]  # the text of a line, by host, file and number


class Gathering:
    """Calls `done` once, when every host has answered or failed."""

    def __init__(self, source: Source, request: MakeRequest, done: Callable[[Replies], None]):
        self._source = source
        self._request = request
        self._done = done
        self._lock = threading.Lock()
        self._replies: Replies = []
        self._hosts_left = 0

    def ask_about(self, rows: Iterable[Row]) -> None:
        by_host: dict[str, dict[int, Process]] = {}
        for row in rows:
            processes = by_host.setdefault(row.host, {})
            processes[row.process.pid] = row.process  # a process on two GPUs has two rows
        self._hosts_left = len(by_host)
        if not by_host:
            self._done([])
        for host, processes in by_host.items():
            self._ask(host, list(processes.values()))

    def _ask(self, host: str, waiting: list[Process]) -> None:
        batch = waiting[:_PROCESSES_A_REQUEST]
        later = waiting[_PROCESSES_A_REQUEST:]
        identities = tuple(Identity(process.pid, process.start_ticks) for process in batch)
        self._source.ask(host, self._request(identities), partial(self._take, host, batch, later))

    def _take(self, host: str, batch: list[Process], later: list[Process], answer: Answer) -> None:
        if answer.error:
            batch, later = batch + later, []  # the host would fail again, and as slowly
        with self._lock:
            self._replies.append((host, batch, answer))
            self._hosts_left -= not later
            is_complete = not self._hosts_left
        if later:
            self._ask(host, later)
        if is_complete:
            self._done(self._replies)


def ask_for_stacks(
    source: Source,
    rows: Iterable[Row],
    done: Callable[[list[StackGroup]], None],
    native: bool = False,
    at_once: bool = False,
) -> None:
    def take(replies: Replies) -> None:
        sightings = []
        for host, processes, answer in replies:
            stacks = {stack.pid: stack for stack in answer.stacks}
            for process in processes:
                missing = Stack(process.pid, error=answer.error or _MISSING)
                sightings.append(Sighting(host, process, stacks.get(process.pid, missing)))
        done(grouped(sightings))

    Gathering(source, partial(ReadStacks, native=native, at_once=at_once), take).ask_about(rows)


class Profiling:
    """Profiles in rounds, whose shares firm up as they are added."""

    def __init__(self, source: Source, rows: Sequence[Row], with_stacks: bool = False) -> None:
        self.groups: list[ProfileGroup] = []
        self.code: Code = {}
        self.folded: Counter[tuple[str, int, str]] = Counter()  # by host, PID and whole stack
        self.is_done = False
        self._source = source
        self._rows = rows
        self._with_stacks = with_stacks
        self._profiled: list[Profiled] = []
        self._rounds: list[int] = []
        self._is_stopped = False
        self._changed: Callable[[], object] = lambda: None

    def start(self, rounds: Iterable[int], changed: Callable[[], object]) -> None:
        """`rounds` are in seconds, and `changed` follows each."""
        self._rounds, self._is_stopped = list(rounds), False
        self._changed = changed
        self._begin_round()

    def stop(self) -> None:
        """After the present round. Any thread may call this."""
        self._is_stopped = True

    def _begin_round(self) -> None:
        seconds, *self._rounds = self._rounds
        request = partial(
            TakeProfiles, seconds=seconds, with_code=True, with_stacks=self._with_stacks
        )
        Gathering(self._source, request, self._take).ask_about(self._rows)

    def _take(self, replies: Replies) -> None:
        for host, processes, answer in replies:
            profiles = {profile.pid: profile for profile in answer.profiles}
            for process in processes:
                missing = Profile(process.pid, error=answer.error or _MISSING)
                self._profiled.append(Profiled(host, process, profiles.get(process.pid, missing)))
            self.code.update({(host, each.file, each.line): each.text for each in answer.code})
            for pid, stacks in answer.folded.items():
                self.folded.update({(host, pid, stack): count for stack, count in stacks.items()})
        self.groups = profile_groups(self._profiled)
        has_samples = any(each.shares for _, _, answer in replies for each in answer.profiles)
        if has_samples and self._rounds and not self._is_stopped:
            self._changed()
            self._begin_round()
        else:
            self.is_done = True
            self._changed()
