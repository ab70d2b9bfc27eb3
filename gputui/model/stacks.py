"""Where processes are in their code, and which of them are in the same place. Field names are the JSON keys."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, Optional

from msgspec import Struct

from gputui.model.process import Process

PYTHON, NATIVE, KERNEL = "python", "native", "kernel"
NAMELESS = "?"  # a function in a program that has no symbols
# Packages, Python's own, generated code, and the starting script of an installed command.
_NOT_OWN_CODE = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python\d|^<(?!stdin|ipython)|/torchinductor_|/bin/[^/.]+$"
)


def is_own_code(file: str | None) -> bool:
    return not _NOT_OWN_CODE.search(file or "")


class StackFrame(Struct, frozen=True):
    function: str
    file: Optional[str] = None
    line: Optional[int] = None


class Thread(Struct, frozen=True):
    id: Optional[int] = None
    name: Optional[str] = None
    state: Optional[str] = None
    kernel_wait: Optional[str] = None
    frames: tuple[StackFrame, ...] = ()  # innermost first


class Stack(Struct, frozen=True):
    """What was seen of one process."""

    pid: int
    kind: Optional[str] = None  # KERNEL has no frames, only each thread's state and wait
    moved: Optional[bool] = None
    threads: tuple[Thread, ...] = ()  # the main one first
    hint: Optional[str] = None  # why there are no frames, and what would give them
    error: Optional[str] = None  # why there is nothing at all


class Sighting(NamedTuple):
    host: str
    process: Process
    stack: Stack


class Member(Struct, frozen=True):
    host: str
    pid: int
    rank: Optional[int]
    threads: tuple[Thread, ...]


class StackGroup(Struct, frozen=True, kw_only=True):
    """Processes of one job whose main threads are in the same place."""

    job: Optional[str]
    rank_group: Optional[str]
    ranks: tuple[int, ...]
    kind: Optional[str]
    moved: Optional[bool]
    frames: tuple[StackFrame, ...]
    hint: Optional[str]
    error: Optional[str]
    processes: tuple[Member, ...]


def _place(stack: Stack) -> object:
    if not stack.threads:
        return stack.error
    main = stack.threads[0]
    return main.frames or (main.state, main.kernel_wait)


def _launch(process: Process) -> tuple[str, str]:
    return process.job or "", process.rank_group or ""


def _in_rank_order(sighting: Sighting) -> tuple[bool, int, str, int]:
    process = sighting.process
    return process.rank is None, process.rank or 0, sighting.host, process.pid


def _group_of(sightings: list[Sighting]) -> StackGroup:
    members = []
    ranks = set()
    for host, process, stack in sightings:
        members.append(Member(host, process.pid, process.rank, stack.threads))
        if process.rank is not None:
            ranks.add(process.rank)
    _, process, stack = sightings[0]
    frames: tuple[StackFrame, ...] = ()
    if stack.threads:
        frames = stack.threads[0].frames
    return StackGroup(
        job=process.job,
        rank_group=process.rank_group,
        ranks=tuple(sorted(ranks)),
        kind=stack.kind,
        moved=stack.moved,
        frames=frames,
        hint=stack.hint,
        error=stack.error,
        processes=tuple(members),
    )


def _odd_ones_first(group: StackGroup) -> tuple[str, str, bool, int]:
    return group.job or "", group.rank_group or "", group.error is not None, len(group.processes)


def grouped(sightings: Iterable[Sighting]) -> list[StackGroup]:
    """Job by job, the smallest group first: it is usually the one that the others wait for."""
    alike: dict[object, list[Sighting]] = {}
    for sighting in sorted(sightings, key=_in_rank_order):
        stack = sighting.stack
        key = (_launch(sighting.process), _place(stack), stack.moved)
        alike.setdefault(key, []).append(sighting)
    return sorted(map(_group_of, alike.values()), key=_odd_ones_first)
