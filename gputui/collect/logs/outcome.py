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


class JobLog(NamedTuple):
    path: str
    ends: LogEnds
    written_at: float = 0  # when it last was, if that is known


class _Reading(NamedTuple):
    lines: list[str]  # of the tail
    steps: list[int]  # the places of those in which the job advanced


def failure_in(logs: Sequence[JobLog]) -> LogFailure | None:
    """The gravest in one job's logs, such as its standard output and its standard error."""
    readings = [_reading_of(log.ends) for log in logs]
    went_on_until = max(
        (log.written_at for log, reading in zip(logs, readings) if reading.steps), default=0
    )
    failures = []
    for log, reading in zip(logs, readings):
        failure = _failure_in(reading)
        # Steps in another file cannot be placed among the lines of this one.
        is_old = 0 < log.written_at < went_on_until - _CLOSING_SECONDS
        if failure and not (failure.may_be_survived and is_old):
            failures.append(failure._replace(ending=replace(failure.ending, log=log.path)))
    return max(failures, key=lambda failure: failure.weight, default=None)


def progress_in(logs: Sequence[JobLog]) -> Progress | None:
    """One stream may have the bar, and the other the loss."""
    for tail_bytes in _USUAL_TAIL_BYTES, _TAIL_BYTES:
        parser = ProgressParser()
        for log in logs:
            parser.turn_to(log.path)
            _feed(parser, log.ends.shortened(tail_bytes))
        if progress := parser.progress():
            return progress
    return None


def _reading_of(ends: LogEnds) -> _Reading:
    usual = ends.shortened(_USUAL_TAIL_BYTES)
    reading = _feed(ProgressParser(), usual)
    if len(reading.steps) < 2 and usual is not ends:  # the failure may have begun further back
        return _feed(ProgressParser(), ends)
    return reading


def _failure_in(reading: _Reading) -> LogFailure | None:
    finder = ErrorFinder()
    advancing = set(reading.steps)
    for place in _places_of_interest(reading.lines, max(reading.steps, default=0)):
        finder.read_line(reading.lines[place], place in advancing)
    return finder.failure()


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


def _feed(parser: ProgressParser, ends: LogEnds) -> _Reading:
    lines = _lines(ends.tail)
    if ends.head:
        for line in _lines(ends.head)[:-1]:  # the last is cut
            parser.read_line(line)
        parser.skip()
        lines = lines[1:] or lines
    steps = [place for place, line in enumerate(lines) if parser.read_line(line)]
    return _Reading(lines, steps)


def _lines(text: bytes) -> list[str]:
    return _LINE_END.split(text.decode("utf-8-sig", errors="replace"))[-_MOST_LINES:]
