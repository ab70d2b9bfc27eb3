"""Takes the profiles of some processes and their workers."""

from __future__ import annotations

import os
import resource
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from gputui.base.secrets import mask
from gputui.base.text import clean
from gputui.base.units import MIB, mean_of
from gputui.collect.proc import ptrace
from gputui.collect.proc.family import ProcessTree
from gputui.collect.proc.stat import (
    BLOCKED,
    SLEEPING,
    STOPPED,
    TICKS_PER_SECOND,
    Stat,
    read_running,
    uptime,
)
from gputui.collect.stacks.frames import GONE, NoFrames, python_threads
from gputui.collect.stacks.kinds import is_a_loader, nearest_line, share_of, without_the_parents
from gputui.collect.stacks.sampler import Frames, Sampling, sample
from gputui.model import profile as kinds
from gputui.model.profile import Profile, Share, Shares, added, samples_in, shortened
from gputui.model.requests import Answer, CodeLine, TakeProfiles
from gputui.model.stacks import StackFrame, is_own_code

_RATE = 40  # a second, for each rank, and for its workers together
_MOST_AT_FULL_RATE = 4  # ranks. More get half, since a sample costs up to 2 ms.
_LEAST_WORKER_RATE = 2
_MOST_WORKERS = 128  # on the host. Each takes a py-spy, with under a MiB of its own.
_MOST_LINES = 12
_LARGEST_SOURCE_BYTES = 4 * MIB
_LONGEST_CODE = 200
_SOURCE_SECONDS = 3  # a file system that hangs may be the very trouble
_CLOCK_SLACK_SECONDS = 0.1
_WAITS = {SLEEPING: kinds.SLEEP, BLOCKED: kinds.DISK, STOPPED: kinds.SIGNAL}
_MAY_WAIT_IN_C = (kinds.INPUT, kinds.SAVING, kinds.OWN_PYTHON, kinds.UNKNOWN)


def take_profiles(request: TakeProfiles) -> Answer:
    spent_before = _cpu_seconds()
    stats = list(filter(None, (read_running(*identity) for identity in request.processes)))
    rate = _RATE if len(stats) <= _MOST_AT_FULL_RATE else _RATE // 2
    ranks = [Sampling(stat, rate) for stat in stats]
    crews = _crews(stats, rate)
    if ranks:
        sample(ranks, crews, request.seconds)
    crews = list(map(_those_that_work, crews))
    sources = _read_sources(ranks, crews)
    profiles = {pid: Profile(pid, error=GONE) for pid, _ in request.processes}
    code: set[CodeLine] = set()
    folded = {}
    for rank, crew, source in zip(ranks, crews, sources):
        profile = profiles[rank.first.pid] = _profile(rank, crew, source, request.seconds)
        if request.with_code:
            code.update(source.lines_of(profile.shares + profile.worker_shares))
        if request.with_stacks:
            folded[profile.pid] = {**_folded([rank], ""), **_folded(crew, "workers;")}
    return Answer(
        profiles=tuple(profiles.values()),
        code=tuple(code),
        folded=folded,
        cpu_seconds=_cpu_seconds() - spent_before,
    )


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime


