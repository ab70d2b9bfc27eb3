"""Follows logs as they grow, and keeps each job's progress up to date."""

from __future__ import annotations

import os
import re
import stat
import time
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gputui.base.background import BackgroundCalls
from gputui.base.units import MIB
from gputui.collect.logs.file import NoLog, age_of
from gputui.collect.logs.finder import LogPlace
from gputui.collect.logs.prefixes import LONGEST_LINE, split_prefix
from gputui.model.progress import Progress

if TYPE_CHECKING:
    from gputui.collect.logs.progress import ProgressParser

K = TypeVar("K", bound=Hashable)

EVERY_SECONDS = 1
SHARE_OF_A_CORE = 0.001
_ROUND_BYTES = MIB  # of all the logs together
_MOST_BYTES, _FEWEST_BYTES = MIB // 8, MIB // 128  # of each
_MARK_BYTES = 32
_WAIT_SECONDS = 0.3
_HUNG_SECONDS = 10
_LINE_END = re.compile(rb"[\r\n]+")
_WHOLE_REDRAW = re.compile(rb"\](?: |\x1b\[A)*\Z")
_FIGURES = b"0123456789 #" + bytes(range(0x80, 0x100))  # and a bar's blocks
_NOT_FINITE = re.compile(rb"nan|NaN|inf\b|Inf\b")
_ONE_IN = 64
_LAST_OF_A_RUN, _LAST_OF_RANKS = 2, 128


class FileId(NamedTuple):
    device: int
    inode: int
    uid: int  # of the process, so that root never gives one user's figures to another's

    @classmethod
    def of(cls, place: LogPlace, status: os.stat_result) -> FileId:
        return cls(status.st_dev, status.st_ino, place.uid)


class FoundLog(NamedTuple):
    id: FileId
    place: LogPlace
    age_seconds: int


def logs_at(places: dict[int, LogPlace]) -> tuple[FoundLog, ...]:
    """Those that are still files. Standard error goes first, since a loss is taken for the running bar's."""
    logs = []
    for _, place in sorted(places.items(), reverse=True):
        with suppress(OSError):
            status = os.stat(place.path)
            if stat.S_ISREG(status.st_mode):
                logs.append(FoundLog(FileId.of(place, status), place, age_of(status)))
    return tuple(logs)


class _Growth(NamedTuple):
    parts: list[bytes]  # with a gap between each two
    written_at: float


