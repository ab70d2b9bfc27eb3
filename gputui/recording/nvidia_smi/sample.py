"""What the parsers of a log give, and what they could not use."""

from __future__ import annotations

from typing import NamedTuple

from gputui.model.gpu import Gpu
from gputui.model.process import Process


class Sample(NamedTuple):
    """One round of the logging loop."""

    time: float | None
    gpus: tuple[Gpu, ...]
    processes: tuple[Process, ...] = ()
    driver: str | None = None
    cuda: str | None = None


class Losses:
    def __init__(self) -> None:
        self.lines = 0
        self.first_reason = ""
        self.unplaced_rows = 0  # whole, but of an unknown GPU because a row beside them is missing
        self.untimed_samples = 0
        self.steps_back = 0
        self.assumed_one_gpu = False

    def skip_line(self, number: int, reason: str) -> None:
        self.lines += 1
        self.first_reason = self.first_reason or f"line {number:,}: {reason}"
