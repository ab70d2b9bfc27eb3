"""How numbers are written. Unknown is a dash, never 0."""

from __future__ import annotations

import time

UNKNOWN = "–"
MIB = 2**20
GIB = 2**30


def number(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"


def percent(value: float | None) -> str:
    return number(value, "%")


def watts(value: float | None) -> str:
    return number(value, "W")


def size(value: float | None) -> str:
    """Binary units, as Slurm's K, M, G and T."""
    if value is None:
        return UNKNOWN
    if value < 1000 * 1024:
        return f"{value / 1024:.0f}K" if value else "0"
    if value < 1000 * MIB:
        return f"{value / MIB:.0f}M"
    if value < 1000 * GIB:
        return f"{value / GIB:.{1 if value < 99.95 * GIB else 0}f}G"
    return f"{value / GIB / 1024:.1f}T"


def size_of_total(used: float | None, total: float | None) -> str:
    if total is None:
        return size(used)
    digits = 1 if total < 99.95 * GIB else 0
    part = UNKNOWN if used is None else f"{used / GIB:.{digits}f}"
    return f"{part}/{total / GIB:.{digits}f}G"


def power_of_limit(draw: float | None, limit: float | None) -> str:
    return watts(draw) if limit is None else f"{number(draw)}/{limit:.0f}W"


def rate(bytes_per_second: float | None) -> str:
    return UNKNOWN if bytes_per_second is None else f"{size(bytes_per_second)}/s"


def energy(joules: float | None) -> str:
    if joules is None:
        return UNKNOWN
    return f"{joules / 3600:.1f} Wh" if joules < 3.6e6 else f"{joules / 3.6e6:.2f} kWh"


def duration(seconds: float | None) -> str:
    """The two largest units, in the form that the command line accepts: 45s, 2m, 3h12m."""
    if seconds is None:
        return UNKNOWN
    whole = max(round(seconds), 0)
    for big, big_unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= big:
            rest = whole % big // small
            return f"{whole // big}{big_unit}" + (f"{rest:02}{small_unit}" if rest else "")
    return f"{whole}s"


def age(seconds: float | None) -> str:
    """A duration that changes once a minute, so that a screen of them stays calm."""
    return duration(seconds // 60 * 60 if seconds is not None and seconds >= 60 else seconds)


def date_and_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def time_of_day(moment: float, now: float | None = None) -> str:
    """Local time, with the date as well if it is another day than `now`."""
    text = date_and_time(moment)
    return text[11:] if now is None or date_and_time(now)[:10] == text[:10] else text[:16]
