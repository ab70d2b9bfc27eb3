"""How a job ended, from the endings of the runs that recorded it."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from gputui.model.ending import Ending, most_telling
from gputui.model.progress import Progress
from gputui.recording.format import EndingLine, Header


class _WriterSpan(NamedTuple):
    start: float
    end: float
    ending: Ending | None


class Endings:
    def __init__(self) -> None:
        self._runs: dict[str, _WriterSpan] = {}  # by writer

    def add_file(self, writer: str, start: float, end: float, ending: Ending | None) -> None:
        """A writer's files come in order of time."""
        if earlier := self._runs.get(writer):
            start, ending = earlier.start, ending or earlier.ending
        self._runs[writer] = _WriterSpan(start, end, ending)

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


class Runs:
    """The endings of the jobs and runs that were read."""

    def __init__(self) -> None:
        self._endings: dict[str, Endings] = defaultdict(Endings)  # by the id of the job or run
        self._last_progress: Progress | None = None

    def add_file(self, header: Header, start: float, end: float, last: EndingLine) -> None:
        if header.run_id:
            self._last_progress = last.progress
            self._endings[header.run_id].add_file(header.writer, start, end, last.ending)

    @property
    def is_one(self) -> bool:
        return len(self._endings) == 1

    def ending(self) -> Ending | None:
        """If they are one job or run."""
        if not self.is_one:
            return None
        (endings,) = self._endings.values()
        return endings.of_job()

    def last_progress(self) -> Progress | None:
        """What its log said in the end, if they are one job or run."""
        return self._last_progress if self.is_one else None

    def failures(self) -> dict[str, Ending]:
        """By the id of the job or run."""
        endings = {run: each.of_job() for run, each in self._endings.items()}
        return {run: ending for run, ending in endings.items() if ending and ending.failed}
