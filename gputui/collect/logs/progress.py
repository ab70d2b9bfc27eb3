"""Works out a job's progress from the text of its log."""

from __future__ import annotations

import re

from gputui.collect.logs.prefixes import split_prefix
from gputui.model.progress import Progress

_LONGEST_LINE = 1000
_LINE_END = re.compile(r"[\r\n]")
_COUNTER = re.compile(
    r"(?:\| *|\b(?:step|iter|iteration|epoch)[ :=]{1,12})(\d{1,12})(?:/ {0,9}(\d{1,12}))?",
    re.IGNORECASE,
)


class ProgressParser:
    def __init__(self) -> None:
        self._last: Progress | None = None
        self._advanced: Progress | None = None

    def feed(self, text: str) -> None:
        """Whole lines, or redraws of a bar."""
        for line in _LINE_END.split(text):
            self.read_line(line)

    def read_line(self, line: str) -> bool:
        """Whether the job's own counter advanced in this line, which is as the log has it, less CR and LF."""
        found = _COUNTER.search(split_prefix(line[:_LONGEST_LINE])[1])
        if found is None:
            return False
        earlier = self._last
        self._last = Progress(int(found[1]), int(found[2]) if found[2] else None)
        has_advanced = earlier is not None and int(found[1]) > (earlier.step or 0)
        if has_advanced:
            self._advanced = self._last
        return has_advanced

    def skip(self) -> None:
        """Says that a part of the log is left out here, as between its head and its tail."""
        self._last = None

    def progress(self) -> Progress | None:
        """None until a counter has advanced."""
        return self._advanced
