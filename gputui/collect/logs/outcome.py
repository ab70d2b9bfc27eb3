"""What a job's log says in the end: how far the job got, and what stopped it.

Only the start of a log and its end are read, so its size hardly matters.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from gputui.base.units import MIB
from gputui.collect.logs.errors import LONGEST_LINE, ErrorFinder, LogFailure
from gputui.collect.logs.progress import ProgressParser
from gputui.model.progress import Progress

_HEAD_BYTES = MIB // 8  # where a program may state its total
_TAIL_BYTES = 4 * MIB  # the tracebacks of some hundred ranks
_USUAL_TAIL_BYTES = MIB // 2
_CLOSING_SECONDS = 10  # between a program's last words on its two streams
_MOST_LINES = 50_000
_STRETCH_CHARACTERS = MIB // 4
_COST_OF_A_LINE = 30  # in characters
_LINE_END = re.compile(r"\r\n?|\n")


class LogEnds(NamedTuple):
    head: bytes  # empty if the tail is the whole log
    tail: bytes

    @classmethod
    def of_file(cls, file: BinaryIO, start: int = 0) -> LogEnds:
        """With nothing from before the byte `start`, unless the file has been cut short since."""
        size = file.seek(0, os.SEEK_END)
        start = start if start <= size else 0
        file.seek(start)
        if size - start <= _HEAD_BYTES + _TAIL_BYTES:
            return cls(b"", file.read(size - start))
        head = file.read(_HEAD_BYTES)
        file.seek(size - _TAIL_BYTES)
        return cls(head, file.read(_TAIL_BYTES))

    @classmethod
    def of_stream(cls, chunks: Iterable[bytes]) -> LogEnds:
        head = b""
        kept: deque[bytes] = deque()
        kept_bytes = 0
        for chunk in chunks:
            kept.append(chunk)
            kept_bytes += len(chunk)
            while kept_bytes - len(kept[0]) >= _TAIL_BYTES:
                kept_bytes -= len(kept[0])
                head += kept.popleft()[: _HEAD_BYTES - len(head)]
        return cls(head, b"".join(kept))

    def shortened(self, tail_bytes: int) -> LogEnds:
        if len(self.tail) <= _HEAD_BYTES + tail_bytes:
            return self
        return LogEnds(self.head or self.tail[:_HEAD_BYTES], self.tail[-tail_bytes:])


class JobLog:
    def __init__(self, path: str, ends: LogEnds, written_at: float = 0) -> None:
        """`written_at` is when it last was, if that is known."""
        self.path = path
        self.written_at = written_at
        self._read(ends.shortened(_USUAL_TAIL_BYTES))
        if len(self.steps) < 2 and self.ends is not ends:  # the failure may have begun further back
            self._read(ends)

    def _read(self, ends: LogEnds) -> None:
        parser = ProgressParser()
        self.ends = ends
        self.lines, self.steps = _feed(parser, ends)
        self.progress = parser.progress()

    def failure(self) -> LogFailure | None:
        finder = ErrorFinder()
        advancing = set(self.steps)
        for place in _places_of_interest(self.lines, max(self.steps, default=0)):
            finder.read_line(self.lines[place], place in advancing)
        failure = finder.failure()
        return failure and failure._replace(ending=replace(failure.ending, log=self.path))


def failure_in(logs: Sequence[JobLog]) -> LogFailure | None:
    """The gravest in one job's logs, such as its standard output and its standard error."""
    went_on_until = max((log.written_at for log in logs if log.steps), default=0)
    failures = []
    for log in logs:
        failure = log.failure()
        # Steps in another file cannot be placed among the lines of this one.
        is_old = 0 < log.written_at < went_on_until - _CLOSING_SECONDS
        if failure and not (failure.may_be_survived and is_old):
            failures.append(failure)
    return max(failures, key=lambda failure: failure.weight, default=None)


def progress_in(logs: Sequence[JobLog]) -> Progress | None:
    """One stream may have the bar, and the other the loss."""
    if len(logs) == 1:
        return logs[0].progress
    parser = ProgressParser()
    for log in logs:
        parser.turn_to(log.path)
        _feed(parser, log.ends)
    return parser.progress()


def _places_of_interest(lines: list[str], last_step: int) -> list[int]:
    """The first error is near the last step, and the scheduler's notice at the end."""
    stretches = (
        reversed(range(last_step)),
        range(last_step, len(lines)),
        reversed(range(len(lines))),
    )
    places = set()
    for stretch in stretches:
        cost = 0
        for place in stretch:
            places.add(place)
            cost += min(len(lines[place]), LONGEST_LINE) + _COST_OF_A_LINE
            if cost > _STRETCH_CHARACTERS:
                break
    return sorted(places)


def _feed(parser: ProgressParser, ends: LogEnds) -> tuple[list[str], list[int]]:
    """Returns the lines of the tail, and the places of those in which the job advanced."""
    lines = _lines(ends.tail)
    if ends.head:
        for line in _lines(ends.head)[:-1]:  # the last is cut
            parser.read_line(line)
        parser.skip()
        lines = lines[1:] or lines
    steps = [place for place, line in enumerate(lines) if parser.read_line(line)]
    return lines, steps


def _lines(text: bytes) -> list[str]:
    return _LINE_END.split(text.decode("utf-8-sig", errors="replace"))[-_MOST_LINES:]