def _crews(ranks: Sequence[Stat], rate: int) -> list[list[Sampling]]:
    tree = ProcessTree()
    tree.refresh()
    pids = {rank.pid for rank in ranks}
    crews = []
    for rank in ranks:
        family = [each.stat for each in tree.family_of(rank.pid, leave_out=pids).descendants]
        workers = [stat for stat in family if ptrace.is_python(stat.pid)]
        workers.sort(key=lambda stat: -stat.cpu_seconds)  # helpers have hardly run
        del workers[_MOST_WORKERS // len(ranks) :]
        rate_of_each = max(rate // (len(workers) or 1), _LEAST_WORKER_RATE)
        crews.append([Sampling(stat, rate_of_each) for stat in workers])
    return crews


def _those_that_work(crew: list[Sampling]) -> list[Sampling]:
    """Not a logger's process, a resource tracker or a compiler's pool, which would dilute the shares."""
    for worker in crew:
        forked, worker.stacks = worker.stacks, Counter()
        for frames, count in forked.items():
            worker.stacks[without_the_parents(frames)] += count
    loaders = [worker for worker in crew if any(map(is_a_loader, worker.stacks))]
    unread = [worker for worker in crew if worker.hint and worker.states]
    return loaders or [worker for worker in crew if _runs_own_code(worker)] or unread


def _runs_own_code(worker: Sampling) -> bool:
    return any(is_own_code(frame.file) for frames in worker.stacks for frame in frames)


class _SourceFiles:
    """As one process sees them, and read with our own rights."""

    def __init__(self, stat: Stat) -> None:
        self._pid = stat.pid
        self._started_at = time.time() - uptime() + stat.start_ticks / TICKS_PER_SECOND
        self._lines: dict[str | None, list[bytes]] = {}

    def read(self, file: str) -> None:
        path = f"/proc/{self._pid}/{'root' if os.path.isabs(file) else 'cwd'}/{file}"
        with suppress(OSError):
            status = os.stat(path)
            # After an edit, the line numbers of the running code point at other text.
            is_edited = status.st_mtime > self._started_at + _CLOCK_SLACK_SECONDS
            if os.path.isfile(path) and status.st_size <= _LARGEST_SOURCE_BYTES and not is_edited:
                with open(path, "rb") as source:
                    self._lines[file] = source.read(status.st_size).splitlines()

    def text(self, file: str | None, line: int | None) -> str | None:
        lines = self._lines.get(file, ())
        if not line or not 0 < line <= len(lines):
            return None
        return lines[line - 1].decode(errors="replace").strip()

    def lines_of(self, shares: Iterable[Share]) -> Iterable[CodeLine]:
        for share in shares:
            if share.file and share.line and (text := self.text(share.file, share.line)):
                yield CodeLine(share.file, share.line, mask(clean(text[:_LONGEST_CODE])))


def _read_sources(ranks: list[Sampling], crews: list[list[Sampling]]) -> list[_SourceFiles]:
    sources = [_SourceFiles(rank.first) for rank in ranks]

    def read() -> None:
        for rank, crew, source in zip(ranks, crews, sources):
            stacks = [frames for each in (rank, *crew) for frames in each.stacks]
            files = {frame.file for frames in stacks for frame in (frames[0], nearest_line(frames))}
            for file in filter(None, files):
                source.read(file)

    reading = threading.Thread(target=read, name="sources", daemon=True)
    reading.start()
    reading.join(_SOURCE_SECONDS)
    return sources


def _profile(rank: Sampling, crew: list[Sampling], source: _SourceFiles, seconds: int) -> Profile:
    shares = _shares([rank], source)
    if not shares:
        return Profile(rank.first.pid, error=GONE)
    hint = None if rank.stacks else rank.hint or _why_no_frames(rank.first.pid)
    return Profile(rank.first.pid, seconds, shares, len(crew), _shares(crew, source), hint)


def _why_no_frames(pid: int) -> str:
    try:
        python_threads(pid, ())
    except NoFrames as reason:
        return str(reason)
    return f"py-spy took no samples of PID {pid}."


def _shares(samplings: Sequence[Sampling], source: _SourceFiles) -> Shares:
    by_state = []
    by_frames = []
    for each in samplings:
        for (state, wait), count in each.states.items():
            by_state.append(Share(kinds.UNKNOWN, count, wait, waits_on=_WAITS.get(state)))
        for frames, count in each.stacks.items():
            by_frames.append(share_of(frames, count, source.text(frames[0].file, frames[0].line)))
    shares = added(by_frames or by_state)
    if by_frames and by_state and all(each.is_of_main_thread for each in samplings):
        cores_used = mean_of(each.cores_used for each in samplings)
        shares = added(_with_wait(share, shares, by_state, cores_used) for share in shares)
    return shortened(shares, _MOST_LINES)


def _with_wait(share: Share, shares: Shares, by_state: list[Share], cores_used: float) -> Share:
    """A wait inside C has no frame. It is at this line if the other lines cannot account for it."""
    fraction = share.samples / samples_in(shares)
    for wait in _WAITS.values():
        waited = samples_in(each for each in by_state if each.waits_on == wait)
        # A thread also sleeps while others of its process compute for it.
        waiting = min(waited / samples_in(by_state), 1 - cores_used)
        is_mostly_here = waiting - (1 - fraction) > fraction / 2
        is_unexplained = share.kind in _MAY_WAIT_IN_C and not share.waits_on
        if is_mostly_here and (is_unexplained or wait == kinds.SIGNAL):
            return replace(share, waits_on=wait)
        if is_mostly_here and share.kind == kinds.LAUNCHING:  # that would keep a core busy
            if wait == kinds.SLEEP:
                return replace(share, kind=kinds.GPU)
            return replace(share, kind=kinds.OWN_PYTHON, waits_on=wait)  # such as torch.load
    return share


def _folded(samplings: Sequence[Sampling], root: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for each in samplings:
        for frames, count in (each.stacks or _states_as_stacks(each)).items():
            counts[root + ";".join(map(_folded_call, reversed(frames)))] += count
    return counts


def _states_as_stacks(sampling: Sampling) -> Counter[Frames]:
    stacks: Counter[Frames] = Counter()
    for (state, wait), count in sampling.states.items():
        stacks[tuple(map(StackFrame, filter(None, (wait, state))))] += count
    return stacks


def _folded_call(frame: StackFrame) -> str:
    call = frame.function
    if frame.file:
        call += f" ({frame.file}:{frame.line or 0})"
    return call.replace(";", ",")
