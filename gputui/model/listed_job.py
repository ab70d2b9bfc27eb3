"""A job as `gputui jobs` lists it. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.model import ending as causes
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.progress import Progress
from gputui.model.snapshot import VERSION

RUNNING, PENDING = "running", "pending"
FINISHED, FAILED, CANCELLED = "finished", "failed", "cancelled"
ENDED = "ended"  # nobody knows how
GRAPH_COLUMNS = 40
GRAPH_COLUMN_SECONDS = 15


class ListedJob(Struct, frozen=True, gc=False, kw_only=True):
    job: Optional[str] = None  # as users see it, such as 123_4
    array: Optional[str] = None
    count: int = 1  # the elements of an array that wait together are listed as one
    name: str
    user: Optional[str] = None
    state: str  # one of those above, or another of Slurm's in lower case
    reason: Optional[str] = None  # why it waits, or how it ended. It follows the word "It".
    scheduler_reason: Optional[str] = None
    is_stuck: bool = False  # it will not start unless somebody changes something
    submitted: Optional[Instant] = None
    expected_start: Optional[Instant] = None
    start: Optional[Instant] = None
    end: Optional[Instant] = None
    time_limit_seconds: Optional[int] = None
    time_left_seconds: Optional[int] = None
    hosts: tuple[str, ...] = ()
    gpu_count: Optional[int] = None
    pids: tuple[int, ...] = ()  # only outside Slurm, as is the command
    command: Optional[str] = None
    utilization_percent: Optional[float] = None
    gpu_memory_bytes: Optional[int] = None
    gpu_memory_percent: Optional[float] = None  # of its fullest GPU
    age_seconds: Optional[int] = None  # of those figures, the progress and the findings
    error: Optional[str] = None  # why figures are missing, partial or old
    progress: Optional[Progress] = None
    findings: tuple[Finding, ...] = ()  # the gravest first
    ending: Optional[Ending] = None

    @property
    def has_ended(self) -> bool:
        return self.state in (FINISHED, FAILED, CANCELLED, ENDED)

    @property
    def trouble(self) -> Finding | None:
        """Its gravest finding, unless that is only a note."""
        return next((finding for finding in self.findings if finding.is_trouble), None)

    def is_named(self, job_id: str) -> bool:
        """An array's own number names all its elements."""
        return job_id in (self.job, self.array)


class JobsDocument(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    time: Instant
    jobs: list[ListedJob]


class JobRow(NamedTuple):
    """A job, with what only the screen needs."""

    key: Hashable
    job: ListedJob
    mine: bool = True
    # One value for each column of a graph that ends with its figures.
    utilization: Sequence[float | None] = ()
    spinning: Sequence[float | None] = ()
    elements: Sequence[Any] = ()  # the rows of an array, in the row that stands for it
    is_lost: bool = False  # none of its nodes answers
    is_provisional: bool = False  # its log is yet to be read for how it ended

    @property
    def has_a_graph(self) -> bool:
        """One sample makes none."""
        return sum(value is not None for value in self.utilization) > 1


def state_after(ending: Ending) -> str:
    if ending.cause == causes.CANCELLED:
        return CANCELLED
    return FAILED if ending.failed else FINISHED


def instant(seconds: float | None) -> Instant | None:
    return None if seconds is None else Instant(seconds)
