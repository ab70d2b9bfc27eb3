"""The part of a job's timeline that a rule judges: the last minutes in the live view, and all of it in a report."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from gputui.history.assignment import Assignment
from gputui.history.gpu import GpuHistory
from gputui.history.job import JobHistory
from gputui.history.series import Tally
from gputui.history.timeline import JobEvidence, Segment, joined
from gputui.model import metrics, thresholds
from gputui.model.metrics import Metric

Spans = Sequence[tuple[float, float]]  # from and until


class Stop(NamedTuple):
    """A pause that needs explaining."""

    segment: Segment
    evidence: JobEvidence
    until: float | None  # None while it lasts

    @property
    def since(self) -> float:
        evidence = self.evidence
        if evidence.stepped_at and not evidence.is_advancing:
            return evidence.stepped_at
        return evidence.silent_since or self.segment.start


class Spell(NamedTuple):
    """Where in a window a trouble holds."""

    segments: Sequence[Segment]
    total: Segment  # of the whole window if it holds on the whole, and otherwise of `segments`
    until: float | None

    @property
    def since(self) -> float:
        return self.segments[0].start


class Window:
    def __init__(self, job: JobHistory, is_whole: bool, is_over: bool = False) -> None:
        """`is_over` says that the job has ended, though its last sample does not show that."""
        self.patience = job.patience
        self.phases = job.timeline.phases()
        self.is_whole = is_whole
        self.current = None if is_over else job.timeline.current
        self.recent = last_of(self.phases.steady, self.patience)
        self.steady = self.phases.steady if is_whole else self.recent
        self.stops = []
        for segment in self.phases.stops if is_whole else self.phases.stops[-1:]:
            if segment.evidence and (is_whole or segment is self.current):
                self.stops.append(Stop(segment, segment.evidence, self.until(segment)))
        is_stopped = bool(self.stops) and self.stops[-1].until is None
        has_worked = bool(self.recent) and self.recent[-1].end >= job.timeline.run_start
        self.is_at_work = has_worked and not (is_stopped or is_over or job.has_ended)

    def until(self, segment: Segment) -> float | None:
        return None if segment is self.current else segment.end

    @cached_property
    def total(self) -> Segment:
        return joined(self.steady)

    @property
    def seconds(self) -> float:
        return self.total.seconds + sum(stop.segment.seconds for stop in self.stops)

    def spans_of_work(self) -> Spans:
        """Without the stops and start-ups between them, which would drag any mean down."""
        start, end = self.total.start, self.total.end
        spans = []
        for other in sorted([*self.phases.stops, *self.phases.starting], key=attrgetter("start")):
            if start < other.start < end:
                spans.append((start, other.start))
                start = other.end
        return [*spans, (start, end)]

    def spell(self, excess: Callable[[Segment], float]) -> Spell | None:
        """Where a sum's `excess` over a threshold is positive: on the whole, or for a good part."""
        if not self.total.lasts(self.patience):
            return None
        holds_on_the_whole = excess(self.total) > 0
        if not holds_on_the_whole and not self.is_whole:
            return None
        worst = _most_in_excess(self.steady, excess)
        total = self.total
        if not holds_on_the_whole:
            total = joined(worst)
            longer_than_a_phase = self.total.seconds * thresholds.PASSING_SHARE
            if not total.lasts(
                max(self.patience * thresholds.WINDOW_PATIENCES, longer_than_a_phase)
            ):
                return None
        holds_now = self.is_at_work and excess(joined(self.recent)) > 0
        return Spell(worst, total, None if holds_now else worst[-1].end)


def last_of(segments: Sequence[Segment], patience: float) -> list[Segment]:
    """Those of the last minutes. It goes by samples too, so that rare samples get a longer window."""
    seconds = patience * thresholds.WINDOW_PATIENCES
    samples = thresholds.WINDOW_SAMPLES
    first = len(segments)
    while first and (seconds > 0 or samples > 0):
        first -= 1
        seconds -= segments[first].seconds
        samples -= segments[first].samples
    return list(segments[first:])


def _most_in_excess(
    segments: Sequence[Segment], excess: Callable[[Segment], float]
) -> Sequence[Segment]:
    """The unbroken row of them whose excess adds up to the most."""
    best = slice(0, 0)
    best_sum = running_sum = 0.0
    first = 0
    for place, segment in enumerate(segments):
        running_sum += excess(segment)
        if running_sum < 0:
            first, running_sum = place + 1, 0
        elif running_sum > best_sum:
            best, best_sum = slice(first, place + 1), running_sum
    return segments[best]


def in_use(job: JobHistory, start: float, end: float) -> list[Assignment]:
    """The job's GPUs that worked in that time."""
    found = []
    for _, assignment in sorted(job.assignments.items()):
        if assignment.worked_at >= start and assignment.since <= end:
            found.append(assignment)
    return found


def _in_both(some: Spans, others: Spans) -> Spans:
    overlaps = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in product(some, others)]
    return [(start, end) for start, end in overlaps if start < end]


class Means:
    """The means of one or more GPUs, each over its own stretches of time."""

    def __init__(self, spans_of_each: Mapping[GpuHistory, Spans]) -> None:
        self._spans_of_each = spans_of_each

    @classmethod
    def while_held(cls, assignments: Sequence[Assignment], spans: Spans) -> Means:
        return cls({each.history: _in_both(spans, each.stays) for each in assignments})

    def of(self, metric: Metric) -> float | None:
        return self.tally(metric).mean

    def tally(self, metric: Metric) -> Tally:
        total = Tally()
        for history, spans in self._spans_of_each.items():
            series = history.spinning if metric is metrics.SPINNING else history.series
            if series:
                total = reduce(Tally.plus, (series.between(metric, *span) for span in spans), total)
        return total

    @property
    def spins(self) -> bool:
        """For enough of the time to pass for light work."""
        spun_seconds = self.tally(metrics.SPINNING).integral
        seconds = self.tally(metrics.UTILIZATION).seconds
        return spun_seconds > seconds * thresholds.SHALLOW_WAITING_SHARE

    @property
    def memory_load(self) -> float | None:
        """In percent of what can be reached. The share of time that memory is busy comes close to that."""
        dram = self.of(metrics.DRAM_ACTIVITY)
        if dram is None:
            return self.of(metrics.MEMORY_BUSY)
        return 100 * dram / thresholds.HIGHEST_DRAM_PERCENT
