"""Reading the end of one log."""

from __future__ import annotations

import os
import re
import stat
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from gputui.base.text import ELLIPSIS, clean
from gputui.base.units import MIB
from gputui.collect.logs.redraws import shown_lines, thinned

_BLOCK_BYTES = MIB // 2
_MOST_BLOCKS = 1024  # tqdm fills them in six days
_MOST_BLOCKS_A_READING = 64  # the next reading goes further back
_SMALL_BYTES = _BLOCK_BYTES // 16  # what is left of a block that held little but redraws
_MOST_TEXT_BYTES = 8 * MIB
_MARK_BYTES = 64
_MOST_LINES = 200
_MOST_LINES_SEARCHED = 1_000_000
_LONGEST_LINE = 1000
_BEFORE_A_MATCH = 100


class NoLog(Exception):
    """Its text says why."""


class LogFile:
    """Holds on to the very file that was found, whatever happens to its name or its writer."""

    def __init__(self, place: str) -> None:
        # Opening a pipe or a terminal could steal the job's output. O_PATH opens nothing, and lets us look first.
        pinned = os.open(place, os.O_PATH)
        weakref.finalize(self, os.close, pinned)
        self._pin = f"/proc/self/fd/{pinned}"
        self.status = os.fstat(pinned)
        self.path = clean(os.readlink(self._pin))
        if not stat.S_ISREG(self.status.st_mode):
            raise NoLog(f"{self.path} is not a file")
        self._searched: tuple[object, tuple[str, ...]] = (None, ())
        self._thinned: dict[range, bytes] = {}  # the blocks of redraws, which are not read twice
        self._mark = (0, b"")  # some bytes that were last read and their place, to notice a rewrite

    def is_same_file(self, other: LogFile) -> bool:
        return os.path.samestat(self.status, other.status)

    def opened(self) -> BinaryIO:
        """Afresh each time, since NFS shows what other hosts wrote only then."""
        return open(self._pin, "rb", buffering=0)

    def age_seconds(self) -> int:
        return age_of(os.stat(self._pin))

    def tail(self, lines: int = _MOST_LINES, start: int = 0) -> tuple[str, ...]:
        """With nothing from before the byte `start`, unless the file has been cut short since."""
        return tuple(map(_excerpt, self._last_lines(lines, start)))

    def search(self, text: str) -> tuple[str, ...]:
        """The last lines that hold the text, in any case."""
        status = os.stat(self._pin)
        question = (text, status.st_size, status.st_mtime_ns, len(self._thinned))
        if self._searched[0] != question:
            self._searched = (question, self._matches(text))
        return self._searched[1]

    def _matches(self, text: str) -> tuple[str, ...]:
        pattern = re.compile(re.escape(text), re.IGNORECASE)
        found = []
        for line in reversed(self._last_lines(_MOST_LINES_SEARCHED)):
            if match := pattern.search(line):
                found.append(_excerpt(line, match.start(), match.end()))
                if len(found) == _MOST_LINES:
                    break
        return tuple(reversed(found))

    def _last_lines(self, wanted: int, start: int = 0) -> list[str]:
        """Goes back through the file until it has that many, however many redraws lie between."""
        front = b""  # what has been read, as long as it is little
        rest: deque[bytes] = deque()
        rest_lines = 0
        is_whole = True
        for text, is_first in self._blocks_backwards(start):
            is_whole = is_first
            if len(front) > _SMALL_BYTES:
                rest.appendleft(front)
                rest_lines += front.count(b"\n")
                front = b""
            front = thinned(text + front)
            has_enough = rest_lines + front.count(b"\n") > wanted + 1
            if has_enough or sum(map(len, rest)) > _MOST_TEXT_BYTES:
                break
        text = b"".join([front, *rest])
        if not is_whole and b"\n" in text.rstrip(b"\n"):
            text = text.partition(b"\n")[2]  # the first line is cut
        return shown_lines(text, wanted)

    def _blocks_backwards(self, start: int) -> Iterator[tuple[bytes, bool]]:
        """Each one thinned, and whether it is the first."""
        with self.opened() as file:
            size = os.fstat(file.fileno()).st_size
            if start > size:
                start = 0
            known = self._still_valid(file, size)
            blocks_read = 0
            for first in reversed(range(start, size, _BLOCK_BYTES)[-_MOST_BLOCKS:]):
                block = range(first, min(first + _BLOCK_BYTES, size))
                text = known.get(block)
                if text is None:
                    text = thinned(os.pread(file.fileno(), len(block), first))
                    blocks_read += 1
                if len(text) < _SMALL_BYTES:
                    self._thinned[block] = text
                yield text, first == start
                if blocks_read == _MOST_BLOCKS_A_READING:
                    return

    def _still_valid(self, file: BinaryIO, size: int) -> dict[range, bytes]:
        """Takes the blocks that are known. Those that this reading does not use are then forgotten."""
        known, self._thinned = self._thinned, {}
        place, mark = self._mark
        if os.pread(file.fileno(), len(mark), place) != mark:
            known = {}
        place = max(size - _MARK_BYTES, 0)
        self._mark = (place, os.pread(file.fileno(), _MARK_BYTES, place))
        return known


def age_of(status: os.stat_result) -> int:
    return max(int(time.time() - status.st_mtime), 0)  # a file server's clock may be ahead of ours


def _excerpt(line: str, start: int = 0, stop: int = 0) -> str:
    """As much of a line as is shown, which includes the text from `start` to `stop`."""
    if stop > _LONGEST_LINE:
        line = ELLIPSIS + line[max(start - _BEFORE_A_MATCH, 0) :]
    if len(line) > _LONGEST_LINE:
        line = line[:_LONGEST_LINE] + ELLIPSIS
    return clean(line.expandtabs())
