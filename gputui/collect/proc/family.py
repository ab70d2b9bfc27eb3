"""Who descends from whom, without listing /proc each time."""

from __future__ import annotations

import time
from collections.abc import Container, Iterable

from msgspec import Struct

from gputui.collect.proc.files import numbers_in, read_text
from gputui.collect.proc.stat import Stat, read_cpu_clock, read_stat

_LIST_SECONDS = 60  # in case a new process was missed
_MOST_PROBES = 2000  # beyond which a listing is cheaper


class Descendant(Struct, frozen=True):
    depth: int
    stat: Stat


class Descendants(Struct, frozen=True):
    descendants: list[Descendant]  # each followed by its own
    left_out: set[int]


def _newest_pid() -> int:
    last_word = read_text("/proc/loadavg").strip().rpartition(" ")[2]
    if not last_word.isdecimal():
        return 0
    return int(last_word)


def _is_a_process(number: int) -> bool:
    """Threads take their numbers from the same row, and have no clock of this kind."""
    return read_cpu_clock(number) is not None


class ProcessTree:
    """PIDs are handed out in order, so only those since the last look can be new."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._children: dict[int, set[int]] = {}
        self._newest = 0
        self._unanswered: set[int] = set()
        self._listed_at = 0.0

    def refresh(self) -> None:
        before, self._newest = self._newest, _newest_pid()
        is_recent = time.monotonic() - self._listed_at < _LIST_SECONDS
        if before and is_recent and 0 <= self._newest - before <= _MOST_PROBES:
            self._probe(range(before + 1, self._newest + 1))
            return
        self._listed_at = time.monotonic()
        listed = set(numbers_in("/proc"))
        for pid in self._parents.keys() - listed:
            self._forget(pid)
        for pid in listed:
            may_be_reused = before < pid <= self._newest or self._newest < before
            if may_be_reused or pid not in self._parents:
                self._learn([pid])

    def _probe(self, numbers: range) -> None:
        """A number gets a second chance, since it is handed out a moment before its process can be seen."""
        self._learn(filter(_is_a_process, self._unanswered))
        found = set(filter(_is_a_process, numbers))
        self._learn(found)
        self._unanswered = set(numbers) - found

    def family_of(self, root: int, leave_out: Container[int] = ()) -> Descendants:
        """Those in `leave_out` take their own descendants with them."""
        family = Descendants([], set())
        waiting = self._children_of(root, 0)
        while waiting:
            descendant = waiting.pop()
            pid = descendant.stat.pid
            if pid in leave_out:
                family.left_out.add(pid)
                continue
            family.descendants.append(descendant)
            waiting += self._children_of(pid, descendant.depth + 1)
        return family

    def _children_of(self, parent: int, depth: int) -> list[Descendant]:
        """The last one first."""
        children = []
        for pid in sorted(self._children.get(parent, ()), reverse=True):
            stat = read_stat(pid)
            if stat and stat.parent == parent:
                children.append(Descendant(depth, stat))
            else:
                self._learn([pid])
        return children

    def _learn(self, pids: Iterable[int]) -> None:
        for pid in pids:
            self._forget(pid)
            if stat := read_stat(pid):
                self._parents[pid] = stat.parent
                self._children.setdefault(stat.parent, set()).add(pid)

    def _forget(self, pid: int) -> None:
        parent = self._parents.pop(pid, None)
        if parent is None:
            return
        self._children[parent].remove(pid)
        if not self._children[parent]:
            del self._children[parent]
