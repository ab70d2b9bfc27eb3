"""Durations and local times, as people and schedulers write them.

A form that could mean two things, such as 01/02/2026, 3h30 or 6M, is refused and not guessed at.
"""

from __future__ import annotations

import math
import re
from datetime import date, datetime, time, timedelta, timezone
from typing import NamedTuple

_DAY_SECONDS = 86400
# Months and years are as long as they can be, so that --keep never deletes early.
_UNITS = {
    "ms": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": _DAY_SECONDS,
    "w|wks?|weeks?": 7 * _DAY_SECONDS,
    "mos?|months?": 31 * _DAY_SECONDS,
    "y|yrs?|years?": 366 * _DAY_SECONDS,
}
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*")
_AS_SLURM = (
    re.compile(r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)"),
    re.compile(
        r"(?P<days>\d{1,5})-(?P<hours>\d\d?)(:(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d))?)?"
    ),
)
_LONGEST_SECONDS = 50 * 366 * _DAY_SECONDS
_FOR_EVER = ("forever", "for ever", "unlimited", "infinite")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAY = timedelta(days=1)
_DAYS_AGO = {"today": 0, "yesterday": 1}
_LONGEST_TEXT = 100
_DATE = re.compile(r"(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?")
_DAY_AND_CLOCK = re.compile(r"(today|yesterday|\d{4}[-/]\d\d?[-/]\d\d?)(?:,? |t)(.+)")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>utc|gmt|z)?"
    r"(?: ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
)
# Each form that people mean in more than one way, and what to write in its place.
_AMBIGUOUS = {
    r"(?:.*[ -])?(\d+) ?M(?: ago)?": r"write \1months or \1min",
    r"(\d{1,9})": r"add a unit (\1m) or minutes (\1:00), or write a date like 2026-01-31",
    r"(\d\d?)[hH](\d\d)": r"write \1:\2 for a time of day, or \1h\2m for that long ago",
    r"\d\d?[./-]\d\d?[./-]\d{2,4}.*": "put the year first, like 2026-01-31",
    r"(?:.* )?(\d\d?)[.,](\d\d)(?: ?[ap]m)?": r"write a time with a colon (\1:\2)",
    r"[\d:]+:\d\d ?- ?\d\d?:[\d:]+": "give one time each to --since and --until, or write UTC-4",
}


def _seconds_with_units(words: str) -> float | None:
    """Of lower-case text such as "1h 30m". None if it is anything else."""
    total, position = 0.0, 0
    if not 0 < len(words) <= _LONGEST_TEXT:
        return None
    while position < len(words):
        part = _PART.match(words, position)
        if part is None:
            return None
        unit_seconds = _unit_seconds(part[2])
        if unit_seconds is None:
            return None
        total += float(part[1]) * unit_seconds
        position = part.end()
    if total > _LONGEST_SECONDS:
        return None
    return total


def _unit_seconds(word: str) -> float | None:
    for spelling, seconds in _UNITS.items():
        if re.fullmatch(spelling, word):
            return seconds
    return None


def _seconds_as_slurm(words: str) -> float | None:
    for form in _AS_SLURM:
        if found := form.fullmatch(words):
            parts = {"days": "0", **found.groupdict("0")}
            hours = int(parts["days"]) * 24 + int(parts["hours"])
            seconds = hours * 3600 + int(parts["minutes"]) * 60 + int(parts["seconds"])
            return min(seconds, _LONGEST_SECONDS)
    return None


def parse_duration(text: str) -> float:
    """A bare number is seconds."""
    words = text.strip().lower()
    if found := re.fullmatch(r"(\d+):([0-5]\d)", words):
        large, small = int(found[1]), int(found[2])
        raise ValueError(f"'{text}' is ambiguous. Write {large}h{small}m or {large}m{small}s.")
    seconds = _seconds_as_slurm(words) or _seconds_with_units(words)
    if not seconds:
        seconds = _seconds_with_units(words + "s")
    if not seconds:
        advice = "Write it like 90, 2m, 1h30m, 30d or 12:00:00."
        raise ValueError(f"'{text}' is not a duration above zero. {advice}")
    return seconds


def parse_retention(text: str) -> float:
    """Files are deleted by this, so nothing is guessed at."""
    words = text.strip().lower()
    if words in _FOR_EVER:
        return math.inf
    if re.fullmatch(r"[\d.]+", words):
        raise ValueError(f"'{text}' needs a unit, such as {words}d or {words}h, or write forever.")
    if minutes := re.search(r"([\d.]+)\s*(ms?|mins?|minutes?)(?![a-z])", words):
        advice = f"Write {minutes[1]}months if you mean months, or else use hours or days."
        raise ValueError(f"'{text}' counts in minutes, which is refused. {advice}")
    seconds = _seconds_as_slurm(words) or _seconds_with_units(words)
    if not seconds:
        advice = "Write it like 12h, 30d, 1y6mo or forever."
        raise ValueError(f"'{text}' needs a unit after each number, and to be above zero. {advice}")
    return seconds


