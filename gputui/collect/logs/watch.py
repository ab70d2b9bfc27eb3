"""Keeps track of each process's log: when it was last written, and what progress it tells."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from msgspec import Struct

from gputui.collect.logs.file import NoLog
from gputui.collect.logs.finder import ERROR, OUTPUT, LogFinder, LogPlace, Logs, open_logs
from gputui.collect.logs.follower import FoundLog, LogFollower, logs_at
from gputui.collect.proc.tracked import Fields, KnownProcess
from gputui.model.requests import Identity

_FIRST_SEARCHES = 3  # in a row, while a pipeline may still be starting
_SEARCH_SECONDS = 300
_SEARCHES_A_ROUND = 64
_KEPT_SECONDS = 120
_MOST_KEPT = 64  # each takes up to two descriptors


class _FoundLogs(Struct, frozen=True):
    places: dict[int, LogPlace]
    searches: int
    searched_at: float

    @property
    def is_due(self) -> bool:
        if self.searches < _FIRST_SEARCHES and len(self.places) < 2:
            return True
        return time.monotonic() - self.searched_at > _SEARCH_SECONDS


_NOT_SEARCHED = _FoundLogs({}, 0, 0)


class _Kept(Struct, frozen=True):
    logs: Logs
    seen_at: float


class LogRound(Struct, frozen=True):
    subjects: list[KnownProcess]
    slurm_jobs: set[str]  # those that the controller may be asked about


# What a process wrote as it died matters most, and by then its log can no longer be found.
_kept: dict[Identity, _Kept] = {}


def kept_logs(identity: Identity) -> Logs | None:
    """Of one of our user's processes, until a little after its end."""
    kept = _kept.get(identity)
    if kept is None:
        return None
    return kept.logs


class LogWatch:
    def __init__(self) -> None:
        self._found: dict[Identity, _FoundLogs] = {}
        self._follower = LogFollower()
        self._logs: dict[
            Identity, tuple[FoundLog, ...]
        ] = {}  # replaced whole, for the other thread
        self._has_looked = threading.Event()

    def look(self, this_round: LogRound) -> dict[Identity, Fields]:
        earlier, self._found = self._found, {}
        due = []
        for subject in this_round.subjects:
            if os.getuid() in (0, subject.owner.uid):
                found = self._found[subject.identity] = earlier.get(subject.identity, _NOT_SEARCHED)
                if found.is_due:
                    due.append(subject)
        due.sort(key=self._turn)
        finder = LogFinder()
        for subject in due[:_SEARCHES_A_ROUND]:
            self._search(finder, subject, subject.launch.job in this_round.slurm_jobs)
        self._let_go_of_the_dead()
        self._logs = {identity: logs_at(found.places) for identity, found in self._found.items()}
        self._has_looked.set()
        fields = {}
        for identity, logs in self._logs.items():
            fields[identity] = {
                "log_age_seconds": min((log.age_seconds for log in logs), default=None)
            }
        return fields

    def follow(self, wait_seconds: float) -> dict[Identity, Fields]:
        """Runs beside `look`, in the files that it last found."""
        self._has_looked.wait(wait_seconds)
        progresses = self._follower.look(self._logs)
        return {identity: {"progress": progress} for identity, progress in progresses.items()}

    @property
    def is_quiet(self) -> bool:
        return self._follower.is_quiet

    def _turn(self, subject: KnownProcess) -> tuple[float, bool]:
        return self._found[subject.identity].searched_at, subject.owner.uid != os.getuid()

    def _search(self, finder: LogFinder, subject: KnownProcess, may_ask_slurm: bool) -> None:
        identity = subject.identity
        job = subject.launch.slurm_job
        places = {}
        for stream in (OUTPUT, ERROR):
            with suppress(NoLog, OSError):
                places[stream] = finder.find(identity.pid, stream, job, may_ask_slurm)
        self._found[identity] = _FoundLogs(
            places, self._found[identity].searches + 1, time.monotonic()
        )
        # Other users' files are not held, so that root's monitor never keeps a job's file system busy.
        has_room = identity in _kept or len(_kept) < _MOST_KEPT
        if places and has_room and subject.owner.uid == os.getuid():
            _kept[identity] = _Kept(open_logs(places, {}), time.monotonic())

    def _let_go_of_the_dead(self) -> None:
        now = time.monotonic()
        for identity, kept in list(_kept.items()):
            if identity in self._found:
                _kept[identity] = _Kept(kept.logs, now)
            elif now - kept.seen_at > _KEPT_SECONDS:
                _kept.pop(identity, None)
