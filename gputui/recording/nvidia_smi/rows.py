"""The rows of `nvidia-smi --query-gpu=… --format=csv`. Each is one GPU at one time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gputui.model.gpu import Gpu
from gputui.recording.nvidia_smi import values
from gputui.recording.nvidia_smi.fields import Layout
from gputui.recording.nvidia_smi.sample import Losses

_FAULT = re.compile(r"\[(GPU is lost|GPU requires reset)\]")
_ENDS_IN_UNIT = re.compile(r"(%|W|MiB|MHz|\])$")


class Row(NamedTuple):
    time: float | None
    stated_index: int | None
    figures: dict[str, Any]  # the other fields of its Gpu
    driver: str | None
    begins_round: bool  # it follows a header or a line with the time
    follows_loss: bool

    @property
    def identity(self) -> object:
        return self.figures.get("uuid") or self.figures.get("bus_id") or self.stated_index

    def gpu(self, index: int) -> Gpu:
        return Gpu(index, **self.figures)


class RowParser:
    def __init__(self, given: Layout | None, losses: Losses) -> None:
        self._given = given
        self._layout = given
        self._losses = losses
        self._header = ""
        self._begins_round = False
        self._follows_loss = False
        self._banner_time: float | None = None
        self._previous = ""

    def read(self, lines: Iterable[str]) -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if line == self._header:
                self._begins_round = True
                continue
            try:
                row = self._row(line)
            except ValueError as error:
                if not self._take_note(line):
                    self._losses.skip_line(number, str(error))
                    self._follows_loss = True
                continue
            self._previous = line
            self._begins_round = self._follows_loss = False
            yield row

    def _row(self, line: str) -> Row:
        if self._layout is None:
            raise ValueError("it comes before the header")
        if line.isspace():
            raise ValueError("it is empty")
        if not line.endswith("\n") and _looks_cut(line, self._previous, self._layout.separator):
            raise ValueError("it is cut short")
        figures = self._layout.read(line.split(self._layout.separator))
        if "memory_free_bytes" in figures:
            _complete_memory(figures)
        if fault := _FAULT.search(line):
            figures["error"] = fault[1]
        time = figures.pop("time", self._banner_time)
        index = figures.pop("index", None)
        driver = figures.pop("driver", None)
        return Row(time, index, figures, driver, self._begins_round, self._follows_loss)

    def _take_note(self, line: str) -> bool:
        """True for a line that is no row, and no loss either."""
        if line.isspace():
            return True
        if header := Layout.of_header(line):
            # A script's own header may name fewer fields than the user has.
            if not self._given or len(header.columns) >= len(self._given.columns):
                self._layout = header
            self._header, self._begins_round = line, True
            return True
        if time := values.moment_in_banner(line):
            if self._layout and self._layout.has_time:
                return False  # the start of a torn row
            self._banner_time, self._begins_round = time, True
            return True
        return False


def _looks_cut(last_line: str, previous: str, separator: str) -> bool:
    """A last line with no line end may have been cut in the middle of a number."""
    cell = last_line.rpartition(separator)[2].strip()
    cell_above = previous.rpartition(separator)[2].strip()
    if _ENDS_IN_UNIT.search(cell):
        return False
    return len(cell) < len(cell_above) or _ENDS_IN_UNIT.search(cell_above) is not None


def _complete_memory(figures: dict[str, Any]) -> None:
    """Any two of used, free and total give the third."""
    free = figures.pop("memory_free_bytes")
    if free is None:
        return
    used, total = figures.get("memory_used_bytes"), figures.get("memory_total_bytes")
    reserved = figures.get("memory_reserved_bytes") or 0
    if used is None and total is not None:
        figures["memory_used_bytes"] = max(total - free - reserved, 0)
    if total is None and used is not None:
        figures["memory_total_bytes"] = used + free + reserved
