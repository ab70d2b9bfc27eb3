"""Takes off a line what launchers and terminals have added to the program's own words."""

from __future__ import annotations

import re

LONGEST_LINE = 1500  # that is read for progress
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_PREFIX = re.compile(
    r"""
      \ {0,6}(\d{1,6}):(?:\ |$)                               # srun --label
    | \[(?:rank|default)(\d{1,6})\]:\ ?                       # torchrun
    | \[\d{1,9},(?:mpirank:)?(\d{1,6})[^\]]{0,60}\]<std(?:out|err)>:\ ?  # Open MPI
    | \((?:[^()]{0,60}?(?:rank=|_TP)(\d{1,6}))?[^()]{0,60}pid=\d{1,9}[^()]{0,60}\)\ ?  # vLLM, Ray
    | (?!epoch|step|iter|batch)(?:[a-z][a-z0-9.-]{0,40}|[\d.]{6,14})\d:\ (?![\d.])  # pdsh's host
    """,
    re.VERBOSE,
)
_MOST_PREFIXES = 4


def split_prefix(line: str) -> tuple[int | None, str]:
    """The rank that printed a line, if it says, and the line without colours and prefixes.

    The innermost rank counts: srun numbers the nodes of a torchrun, which numbers the ranks.
    """
    if "\x1b" in line:
        line = _ESCAPES.sub("", line)
    rank = None
    for _ in range(_MOST_PREFIXES):
        prefix = _PREFIX.match(line)
        if prefix is None:
            break
        if prefix.lastindex:
            rank = int(prefix[prefix.lastindex])
        line = line[prefix.end() :]
    return rank, line
