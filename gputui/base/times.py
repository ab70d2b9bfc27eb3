"""Local times, as people type them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from gputui.base.durations import parse_duration, seconds_with_units

_LONGEST_TEXT = 100
_DAYS_AGO = {"today": 0, "yesterday": 1}
_UTC_OFFSET = re.compile(r"(?<![a-z])(?:utc|gmt|z) ?([+-]) ?(\d\d?)(?::?(\d\d))?$")
_OFFSET_FROM_ANOTHER_ZONE = re.compile(r"[\d ](?![ap]m)[a-z]{2,5} ?[+-]\d\d?(:?\d\d)?$")
_DOTTED_PAIR = re.compile(r"(?<![\d.:])(\d\d?)[.,](\d\d?)(?!\.?\d)")
_MONTHS_OR_MINUTES = re.compile(r"(?<![\w.:])(\d+) ?M(?![A-Za-z])")
_CLOCK_OR_LENGTH = re.compile(r"(\d\d?)h(\d\d)")
_EPOCH = re.compile(r"@?(\d{10})")
_RANGE = re.compile(r"\d\d?:\d\d(:\d\d)? ?- ?\d\d?:\d\d(:\d\d)?")
# They differ in every field, even when moved on to a weekday, and any day of a month fits both.
_PROBES = (datetime(2000, 1, 1, 0, 0), datetime(2004, 3, 15, 1, 1))


class _Ambiguous(Exception):
    pass


class _Given(NamedTuple):
    """Which fields the text has."""

    year: bool = False
    month: bool = False
    day: bool = False
    hour: bool = False
    minute: bool = False

    @property
    def has_date(self) -> bool:
        return self.year or self.month or self.day


class _Moment(NamedTuple):
    start: datetime
    given: _Given
    is_bare_clock: bool = False


def parse_time(text: str, now: float) -> float:
    """A duration means that long before `now`, and a partial date its latest occurrence."""
    return _understand(text, now).start.timestamp()


def parse_end(text: str, now: float, start: float) -> float:
    """The end of a period. It includes a bare day or month, and a bare time comes after `start`."""
    moment = _understand(text, now)
    end = moment.start
    if moment.given.month and not moment.given.day:
        end = (end + timedelta(days=31)).replace(day=1)
    elif not moment.given.hour or (moment.is_bare_clock and end.timestamp() < start):
        end += timedelta(days=1)
    return end.timestamp()


def _understand(text: str, now: float) -> _Moment:
    words = " ".join(text.lower().split())
    try:
        if len(words) > _LONGEST_TEXT:
            raise ValueError
        if months := _MONTHS_OR_MINUTES.search(text):
            raise _Ambiguous(f"write {months[1]}months or {months[1]}min.")
        seconds = _seconds_from_now(words, now)
        if seconds is None:
            moment = _on_the_calendar(words, now)
        else:
            moment = _Moment(datetime.fromtimestamp(now + seconds), _Given(hour=True))
        if not 1900 < moment.start.year < 3000:
            raise ValueError
    except _Ambiguous as doubt:
        raise ValueError(f"'{text}' is ambiguous: {doubt}") from None
    except (ValueError, OverflowError, Warning):
        advice = "Write it like 2h, 03:00, yesterday or 2026-01-31 17:36."
        raise ValueError(f"'{text}' is not a time. {advice}") from None
    return moment


def _seconds_from_now(words: str, now: float) -> float | None:
    if words == "now":
        return 0
    if found := _EPOCH.fullmatch(words):
        return int(found[1]) - now
    if found := _CLOCK_OR_LENGTH.fullmatch(words):
        clock = f"{found[1]}:{found[2]}"
        raise _Ambiguous(f"write {clock} for a time of day, or {words}m for that long ago.")
    if found := re.fullmatch(r"now ?([+-]) ?(.+)", words):  # as for sacct
        sign, length = found.groups()
        return float(sign + "1") * parse_duration(length)
    seconds = seconds_with_units(words.removesuffix(" ago").removeprefix("-"))
    if seconds is None:
        return None
    return -seconds


def _on_the_calendar(words: str, now: float) -> _Moment:
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    if named := re.search(r"\b(today|yesterday)\b", words):
        day = today - timedelta(days=_DAYS_AGO[named[1]])
        return _on_the_day(words.replace(named[1], "").strip(" ,"), day)
    words = _without_traps(words)
    given = _given_in(words)
    for default in _defaults(given, today):
        try:
            moment = _parse(words, default)
        except ValueError:
            continue  # there is no 31st in that month
        if given.year or moment.timestamp() <= now:
            _refuse_doubts(words, default, moment)
            is_bare_clock = not given.has_date and not re.search(r"[a-z]{3}", words)
            return _Moment(moment, given, is_bare_clock)
    raise ValueError


def _on_the_day(clock: str, day: datetime) -> _Moment:
    if not clock:
        return _Moment(day, _Given())
    clock = _without_traps(clock)
    given = _given_in(clock)
    moment = _parse(clock, day)
    if given.has_date or moment.date() != day.date():
        raise ValueError
    _refuse_doubts(clock, day, moment)
    return _Moment(moment, given)


def _without_traps(words: str) -> str:
    """dateutil reads each of these as something that nobody means."""
    if words.isdecimal() and len(words) != 8:
        raise _Ambiguous(f"add a unit ({words}m) or minutes ({words}:00).")
    if dotted := _DOTTED_PAIR.search(words):
        clock = f"{dotted[1]}:{dotted[2]}"
        raise _Ambiguous(f"write a time with a colon ({clock}), and a date with its year.")
    if _RANGE.fullmatch(words):
        raise _Ambiguous(
            "give one time each to --since and --until, or write a time zone like UTC-4."
        )
    if offset := _UTC_OFFSET.search(words):  # POSIX gives its sign the opposite meaning
        sign, hours, minutes = offset.groups("00")
        return f"{words[: offset.start()]} {sign}{hours:0>2}{minutes}"
    if ":" in words and _OFFSET_FROM_ANOTHER_ZONE.search(words):
        raise _Ambiguous("give the offset from UTC, like UTC+2.")
    return words


def _given_in(words: str) -> _Given:
    first, second = _parse(words, _PROBES[0]), _parse(words, _PROBES[1])
    given = _Given(*[getattr(first, field) == getattr(second, field) for field in _Given._fields])
    is_whole_month = given.month and not given.day
    if given.year and not given.month:
        raise _Ambiguous("add the month.")
    if is_whole_month and (given.hour or first.day != 1):
        raise _Ambiguous("add the day of the month.")
    if given.minute and not given.hour:
        raise _Ambiguous("add the hour.")
    return given


def _defaults(given: _Given, today: datetime) -> Iterator[datetime]:
    """What may fill the fields that were left out, the latest first."""
    if given.month:
        for years in range(9):  # far enough for a 29th of February
            yield datetime(today.year - years, 1, 1)
    elif given.day:
        month = today.replace(day=1)
        for _ in range(3):
            yield month
            month = (month - timedelta(days=1)).replace(day=1)
    else:
        for days in range(-1, 9):  # it may be tomorrow in another time zone
            yield today - timedelta(days=days)


def _parse(words: str, default: datetime, dayfirst: bool = False) -> datetime:
    from dateutil import parser

    with warnings.catch_warnings():
        # A time zone that it does not know would otherwise be ignored.
        warnings.simplefilter("error")
        return parser.parse(words.upper(), default=default, dayfirst=dayfirst)


def _refuse_doubts(words: str, default: datetime, moment: datetime) -> None:
    starts_with_year = re.match(r"\d{4}", words)
    if not starts_with_year and (other := _parse(words, default, dayfirst=True)) != moment:
        raise _Ambiguous(f"it could be {moment:%Y-%m-%d} or {other:%Y-%m-%d}. Write one of those.")
    repeat = moment.replace(fold=1)
    if moment.tzinfo is None and moment.timestamp() != repeat.timestamp():
        offsets = f"{moment.astimezone():%z} or {repeat.astimezone():%z}"
        raise _Ambiguous(f"the clocks changed at that hour. Add {offsets}.")
