"""A run's figures over its steady phase, each with how much it varies from stretch to stretch."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from gputui.history.assignment import frozen
from gputui.history.index import History
from gputui.history.job import JobHistory
from gputui.history.series import Series, Stretch, Tally
from gputui.history.steps import ADVANCE, StepHistory
from gputui.model import metrics, thresholds
from gputui.model.job import known
from gputui.model.profile import Shares, added
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.report.variation import Measure

_CAPACITY = 8000
_EARLY_SHARE = 0.95  # of the interval, after which a sample is on time
_MOST_SLOWING = 1.5
_METRICS = (metrics.UTILIZATION, metrics.POWER, metrics.MEMORY)


class _JobSample(NamedTuple):
    utilization_percent: float | None
    power_watts: float | None
    memory_used_bytes: int | None


class _Advance(NamedTuple):
    advance: float


class SteadyFigures(NamedTuple):
    seconds: float = 0
    stopped_seconds: float = 0  # in stalls, which the figures leave out
    steps_per_second: Measure = Measure()
    utilization_percent: Measure = Measure()
    gpu_memory_peak_bytes: Measure = Measure()
    joules_per_step: Measure = Measure()
    profile: Shares = ()  # of its processes. One is taken only while a finding holds.


class _JobCourse:
    def __init__(self, job: JobHistory) -> None:
        self.job = job
        self.series = Series(_METRICS, _CAPACITY, exact=True)
        self.advances: dict[StepHistory, Series] = {}  # one for each program that it ran
        self._latest = job.last_seen
        self._span = 0.0

    def add(self, snapshot: Snapshot) -> None:
        job = self.job
        span, self._latest = job.last_seen - self._latest, job.last_seen
        span = span if span <= snapshot.gap_seconds else 0
        self._add_advance(span, snapshot.interval_seconds or 0)
        self._span = span
        gpus = frozen(job.occupied)
        if not gpus:
            return
        loads = known(gpus, "utilization_percent")
        watts = [each.gpu.power_watts for each in gpus if each.gpu.power_watts is not None]
        foreign_load = sum(each.gpu.utilization_percent or 0 for each in gpus) - sum(loads)
        is_alone = foreign_load <= thresholds.MOST_FOREIGN_PERCENT * len(gpus)
        is_own_power = is_alone and len(watts) == len(gpus)
        row = _JobSample(
            utilization_percent=sum(loads) / len(gpus) if len(loads) == len(gpus) else None,
            power_watts=sum(watts) if is_own_power else None,
            memory_used_bytes=max(known(gpus, "memory_bytes"), default=None),
        )
        self.series.add(job.last_seen, span, row)

    def _add_advance(self, span: float, interval: float) -> None:
        steps, now = self.job.steps, self.job.last_seen
        latest = steps.series.at(ADVANCE, now) if steps else None
        if not steps or not latest or latest[0] != now:
            return
        advance = latest[1]
        # A sample has the steps that were read at the one before. That matters while a run's
        # first samples come ever less often.
        if span / _MOST_SLOWING < self._span < min(span, interval * _EARLY_SHARE):
            advance *= span / self._span
        if steps not in self.advances:
            self.advances[steps] = Series((ADVANCE,), _CAPACITY, exact=True)
        self.advances[steps].add(now, span, _Advance(advance))

    def figures(self) -> SteadyFigures:
        phases = self.job.timeline.phases()
        advances = max(map(_advances, self.advances.values()), key=_seconds, default=[])
        start, end = math.inf, math.inf
        if phases.steady:
            start, end = phases.steady[0].start, phases.steady[-1].end
        # Steps tell better where the work begins and ends, but they also count a warm-up.
        if advances:
            warm = [row for row in advances if row.start >= start]
            advances = _from_step_to_step(warm) or advances
            start, end = advances[0].start, advances[-1].end
        stops = [(each.start, each.end) for each in phases.stops]

        def is_steady(moment: float) -> bool:
            return start < moment <= end and not any(a <= moment <= b for a, b in stops)

        def steady(rows: Sequence[Stretch]) -> list[Stretch]:
            return [row for row in rows if row.seconds and is_steady(row.end)]

        profiles = [each.profiled.profile for each in self.job.profiles if is_steady(each.middle)]
        utilization, power, memory = (steady(self.series.stretches(each)) for each in _METRICS)
        advances = steady(advances)
        rows = advances or utilization
        # Pauses to evaluate or save count for the rate, but a stretch with one is no sign of noise.
        stepping, longest_pause = _apart_from_pauses(advances)
        edges = _edges(stepping or utilization, at_steps=bool(advances))
        rates = _tallies(stepping, edges)
        doubt = max(_resolution(advances), longest_pause / (_seconds(rows) or 1))
        overall = _mean(_tallies(advances, [])).value
        rate = _at_least(Measure(overall, _mean(rates).variation), doubt)
        if _seconds(power) < _seconds(rows) * thresholds.LEAST_METERED_SHARE:
            power = []
        energy = _energy(_tallies(power, edges), rates, rate.value)
        return SteadyFigures(
            seconds=_seconds(rows),
            stopped_seconds=sum(each.seconds for each in phases.stops),
            steps_per_second=rate,
            utilization_percent=_mean(_tallies(utilization, edges)),
            gpu_memory_peak_bytes=Measure.of(
                self.series.total(metrics.MEMORY).peak,
                [tally.peak or 0 for tally in _tallies(memory, edges).values()],
            ),
            joules_per_step=_at_least(energy, doubt),
            profile=added(share for each in profiles for share in each.shares),
        )


class SteadyWatch:
    """Follows the jobs that go through a pipeline."""

    def __init__(self) -> None:
        self._courses: dict[JobHistory, _JobCourse] = {}

    def __call__(self, pipeline: Pipeline) -> None:
        pipeline.sinks.append(lambda snapshot: self._take(pipeline.history, snapshot))

    def _take(self, history: History, snapshot: Snapshot) -> None:
        for job in history.jobs.on(history.hosts[snapshot.host]):
            if job not in self._courses:
                self._courses[job] = _JobCourse(job)
            if job.last_seen == snapshot.time:
                self._courses[job].add(snapshot)

    def figures(self) -> SteadyFigures:
        """Of the job that ran longest."""
        job = max(self._courses, key=lambda job: job.last_seen - job.first_seen, default=None)
        return self._courses[job].figures() if job else SteadyFigures()


def _seconds(rows: Sequence[Stretch]) -> float:
    return sum(row.seconds for row in rows)


def _advances(series: Series) -> list[Stretch]:
    """Without the last that moved, since the work may have ended within it."""
    rows = series.stretches(ADVANCE)
    last = max((place for place, row in enumerate(rows) if row.integral), default=0)
    return _from_step_to_step(rows[:last])


def _from_step_to_step(rows: list[Stretch]) -> list[Stretch]:
    """The first steps that were seen only start the clock, since their beginning is unknown."""
    moved = [place for place, row in enumerate(rows) if row.integral]
    return rows[moved[0] + 1 : moved[-1] + 1] if moved else []


def _apart_from_pauses(advances: Sequence[Stretch]) -> tuple[list[Stretch], float]:
    """The rows outside unusually long waits for a step, and the longest such wait."""
    waits: list[list[Stretch]] = [[]]  # each ends with the row that has the step
    for row in advances:
        waits[-1].append(row)
        if row.integral:
            waits.append([])
    longest_usual = median(map(_seconds, waits)) * thresholds.UNUSUAL_PAUSE_FACTOR
    pauses = [seconds for seconds in map(_seconds, waits) if seconds > longest_usual]
    stepping = [row for wait in waits if _seconds(wait) <= longest_usual for row in wait]
    return stepping, max(pauses, default=0)


def _edges(rows: Sequence[Stretch], at_steps: bool) -> list[float]:
    """Where each stretch but the last ends. One that ended within a step would seem slower than it was."""
    ends = [row for row in rows if row.integral or not at_steps]
    total = _seconds(rows)
    count = min(
        thresholds.MOST_STRETCHES,
        len(ends) // thresholds.LEAST_STRETCH_SAMPLES,
        total // thresholds.LEAST_STRETCH_SECONDS,
    )
    edges: list[float] = []
    elapsed = 0.0
    for row in rows[:-1]:
        elapsed += row.seconds
        is_due = elapsed * count >= total * (len(edges) + 1)
        if is_due and (row.integral or not at_steps):
            edges.append(row.end)
    return edges


def _tallies(rows: Sequence[Stretch], edges: Sequence[float]) -> dict[int, Tally]:
    """By the number of the stretch."""
    tallies: dict[int, Tally] = defaultdict(Tally)
    for row in rows:
        number = bisect_left(edges, row.end)
        tallies[number] = tallies[number].plus(Tally(row.seconds, row.integral, row.high))
    return dict(tallies)


def _mean(tallies: dict[int, Tally]) -> Measure:
    total = Tally()
    for tally in tallies.values():
        total = total.plus(tally)
    return Measure.of(total.mean, [tally.mean or 0 for tally in tallies.values()])


def _resolution(advances: Sequence[Stretch]) -> float:
    """The share by which a rate may be off: a step or a sample, whichever is shorter.

    Stretches do not show it, since steps that nearly keep time with the samples give one to each.
    """
    steps = sum(row.integral for row in advances)
    return 1 / max(steps, len(advances), 1)


def _at_least(measure: Measure, share: float) -> Measure:
    if measure.value is None or measure.variation is None:
        return measure
    return Measure(measure.value, max(measure.variation, measure.value * share))


def _energy(power: dict[int, Tally], rates: dict[int, Tally], rate: float | None) -> Measure:
    watts = _mean(power).value
    if not watts or not rate:
        return Measure()
    stretches = []
    for number, tally in power.items():
        if own_rate := rates.get(number, Tally()).mean:
            stretches.append((tally.mean or 0) / own_rate)
    return Measure.of(watts / rate, stretches)
