"""The values that nvidia-smi prints.

Each parser gives None for unknown, and ValueError for nonsense.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from gputui.base.clock import Instant
from gputui.base.text import clean
from gputui.base.times import MONTHS
from gputui.base.units import GIB, MIB
from gputui.model.gpu import clock_reasons_of

DAY = 86400

_UNKNOWN = re.compile(
    r"(\[[a-z/ ]+\]|#?n/a|nan|-|err!|not supported|unknown error|not available)?", re.I
)
# A spreadsheet may write 39,5 or 1.2E+02. A mark with three digits after it may part thousands.
_NUMBER_AND_UNIT = re.compile(r"([0-9]+(?:(?:\.|,(?!\d{3}\b))[0-9]+)?(?:[eE][+-]\d\d)?)\s?(\D*)")
_POINT_FOR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_EPOCH = re.compile(r"(\d{10})(?:[.,]?(\d{1,9}))?")
_OWN_DATE = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d")
_CLOCK = r"(?P<clock>[0-2]?\d:[0-5]\d:[0-5]\d)(?:[.,](?P<fraction>\d+))?(?P<half> [AP]M)?"
_OFFSET = r"(?P<offset>Z|[+-]\d\d:?\d\d)"
# Zone names are ambiguous, so a time with one counts as local.
_ZONE = rf"(?: ?{_OFFSET}| \S{{1,6}})?"
_WEEKDAY, _MONTH = r"[A-Z][a-z]{2},?", r"(?P<month>[A-Z][a-z]{2})"
_DAY_OF_MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>\d{4})"
_TIME_OF_DAY = re.compile(_CLOCK)
_DATES = (
    re.compile(rf"{_YEAR}[/-]?(?P<month>\d\d)[/-]?(?P<day>\d\d)[ T_]{_CLOCK} ?{_OFFSET}?"),
    # As in the table's first line, or from `date` in an English locale.
    re.compile(rf"{_WEEKDAY} {_MONTH} +{_DAY_OF_MONTH} {_CLOCK}{_ZONE} {_YEAR}"),
    re.compile(rf"{_WEEKDAY} +{_DAY_OF_MONTH} {_MONTH} {_CLOCK}{_ZONE} {_YEAR}"),
    re.compile(rf"{_WEEKDAY} +{_DAY_OF_MONTH} {_MONTH} {_YEAR} {_CLOCK}{_ZONE}"),
)
_MONTH_NUMBERS = {name[:3].title(): number for number, name in enumerate(MONTHS, 1)}


def is_unknown(cell: str) -> bool:
    return _UNKNOWN.fullmatch(cell) is not None


class Quantity:
    """A number with a unit, which stands in its cell or else in its column's title."""

    def __init__(self, units: dict[str, float], most: float, is_whole: bool = True) -> None:
        self.units = units  # in lower case, each with its size. The first is nvidia-smi's own.
        self._most = most
        self._is_whole = is_whole
        self.in_unit = lru_cache(1024)(self._parse)  # a log repeats a few values for ever

    def __call__(self, cell: str) -> Any:
        return self.in_unit("", cell)

    def _parse(self, unit: str, cell: str) -> float | None:
        found = _NUMBER_AND_UNIT.fullmatch(cell)
        if not found:
            if is_unknown(cell):
                return None
            raise ValueError(cell)
        number, unit = found[1], found[2].lower() or unit or next(iter(self.units))
        if unit not in self.units:
            raise ValueError(cell)
        if "." in number and unit in ("mib", "mhz") and _POINT_FOR_THOUSANDS.fullmatch(number):
            raise ValueError(cell)  # nvidia-smi gives no fractions of these
        value = float(number.replace(",", ".")) * self.units[unit]
        if value > self._most:
            raise ValueError(cell)
        return round(value) if self._is_whole else value


# nvidia-smi has called MiB "MB", and scripts divide by 1,024 whatever they call the result.
_SIZES = {"mib": MIB, "mb": MIB, "gib": GIB, "gb": GIB, "kib": 1024, "kb": 1024, "b": 1, "bytes": 1}

percent = Quantity({"%": 1, "percent": 1}, 100)
fan_percent = Quantity(percent.units, 1000)
memory = Quantity({**_SIZES, "tib": 1024 * GIB}, 1e8 * MIB)
throughput = Quantity({"mb/s": MIB}, 1e8 * MIB)
watts = Quantity({"w": 1, "watts": 1, "mw": 0.001, "kw": 1000}, 1e5, is_whole=False)
celsius = Quantity({"c": 1, "°c": 1, "celsius": 1}, 1000)
megahertz = Quantity({"mhz": 1, "ghz": 1000}, 1e5)
whole = Quantity({"": 1}, 1e15)
_index = Quantity({"": 1}, 1023)


@lru_cache(1024)
def index(cell: str) -> object:
    if not cell.removesuffix(".0").isdecimal():  # pandas may have made it a float
        raise ValueError(cell)
    return _index(cell)


def pstate(cell: str) -> object:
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


host = matching(r"[A-Za-z0-9][\w.-]{0,253}")


def moment(cell: str) -> float:
    """nvidia-smi's own time, or what a script put in its place: ISO 8601, epoch seconds, or `date`.

    A time with no date gives the seconds since midnight.
    """
    to_the_second, _, thousandths = cell.partition(".")
    if len(thousandths) == 3 and thousandths.isdecimal() and (second := _own_date(to_the_second)):
        return second + int(thousandths) / 1000
    if found := _EPOCH.fullmatch(cell):
        return float(f"{found[1]}.{found[2] or 0}")
    if found := _TIME_OF_DAY.fullmatch(cell):
        return _since_midnight(found)
    for form in _DATES:
        if found := form.fullmatch(cell):
            return _dated(found)
    raise ValueError(cell)


@lru_cache(1)  # the rows of a round share their second
def _own_date(text: str) -> float | None:
    if not _OWN_DATE.fullmatch(text):
        return None
    return Instant.of(datetime.fromisoformat(text.replace("/", "-")))


def _dated(found: re.Match[str]) -> float:
    month = _MONTH_NUMBERS.get(found["month"]) or int(found["month"])
    zone = None
    if found["offset"]:
        zone = datetime.strptime(found["offset"], "%z").tzinfo
    midnight = datetime(int(found["year"]), month, int(found["day"]), tzinfo=zone)
    return Instant.of(midnight + timedelta(seconds=_since_midnight(found)))


def _since_midnight(found: re.Match[str]) -> float:
    hour, minute, second = map(int, found["clock"].split(":"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == " PM")
    if hour > 23:
        raise ValueError(found[0])
    return hour * 3600 + minute * 60 + second + float(f"0.{found['fraction'] or 0}")


def moment_in_banner(line: str) -> float | None:
    """The date in a line that holds nothing else but decoration, as in `=== $(date) ===`."""
    try:
        time = moment(line.strip(" \t\r\n=-#*[]"))
    except ValueError:
        return None
    return time if time >= DAY else None


def midnight_before(time: float) -> float:
    return (
        datetime.fromtimestamp(time).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    )
