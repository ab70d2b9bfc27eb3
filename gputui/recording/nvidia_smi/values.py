"""The values that nvidia-smi prints.

Each parser gives None for unknown, and ValueError for nonsense.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import TypeVar

from gputui.base.clock import Instant
from gputui.base.text import clean
from gputui.base.units import MIB
from gputui.model.gpu import clock_reasons_of

T = TypeVar("T")

_UNKNOWN = re.compile(r"(\[[A-Za-z/ ]+\]|N/A|ERR!|Not Supported|Unknown Error|Not Available)?")
_EPOCH = re.compile(r"(\d{10})(?:[.,]?(\d{1,9}))?")
_NUMERIC_DATE = re.compile(
    r"\d{4}[/-]\d\d[/-]\d\d[ T_]\d\d:\d\d:\d\d([.,]\d+)? ?(Z|[+-]\d\d:?\d\d)?"
)
_OWN_DATE = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}")
# As in the table's first line, or from `date`. Zone names are ambiguous, so the time counts as
# local.
_WRITTEN_DATE = re.compile(
    r"[A-Z][a-z]{2} ([A-Z][a-z]{2} +\d\d?) (\d\d:\d\d:\d\d)( [AP]M)?(?: \S+)? (\d{4})"
)


def is_unknown(cell: str) -> bool:
    return _UNKNOWN.fullmatch(cell) is not None


def _quantity(unit: str, most: float, convert: Callable[[float], T]) -> Callable[[str], T | None]:
    pattern = re.compile(rf"(\d+(?:\.\d+)?) ?(?:{unit})?", re.ASCII)

    @lru_cache(maxsize=1024)  # a log repeats a few values for ever
    def parse(cell: str) -> T | None:
        if is_unknown(cell):
            return None
        found = pattern.fullmatch(cell)
        if not found or float(found[1]) > most:
            raise ValueError(cell)
        return convert(float(found[1]))

    return parse


percent = _quantity("%", 100, round)
fan_percent = _quantity("%", 1000, round)
memory = _quantity("MiB", 1e8, lambda mebibytes: round(mebibytes * MIB))
watts = _quantity("W", 1e5, float)
celsius = _quantity("C", 1000, round)
megahertz = _quantity("MHz", 1e5, round)
whole = _quantity("", 1e15, round)
_index = _quantity("", 1023, round)


def index(cell: str) -> float | None:
    if not cell.isdecimal():
        raise ValueError(cell)
    return _index(cell)


def pstate(cell: str) -> float | None:
    return whole(cell.removeprefix("P"))


def text(cell: str) -> str | None:
    if is_unknown(cell):
        return None
    return clean(cell)


def matching(pattern: str) -> Callable[[str], str | None]:
    """For what tells GPUs apart: a torn one would otherwise pass for another GPU."""
    compiled = re.compile(pattern)

    def parse(cell: str) -> str | None:
        if not compiled.fullmatch(cell) and not is_unknown(cell):
            raise ValueError(cell)
        return text(cell)

    return parse


def switch(cell: str) -> bool | None:
    if is_unknown(cell):
        return None
    return cell in ("Enabled", "On", "Active", "Yes")


def clock_reasons(cell: str) -> tuple[str, ...] | None:
    if is_unknown(cell):
        return None
    return clock_reasons_of(int(cell, 16))


def compute_mode(cell: str) -> str | None:
    modes = {"D": "default", "E": "exclusive", "P": "prohibited"}
    if is_unknown(cell):
        return None
    return modes.get(cell[0])


def moment(cell: str) -> float:
    """nvidia-smi's own time, or what a script put in its place: ISO 8601, epoch seconds, or `date`."""
    if _OWN_DATE.fullmatch(cell):
        return Instant.of(datetime.fromisoformat(cell.replace("/", "-")))
    if found := _EPOCH.fullmatch(cell):
        return float(f"{found[1]}.{found[2] or 0}")
    if _NUMERIC_DATE.fullmatch(cell):
        from dateutil.parser import isoparse

        return Instant.of(isoparse(cell[:19].replace("/", "-") + cell[19:].replace(" ", "")))
    if found := _WRITTEN_DATE.fullmatch(cell):
        day, clock, half, year = found.groups("")
        form = "%Y %b %d %I:%M:%S %p" if half else "%Y %b %d %H:%M:%S"
        return Instant.of(datetime.strptime(f"{year} {day} {clock}{half}", form))
    raise ValueError(cell)


def moment_in_banner(line: str) -> float | None:
    """The time in a line that holds nothing else but decoration, as in `=== $(date) ===`."""
    try:
        return moment(line.strip(" \t\r\n=-#*[]"))
    except ValueError:
        return None
