"""How a job ended, from the endings of the runs that recorded it."""

from __future__ import annotations

from typing import NamedTuple

from gputui.model.ending import Ending, most_telling


class _Run(NamedTuple):
    start: float
    end: float
    ending: Ending | None


class Endings:
    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}  # by writer

    def add_file(self, writer: str, start: float, end: float, ending: Ending | None) -> None:
        """A writer's files come in order of time."""
        if earlier := self._runs.get(writer):
            start, ending = earlier.start, ending or earlier.ending
        self._runs[writer] = _Run(start, end, ending)

    def of_job(self) -> Ending | None:
        """That of its last step, whose tasks ran side by side.

        A step that failed before it does not count.
        """
        if not self._runs:
            return None
        runs = sorted(self._runs.values(), key=lambda run: run.end)
        last_step = [run for run in runs if run.end >= runs[-1].start]
        known = [run.ending for run in last_step if run.ending]
        ending = most_telling(known)
        some_may_be_running = len(known) < len(last_step)
        if ending and some_may_be_running and not ending.failed:
            return None
        return ending
