"""Turns the text of an option into its value, or into one line that says what is valid."""

from __future__ import annotations

import re
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import TYPE_CHECKING

from gputui.base.times import parse_duration, parse_retention, parse_time

if TYPE_CHECKING:  # `run` imports this module, and may import only the standard library
    from gputui.model.columns import Column

SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.1, 3600
_GPU_RANGE = r"(\d{1,3})-(\d{1,3})"
_GPU_NAMES = (
    r"\d{1,4}",
    _GPU_RANGE,
    r"(gpu-|mig-)[\w/-]+",
    r"[\da-f]{8}[\da-f-]*",  # a UUID without its prefix
    r"[\da-f]+:[\da-f:.]+",  # a bus id
)


def _list_of(what: str, pattern: str) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        items = text.replace(",", " ").split()
        for item in items or [text]:
            if not re.fullmatch(pattern, item, re.ASCII | re.IGNORECASE):
                raise ArgumentTypeError(f"'{item}' is not valid. Give {what}, separated by commas.")
        return items

    return parse


users = _list_of("user names or uids", r"[^\s,]+")
pids = _list_of("process ids", r"\d{1,10}")
jobs = _list_of("job ids such as 8054170 or 123_4", r"\w[\w.:+@\[\]-]*")
_ANY_GPU_NAME = "|".join(_GPU_NAMES)
_gpus_and_ranges = _list_of("GPU indices, ranges such as 0-3, UUIDs or bus ids", _ANY_GPU_NAME)


def gpus(text: str) -> list[str]:
    names = []
    for item in _gpus_and_ranges(text):
        ends = re.fullmatch(_GPU_RANGE, item)
        if ends is None:
            names.append(item)
            continue
        first, last = map(int, ends.groups())
        if first > last:
            raise ArgumentTypeError(f"'{item}' runs backwards. Write {last}-{first}.")
        names.extend(map(str, range(first, last + 1)))
    return names


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def interval(text: str) -> float:
    with_point = re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", text.strip())  # watch takes 0,5 as well
    try:
        seconds = parse_duration(with_point)
    except ValueError:
        seconds = 0
    if not SHORTEST_INTERVAL <= seconds <= LONGEST_INTERVAL:
        advice = f"Give seconds from {SHORTEST_INTERVAL} to {LONGEST_INTERVAL}."
        raise ArgumentTypeError(f"'{text}' is not valid. {advice}")
    return seconds


def add_interval_option(parser: ArgumentParser, default: float) -> None:
    parser.add_argument(
        "-n",
        "--interval",
        metavar="SECONDS",
        type=interval,
        default=default,
        help=f"between samples (default {default:g})",
    )


def retention(text: str) -> float:
    try:
        return parse_retention(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def moment(text: str) -> str:
    """Stays text, since what --until means depends on --since."""
    try:
        parse_time(text, time.time())
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,11}", text.strip()):
        raise ArgumentTypeError(f"'{text}' is not valid. Give a whole number from 1 up.")
    return int(text)


def size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}\.?\d*)\s*([kmgt])(?:i?b)?", text.strip().lower())
    if not found:
        advice = "Give a number and a unit, such as 20G or 512M."
        raise ArgumentTypeError(f"'{text}' is not a size. {advice}")
    number, unit = found.groups()
    unit_bytes: int = 1024 ** ("kmgt".index(unit) + 1)
    return round(float(number) * unit_bytes)


def column(text: str) -> Column:
    from gputui.model.columns import COLUMNS, column_named

    if found := column_named(text):
        return found
    names = ", ".join(each.name for each in COLUMNS)
    raise ArgumentTypeError(f"'{text}' is not a column. Choose from {names}.")


def word(text: str) -> str:
    return text.strip().lower()
