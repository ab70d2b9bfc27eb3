"""Host lists as Slurm writes them: gpu[01-04,07],box."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from gputui.base.errors import BadUsage

MAX_HOSTS = 1000
_NAME = re.compile(r"([A-Za-z0-9_][\w.-]*@)?[A-Za-z0-9_][\w.:-]{0,252}", re.ASCII)
_SEPARATOR = re.compile(r"[,\s]+(?![^\[]*\])")


def _numbers(ranges: str) -> Iterator[str]:
    for item in ranges.replace(" ", "").split(","):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", item)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise BadUsage(f"'{item}' is not a range of hosts, such as the 01-04 in gpu[01-04]")
        first, last = found[1], found[2] or found[1]
        for number in range(int(first), int(last) + 1):
            yield str(number).zfill(len(first))


def _names(pattern: str) -> Iterator[str]:
    if found := re.fullmatch(r"([^\[]*)\[([^\]]*)\](.*)", pattern):
        if pattern.count("[") > 8:
            raise BadUsage("a host name has more than 8 ranges in it")
        for number in _numbers(found[2]):
            yield from _names(found[1] + number + found[3])
    elif _NAME.fullmatch(pattern):
        yield pattern
    else:
        advice = "Use letters, digits, dots and dashes, or gpu[01-04]."
        raise BadUsage(f"'{pattern}' is not a host name. {advice}")


def expand(hostlist: str) -> tuple[str, ...]:
    patterns = filter(None, _SEPARATOR.split(hostlist))
    names = list(islice((name for pattern in patterns for name in _names(pattern)), MAX_HOSTS + 1))
    if len(names) > MAX_HOSTS:
        advice = "Watch a part of them with --host."
        raise BadUsage(f"that is more than the limit of {MAX_HOSTS:,} hosts. {advice}")
    if not names:
        raise BadUsage("no host was named. Give a list such as gpu[01-04],box.")
    return tuple(dict.fromkeys(names))
