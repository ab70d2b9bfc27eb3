"""Durations and local times, as people type them."""

from __future__ import annotations

import re
import warnings
from datetime import datetime, timedelta

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(
    r"(\d+\.?\d*|\.\d+)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
)
_LONGEST_SECONDS = 3650 * 86400


def _with_units(text: str) -> float | None:
    parts = list(_PART.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text:
        return None
    return sum(float(part[1]) * _UNITS[part[2] if part[2] == "ms" else part[2][0]] for part in parts)


def parse_duration(text: str) -> float:
    """A bare number is seconds."""
    words = text.strip().lower()
    seconds = _with_units(words) or _with_units(words + "s")
    if not seconds or seconds > _LONGEST_SECONDS:
        raise ValueError(f"'{text}' is not a duration above zero. Write it like 90, 90s, 2m, 1h30m or 30d.")
    return seconds


def _calendar(words: str, day: datetime) -> datetime:
    from dateutil import parser

    with warnings.catch_warnings():
        warnings.simplefilter("error")  # a time zone that it does not know would otherwise be ignored
        moment = parser.parse(words.upper(), default=day)
        other = moment if re.match(r"\d{4}", words) else parser.parse(words.upper(), default=day, dayfirst=True)
    if other != moment:
        raise _Ambiguous(f"it could be {moment:%Y-%m-%d} or {other:%Y-%m-%d}. Write one of those.")
    if moment.tzinfo is None and moment.timestamp() != moment.replace(fold=1).timestamp():
        offsets = " or ".join(f"{moment.replace(fold=fold).astimezone():%z}" for fold in (0, 1))
        raise _Ambiguous(f"the clocks changed at that hour. Add {offsets}.")
    return moment


class _Ambiguous(Exception):
    pass


def parse_end(text: str, now: float, start: float) -> float:
    """The end of a period. A bare day includes that day, and a bare time is its first occurrence after `start`."""
    moment = parse_time(text, now)
    has_clock = re.search(r":|\d\s*[ap]\.?m\b", text.lower())
    is_midnight = datetime.fromtimestamp(moment).time() == datetime.min.time()
    if (is_midnight and not has_clock) or (moment < start and re.fullmatch(r"[\d:\s]+([ap]m)?\s*", text.lower())):
        return (datetime.fromtimestamp(moment) + timedelta(days=1)).timestamp()
    return moment


def parse_time(text: str, now: float) -> float:
    """A duration means that long before `now`, and a time without a date its latest occurrence."""
    words = " ".join(text.lower().split())
    if words == "now":
        return now
    if (seconds := _with_units(words.removesuffix(" ago").removeprefix("-"))) is not None:
        return now - seconds
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    named = re.search(r"\b(today|yesterday)\b", words)
    day = today - timedelta(days=1) if named and named[1] == "yesterday" else today
    words = words.replace(named[1], "").strip(" ,") if named else words
    try:
        if words.isdecimal() and len(words) != 8:
            raise _Ambiguous(f"add a unit ({words}m) or minutes ({words}:00).")
        moment = _calendar(words, day) if words or not named else day
        if moment.timestamp() > now and not named:
            # Whatever was left out, the day or the year, is taken from the past.
            for back in (today - timedelta(days=1), today - timedelta(weeks=1), today - timedelta(days=366)):
                if (earlier := _calendar(words, back)).timestamp() <= now:
                    return earlier.timestamp()
        return moment.timestamp()
    except _Ambiguous as doubt:
        raise ValueError(f"'{text}' is ambiguous: {doubt}") from None
    except (ValueError, OverflowError, Warning):
        raise ValueError(f"'{text}' is not a time. Write it like 2h, 03:00, yesterday or 2026-01-31 17:36.") from None