class _Tail:
    """Where the reading of one file has got to."""

    def __init__(self, file: FileId) -> None:
        self.file = file
        self.places: list[LogPlace] = []
        self.most_bytes = _MOST_BYTES
        self.read_at: float | None = None
        self.asked_at: float | None = None  # if it has not been read since
        self._growths: deque[_Growth] = deque()  # a slow read ends after its round
        self._offset = 0
        self._mark = b""  # the last bytes read, to notice a rewrite
        self._unfinished = b""

    def read(self) -> None:
        """Can block. Does nothing if no process has the file any more, or it may not be read."""
        for place in self.places:
            try:
                log = place.open()
                if FileId.of(place, log.status) == self.file:
                    with log.opened() as file:
                        self._growths.append(self._read_new(file.fileno()))
                    return
            except (NoLog, OSError):
                continue

    def take_growths(self) -> list[_Growth]:
        return [self._growths.popleft() for _ in range(len(self._growths))]

    def _read_new(self, descriptor: int) -> _Growth:
        status = os.fstat(descriptor)
        now = time.monotonic()
        # The file's time is finer than our rounds, but a file server's clock may be off.
        written_at = now - max(time.time() - status.st_mtime, 0)
        parts = [b""]
        if self.read_at is not None:
            written_at = max(written_at, self.read_at)
        if os.pread(descriptor, len(self._mark), self._offset - len(self._mark)) != self._mark:
            self._offset, self._mark, self._unfinished = 0, b"", b""
        if self._offset == 0 and status.st_size > self.most_bytes:  # settings come first
            parts[0] = self._take(descriptor, self.most_bytes // 2)
        if status.st_size - self._offset > self.most_bytes:
            self._offset, self._mark, self._unfinished = status.st_size - self.most_bytes, b"", b""
            cut_and_whole = _LINE_END.split(self._take(descriptor, self.most_bytes), 1)
            parts.append(b"".join(cut_and_whole[1:]))
        elif status.st_size > self._offset:
            parts[0] += self._take(descriptor, status.st_size - self._offset)
        self.read_at, self.asked_at = now, None
        return _Growth(parts, written_at)

    def _take(self, descriptor: int, count: int) -> bytes:
        """Whole lines. A bar's newest redraw has no end yet, and comes again with whatever follows it."""
        new = os.pread(descriptor, count, self._offset)
        self._offset += len(new)
        self._mark = (self._mark + new[-_MARK_BYTES:])[-_MARK_BYTES:]
        text = self._unfinished + new
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        self._unfinished = text[end : end + LONGEST_LINE]
        if _WHOLE_REDRAW.search(self._unfinished[-80:]):
            return text[:end] + self._unfinished + b"\r"
        return text[:end]


def _telling_lines(text: bytes) -> Iterator[str]:
    """Of many lines in a row that differ only in their figures: the first, the last, and a few between."""
    lines = filter(None, text.replace(b"\r", b"\n").split(b"\n"))
    for shape, alike in groupby(lines, _shape):
        run = list(alike)
        if len(run) > _LAST_OF_A_RUN + 1 and not _NOT_FINITE.search(shape):
            rank, _ = split_prefix(_decoded(run[-1]))
            last = _LAST_OF_A_RUN if rank is None or _is_of_one_rank(run, rank) else _LAST_OF_RANKS
            run = run[:-last:_ONE_IN] + run[-last:]
        yield from map(_decoded, run)


def _shape(line: bytes) -> bytes:
    return line.translate(None, _FIGURES)


def _is_of_one_rank(run: list[bytes], rank: int) -> bool:
    return all(split_prefix(_decoded(line))[0] == rank for line in (run[0], run[-2]))


def _decoded(line: bytes) -> str:
    return line[:LONGEST_LINE].decode(errors="replace")


class LogFollower:
    """Each file is read once, however many processes share it, on a thread that may hang."""

    def __init__(self) -> None:
        self._reads = BackgroundCalls(_Tail.read, most_threads=16)
        self._tails: dict[FileId, _Tail] = {}
        self._parsers: dict[tuple[FileId, ...], ProgressParser] = {}
        self._files_of: dict[Hashable, tuple[FileId, ...]] = {}
        self.is_quiet = False  # no log tells of progress, and none grew in the latest round

    def look(self, logs: Mapping[K, tuple[FoundLog, ...]]) -> dict[K, Progress | None]:
        """`logs` has each process's files."""
        self._list_files(logs)
        for tail in self._tails.values():
            tail.asked_at = tail.asked_at or time.monotonic()
        self._reads.gather(self._tails.values(), _WAIT_SECONDS)
        growths = {file: tail.take_growths() for file, tail in self._tails.items()}
        progress: dict[tuple[FileId, ...], Progress | None] = {(): None}
        for files, parser in self._parsers.items():
            for file in files:
                _feed(parser, file, growths[file])
            progress[files] = _progress(parser, [self._tails[file] for file in files])
        has_grown = any(any(each.parts) for of_file in growths.values() for each in of_file)
        self.is_quiet = not has_grown and not any(progress.values())
        return {process: progress[self._files_of[process]] for process in logs}

    def _list_files(self, logs: Mapping[K, tuple[FoundLog, ...]]) -> None:
        places: dict[FileId, list[LogPlace]] = {}
        earlier_files, self._files_of = self._files_of, {}
        for process, found in logs.items():
            self._files_of[process] = tuple(dict.fromkeys(log.id for log in found))
            for log in found:
                places.setdefault(log.id, []).append(log.place)
        in_use = set(self._files_of.values())
        earlier_parsers, self._parsers = self._parsers, {}
        for process in logs:
            files = self._files_of[process]
            if files and files not in self._parsers:
                # After a rotation, the job goes on in another file.
                former = earlier_files.get(process, files)
                key = files if files in earlier_parsers or former in in_use else former
                parser = earlier_parsers.pop(key, None)
                self._parsers[files] = parser or self._new_parser(files)
        self._tails = {file: self._tails.get(file) or _Tail(file) for file in places}
        for file, tail in self._tails.items():
            tail.places = places[file]
            tail.most_bytes = min(max(_ROUND_BYTES // len(places), _FEWEST_BYTES), _MOST_BYTES)

    def _new_parser(self, files: tuple[FileId, ...]) -> ProgressParser:
        # Late, since compiling its patterns would hold up the first frame.
        from gputui.collect.logs.progress import ProgressParser

        parser = ProgressParser()
        for file in filter(self._tails.__contains__, files):  # others have had its start
            parser.turn_to(file)
            parser.skip()
        return parser


def _feed(parser: ProgressParser, file: FileId, growths: list[_Growth]) -> None:
    parser.turn_to(file)
    for growth in growths:
        for place, part in enumerate(growth.parts):
            if place:
                parser.skip()
            for line in _telling_lines(part):
                parser.read_line(line)
        parser.note_time(growth.written_at)


def _progress(parser: ProgressParser, tails: list[_Tail]) -> Progress | None:
    """Where a file cannot be read, the job's silence must not pass for a stall."""
    now = time.monotonic()
    if any(now - (tail.asked_at or now) > _HUNG_SECONDS for tail in tails):
        return None
    return parser.progress(min(tail.read_at or now for tail in tails))
