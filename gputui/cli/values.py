"""Turns the text of an option into its value, or into one line that says what is valid."""

from __future__ import annotations

import re
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from gputui.base.times import parse_duration, parse_time
from gputui.model.columns import COLUMNS, Column, column_named

SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.1, 3600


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
gpus = _list_of("GPU indices, UUIDs or bus ids", r"\d{1,4}|(gpu-|mig-)[\w/-]+|[\da-f]{8}[\da-f-]*|[\da-f]+:[\da-f:.]+")


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def interval(text: str) -> float:
    try:
        seconds = parse_duration(re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", text.strip()))  # watch takes 0,5 as well
    except ValueError:
        seconds = 0
    if not SHORTEST_INTERVAL <= seconds <= LONGEST_INTERVAL:
        raise ArgumentTypeError(f"'{text}' is not valid. Give seconds from {SHORTEST_INTERVAL} to {LONGEST_INTERVAL}.")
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
    """Files are deleted by this, so a bare number is not guessed at."""
    if re.fullmatch(r"[\d.]+", text.strip()):
        raise ArgumentTypeError(f"'{text}' needs a unit, such as {text.strip()}d or {text.strip()}h.")
    return duration(text)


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
        raise ArgumentTypeError(f"'{text}' is not a size. Give a number and a unit, such as 20G or 512M.")
    return round(float(found[1]) * (1 << 10 * ("kmgt".index(found[2]) + 1)))


def column(text: str) -> Column:
    if found := column_named(text):
        return found
    raise ArgumentTypeError(f"'{text}' is not a column. Choose from {', '.join(c.name for c in COLUMNS)}.")


def word(text: str) -> str:
    return text.strip().lower()
