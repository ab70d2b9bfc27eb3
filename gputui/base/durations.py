"""Durations, as people and schedulers write them."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

_DAY = 86400


class _Unit(NamedTuple):
    spelling: str
    seconds: float


# Months and years are as long as they can be, so that --keep never deletes early.
_UNITS = (
    _Unit("ms", 0.001),
    _Unit("s|secs?|seconds?", 1),
    _Unit("m|mins?|minutes?", 60),
    _Unit("h|hrs?|hours?", 3600),
    _Unit("d|days?", _DAY),
    _Unit("w|wks?|weeks?", 7 * _DAY),
    _Unit("mos?|months?", 31 * _DAY),
    _Unit("y|yrs?|years?", 366 * _DAY),
)
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*")
_AS_SLURM = (
    re.compile(r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)"),
    re.compile(
        r"(?P<days>\d{1,5})-(?P<hours>\d\d?)(:(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d))?)?"
    ),
)
_LONGEST_SECONDS = 50 * 366 * _DAY
_LONGEST_TEXT = 100
_FOR_EVER = ("forever", "for ever", "unlimited", "infinite")


def seconds_with_units(words: str) -> float | None:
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
    for unit in _UNITS:
        if re.fullmatch(unit.spelling, word):
            return unit.seconds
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
    seconds = _seconds_as_slurm(words) or seconds_with_units(words)
    if not seconds:
        seconds = seconds_with_units(words + "s")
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
    seconds = _seconds_as_slurm(words) or seconds_with_units(words)
    if not seconds:
        advice = "Write it like 12h, 30d, 1y6mo or forever."
        raise ValueError(f"'{text}' needs a unit after each number, and to be above zero. {advice}")
    return seconds
