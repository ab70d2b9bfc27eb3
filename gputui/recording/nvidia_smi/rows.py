"""The rows of `nvidia-smi --query-gpu=… --format=csv` or of `dmon`. Each is one GPU at one time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from gputui.model.gpu import Gpu
from gputui.recording.nvidia_smi import values
from gputui.recording.nvidia_smi.fields import LogColumns
from gputui.recording.nvidia_smi.sample import Doubts, NumberedLine

_FAULT = re.compile(r"\[(GPU is lost|GPU requires reset)\]")
_ENDS_IN_UNIT = re.compile(r"(%|W|iB|Hz|\])$")
_DMON_UNITS = re.compile(r"#.*\bIdx\b")


class LogRow(Struct, frozen=True, gc=False):
    time: float | None
    host: str | None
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


class _Dates:
    """What the lines from `date` say about the rows after them."""

    def __init__(self) -> None:
        self._date: float | None = None
        self._served: set[str | None] = set()  # the hosts that have had a row since then
        self._midnight = 0.0  # 0 counts days from the log's first
        self._time_of_day = 0.0
        self._is_undated = False

    def note(self, date: float) -> None:
        self._date, self._served = date, set()
        if not self._is_undated:
            self._midnight = values.midnight_before(date)
            self._time_of_day = date - self._midnight

    def time_of_row(self, stated: float | None, host: str | None) -> float | None:
        if stated is None:
            return self._take_date(host)
        if stated >= values.DAY:
            return stated
        self._is_undated = self._is_undated or self._date is None
        if stated < self._time_of_day - values.DAY / 2:
            self._midnight += values.DAY
        self._time_of_day = stated
        return self._midnight + stated

    def _take_date(self, host: str | None) -> float | None:
        """It is the time of the next row alone, since any number of rounds may follow."""
        if host in self._served:
            return None
        self._served.add(host)
        return self._date


class RowParser:
    def __init__(self, given: LogColumns | None, doubts: Doubts) -> None:
        self._given = given
        self._columns = given
        self._doubts = doubts
        self._header = ""
        self._headers_in_a_row = 0
        self._first_titles: set[str] = set()  # those that name no field
        self._begins_round = False
        self._follows_loss = False
        self._dates = _Dates()
        self._previous = ""

    def read(self, lines: Iterable[NumberedLine]) -> Iterator[LogRow]:
        for number, line in lines:
            if line == self._header:
                self._headers_in_a_row += 1
                self._begins_round = True
                continue
            try:
                row = self._row(line)
            except ValueError as error:
                if not self._take_note(line):
                    self._doubts.skip_line(number, str(error))
                    self._follows_loss = True
                continue
            if self._headers_in_a_row > self._doubts.headers_in_a_row and not row.host:
                self._doubts.headers_in_a_row = self._headers_in_a_row
            self._previous, self._headers_in_a_row = line, 0
            self._begins_round = self._follows_loss = False
            yield row

    def _row(self, line: str) -> LogRow:
        if self._columns is None:
            raise ValueError("it comes before the header")
        if not line.strip():
            raise ValueError("it is empty")
        cells = self._columns.split(line)
        if not line.endswith("\n") and _looks_cut(cells, self._columns.split(self._previous)):
            raise ValueError("it is cut short")
        figures = self._columns.read(cells)
        if "memory_free_bytes" in figures:
            _complete_memory(figures)
        if "[" in line and (fault := _FAULT.search(line)):
            figures["error"] = fault[1]
        host = figures.pop("host", None)
        # A script that puts its host's name before every line does so to the header too.
        if self._first_titles and cells[0].lower() in self._first_titles:
            host = host or values.host(cells[0])
        time = self._dates.time_of_row(figures.pop("time", None), host)
        index = figures.pop("index", None)
        driver = figures.pop("driver", None)
        return LogRow(time, host, index, figures, driver, self._begins_round, self._follows_loss)

    def _take_note(self, line: str) -> bool:
        """True for a line that is no row, and no loss either."""
        if not line.strip() or _DMON_UNITS.match(line):
            return True
        if header := LogColumns.of_header(line):
            self._take_header(header)
            self._header, self._headers_in_a_row, self._begins_round = line, 1, True
            return True
        if time := values.moment_in_banner(line):
            if self._columns and self._columns.has_time and line[0].isdigit():
                return False  # the start of a torn row
            self._dates.note(time)
            self._begins_round = True
            return True
        return False

    def _take_header(self, header: LogColumns) -> None:
        # A script's own header may name fewer fields than the user has.
        if self._given and header.used_count < self._given.used_count:
            return
        self._columns = header
        self._doubts.columns_in_odd_units.update(header.in_odd_units)
        if header.names[0] and header.names[0] in header.unknown:
            self._first_titles.add(header.names[0])


def _looks_cut(last_row: list[str], row_above: list[str]) -> bool:
    """A last line with no line end may have been cut in the middle of a number."""
    cell, cell_above = last_row[-1], "".join(row_above[-1:])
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
