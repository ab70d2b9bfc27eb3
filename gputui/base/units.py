"""How numbers are written. Unknown is a dash, never 0."""

from __future__ import annotations

import time
from collections.abc import Iterable

UNKNOWN = "–"
MIB = 2**20
GIB = 2**30
_UNIT_PAIRS = ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))


def mean_of(values: Iterable[float]) -> float:
    """Importing `statistics` would add to every command's start-up."""
    numbers = list(values)
    return sum(numbers) / len(numbers)


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return UNKNOWN
    return f"{value:.0f}{unit}"


def percent(value: float | None) -> str:
    return number(value, "%")


def watts(value: float | None) -> str:
    return number(value, "W")


def _decimals(size_bytes: float) -> int:
    """For three digits of GiB."""
    return int(size_bytes < 99.95 * GIB)


def size(value: float | None) -> str:
    """Binary units, as Slurm's K, M, G and T."""
    if value is None:
        return UNKNOWN
    if not value:
        return "0"
    if value < 1000 * 1024:
        return f"{value / 1024:.0f}K"
    if value < 1000 * MIB:
        return f"{value / MIB:.0f}M"
    if value < 1000 * GIB:
        return f"{value / GIB:.{_decimals(value)}f}G"
    return f"{value / GIB / 1024:.1f}T"


def size_of_total(used: float | None, total: float | None) -> str:
    if total is None:
        return size(used)
    digits = _decimals(total)
    part = UNKNOWN
    if used is not None:
        part = f"{used / GIB:.{digits}f}"
    return f"{part}/{total / GIB:.{digits}f}G"


def power_of_limit(draw: float | None, limit: float | None) -> str:
    if limit is None:
        return watts(draw)
    return f"{number(draw)}/{limit:.0f}W"


def rate(bytes_per_second: float | None) -> str:
    if bytes_per_second is None:
        return UNKNOWN
    return f"{size(bytes_per_second)}/s"


def energy(joules: float | None) -> str:
    if joules is None:
        return UNKNOWN
    watt_hours = joules / 3600
    if watt_hours < 1000:
        return f"{watt_hours:.1f} Wh"
    return f"{watt_hours / 1000:.2f} kWh"


def duration(seconds: float | None) -> str:
    """The two largest units, in the form that the command line accepts: 45s, 2m, 3h12m."""
    if seconds is None:
        return UNKNOWN
    whole = max(round(seconds), 0)
    for big, big_unit, small, small_unit in _UNIT_PAIRS:
        if whole >= big:
            text = f"{whole // big}{big_unit}"
            if rest := whole % big // small:
                text += f"{rest:02}{small_unit}"
            return text
    return f"{whole}s"


def age(seconds: float | None) -> str:
    """A duration that changes once a minute, so that a screen of them stays calm."""
    if seconds is None or seconds < 60:
        return duration(seconds)
    return duration(seconds // 60 * 60)


def date_and_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def time_of_day(moment: float, now: float | None = None) -> str:
    """Local time, with the date as well if it is another day than `now`."""
    date, clock = date_and_time(moment).split()
    if now is None or date_and_time(now).startswith(date):
        return clock
    return f"{date} {clock[:5]}"


def at_time(moment: float, now: float) -> str:
    """For a sentence: "at 14:30", "tomorrow at 09:00" or "on 2026-01-31 at 09:00"."""
    date, clock = date_and_time(moment).split()
    for words, days in (("", 0), ("tomorrow ", 1), ("yesterday ", -1)):
        if date_and_time(now + days * 86400).startswith(date):
            return f"{words}at {clock[:5]}"
    return f"on {date} at {clock[:5]}"
