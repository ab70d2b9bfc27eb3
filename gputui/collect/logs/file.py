"""Reading the end of one log."""

from __future__ import annotations

import os
import re
import stat
import time
import weakref

from gputui.base.text import clean
from gputui.base.units import MIB

_TAIL_BYTES = 64 * 1024
_SEARCH_BYTES = 8 * MIB
_MOST_LINES = 200
_LONGEST_LINE = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mKA]")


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

    def is_same_file(self, other: LogFile) -> bool:
        return os.path.samestat(self.status, other.status)

    def age_seconds(self) -> int:
        return age_of(self._pin)

    def tail(self, lines: int = _MOST_LINES, start: int = 0) -> tuple[str, ...]:
        """With nothing from before the byte `start`, unless the file has been cut short since."""
        last = self._last_lines(_TAIL_BYTES, start)[-lines:]
        return tuple(map(_shown, map(_final_state, last)))

    def search(self, text: str) -> tuple[str, ...]:
        """The last lines that hold the text, in any case."""
        status = os.stat(self._pin)
        question = (text, status.st_size, status.st_mtime_ns)
        if self._searched[0] != question:
            self._searched = (question, self._matches(text.casefold()))
        return self._searched[1]

    def _matches(self, wanted: str) -> tuple[str, ...]:
        found = []
        for line in reversed(self._last_lines(_SEARCH_BYTES)):
            line = _final_state(line)
            if wanted in line.casefold():
                found.append(_shown(line))
                if len(found) == _MOST_LINES:
                    break
        return tuple(reversed(found))

    def _last_lines(self, most_bytes: int, start: int = 0) -> list[str]:
        # Opened afresh, since NFS shows what other hosts wrote only then.
        with open(self._pin, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if start > size:
                start = 0
            position = file.seek(max(size - most_bytes, start))
            text = file.read(size - position).decode(errors="replace")
        if not text:
            return []
        lines = text.rstrip("\n").split("\n")
        if position > start and len(lines) > 1:
            return lines[1:]  # the first is cut
        return lines


def age_of(place: str) -> int:
    status = os.stat(place)
    if not stat.S_ISREG(status.st_mode):
        raise NoLog("it is no longer a file")
    return max(int(time.time() - status.st_mtime), 0)  # a file server's clock may be ahead of ours


def _final_state(line: str) -> str:
    """A progress bar redraws itself after a carriage return."""
    return _COLOUR.sub("", line.rstrip("\r").rpartition("\r")[2])


def _shown(line: str) -> str:
    return clean(line[:_LONGEST_LINE].expandtabs())