class _Ambiguous(Exception):
    pass


class _NamedTime(NamedTuple):
    """A day or a month, or a moment, which ends where it starts."""

    start: datetime
    end: datetime
    is_daily: bool = False  # a time with no day


def parse_time(text: str, now: float) -> float:
    """A duration means that long before `now`, and a bare time or month its latest occurrence."""
    return _understand(text, now).start.timestamp()


def parse_end(text: str, now: float, start: float) -> float:
    """The end of a period. It includes a bare day or month, and a bare time comes after `start`."""
    period = _understand(text, now)
    if period.is_daily and period.end.timestamp() < start:
        return (period.end + _DAY).timestamp()
    return period.end.timestamp()


def _understand(text: str, now: float) -> _NamedTime:
    words = " ".join(text.split())
    try:
        if len(words) > _LONGEST_TEXT:
            raise ValueError
        for form, advice in _AMBIGUOUS.items():
            if found := re.fullmatch(form, words):
                raise _Ambiguous(found.expand(advice))
        period = _period(words.lower(), now)
        if not 1900 < period.start.year < 3000:
            raise ValueError
    except _Ambiguous as doubt:
        raise ValueError(f"'{text}' is ambiguous: {doubt}.") from None
    except (ValueError, OverflowError):
        advice = "Write it like 2h, 03:00, yesterday or 2026-01-31 17:36."
        raise ValueError(f"'{text}' is not a time. {advice}") from None
    return period


def _period(words: str, now: float) -> _NamedTime:
    seconds = _seconds_from_now(words, now)
    if seconds is not None:
        moment = datetime.fromtimestamp(now + seconds)
        return _NamedTime(moment, moment)
    today = date.fromtimestamp(now)
    if found := _DAY_AND_CLOCK.fullmatch(words):
        day = _day_or_month(found[1], today).start
        moment = _certain(datetime.combine(day, _clock(found[2])))
        return _NamedTime(moment, moment)
    if _CLOCK.fullmatch(words):
        # It may be tomorrow already in the zone that is named.
        moment = datetime.combine(today + _DAY, _clock(words))
        while moment.timestamp() > now:
            moment -= _DAY
        return _NamedTime(_certain(moment), moment, is_daily=True)
    return _day_or_month(words, today)


def _seconds_from_now(words: str, now: float) -> float | None:
    if words == "now":
        return 0
    if found := re.fullmatch(r"@?(\d{10})", words):
        return int(found[1]) - now
    if found := re.fullmatch(r"now ?([+-]) ?(.+)", words):  # as for sacct
        sign, length = found.groups()
        return float(sign + "1") * parse_duration(length)
    seconds = _seconds_with_units(words.removesuffix(" ago").removeprefix("-"))
    if seconds is None:
        return None
    return -seconds


def _day_or_month(words: str, today: date) -> _NamedTime:
    if words in _DAYS_AGO:
        return _whole_day(datetime.combine(today - _DAYS_AGO[words] * _DAY, time()))
    if found := _DATE.fullmatch(words):
        year, month, day = found.groups()
        if day:
            return _whole_day(datetime(int(year), int(month), int(day)))
        return _whole_month(int(year), int(month))
    for number, name in enumerate(MONTHS, 1):
        if words in (name, name[:3]):
            years_ago = int(number > today.month)
            return _whole_month(today.year - years_ago, number)
    raise ValueError


def _whole_day(midnight: datetime) -> _NamedTime:
    return _NamedTime(midnight, midnight + _DAY)


def _whole_month(year: int, month: int) -> _NamedTime:
    first = datetime(year, month, 1)
    return _NamedTime(first, (first + 31 * _DAY).replace(day=1))


def _clock(words: str) -> time:
    found = _CLOCK.fullmatch(words)
    if not found:
        raise ValueError
    hour = int(found["hour"])
    if found["half"]:
        hour = datetime.strptime(f"{hour}{found['half']}", "%I%p").hour
    zone = None
    if found["utc"] or found["sign"]:
        offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
        zone = timezone(-offset if found["sign"] == "-" else offset)
    second, fraction = divmod(float(found["second"] or 0), 1)
    return time(hour, int(found["minute"] or 0), int(second), int(fraction * 1e6), zone)


def _certain(moment: datetime) -> datetime:
    repeat = moment.replace(fold=1)
    if moment.timestamp() != repeat.timestamp():
        offsets = f"{moment.astimezone():%z} or {repeat.astimezone():%z}"
        raise _Ambiguous(f"the clocks changed at that hour. Add {offsets}")
    return moment
