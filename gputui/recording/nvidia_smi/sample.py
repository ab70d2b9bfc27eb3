"""What the parsers of a log give, and what they could not use."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gputui.base.text import counted, listed
from gputui.model.gpu import Gpu
from gputui.model.process import Process

NumberedLine = tuple[int, str]

MOST_GPUS = 1024  # of one host
MOST_HOSTS = 1024


class UnusableLog(Exception):
    """Its message goes on from the file's name."""


class Round(NamedTuple):
    """One turn of the logging loop."""

    time: float | None
    gpus: tuple[Gpu, ...]
    processes: tuple[Process, ...] = ()
    driver: str | None = None
    cuda: str | None = None


class Doubts:
    """What was skipped or assumed on the way through a log."""

    def __init__(self) -> None:
        self.lines = 0
        self.first_reason = ""
        self.unplaced_rows = 0  # whole, but of an unknown GPU because a row beside them is missing
        self.untimed_rounds = 0
        self.columns_in_odd_units: set[str] = set()
        self.assumed_one_gpu = False
        self.headers_in_a_row = 0  # loggers that start together each print theirs
        self.has_several_loggers = False

    def skip_line(self, number: int, reason: str) -> None:
        self.lines += 1
        self.first_reason = self.first_reason or f"line {number:,}: {reason}"

    def warnings(self) -> Iterator[str]:
        """Each goes on from the file's name."""
        if self.lines:
            yield f"has {counted(self.lines, 'torn or foreign line')}, skipped ({self.first_reason})"
        if self.unplaced_rows:
            yield f"has {counted(self.unplaced_rows, 'row')} of an unknown GPU in torn rounds, skipped"
        if self.untimed_rounds:
            yield f"has {counted(self.untimed_rounds, 'sample')} with no time, skipped"
        if self.columns_in_odd_units:
            yield f"has {listed(sorted(self.columns_in_odd_units))} in an unknown unit, skipped"
        if self.assumed_one_gpu:
            yield "has neither times nor an index to tell GPUs apart, so it is read as one GPU"
        if self.has_several_loggers:
            yield (
                "was written by several loggers at once. They nearly always agree, so it is read as "
                "one machine. If they were on several nodes, log with `srun --label`."
            )
