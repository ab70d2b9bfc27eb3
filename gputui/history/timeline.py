"""What a job did, as a list of segments, and the phases that follow from them.

Samples are only ever appended. Where start-up ended and which pauses were stops is worked out
from the segments whenever it is asked for, so no early guess has to be taken back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gputui.model import thresholds
from gputui.model.job import GpuKey, JobGpu, Role

_MOST_SEGMENTS = 256  # of the present run, and of each phase before it
_KEPT_FRESH = 64
_FINEST_SHARE_OF_AGE = 1 / 128


class State(Enum):
    WORKING = "working"
    WAITING = "waiting"  # most of its GPUs spin, and a few do not
    PAUSED = "paused"  # none of them works, though some may spin


class JobEvidence(NamedTuple):
    """What was seen of a job while it did not get on. It is the evidence of a finding."""

    time: float
    role: Role
    has_worked: bool
    has_peers: bool
    gpus: Sequence[JobGpu]  # that it runs something on
    vacant: Sequence[JobGpu]  # that it was given, and runs nothing on
    ended: Sequence[JobGpu]  # whose ranks ended about when the others stopped, or since
    spinning: Sequence[JobGpu]
    is_near_idle: bool  # the first that spins moves no memory, and draws what an idle card does
    doing: dict[tuple[str, int], str]  # by host and PID, such as "asleep"
    log_age_seconds: float | None
    silent_since: float | None  # by its log, if it had stopped before it was first seen
    stepped_at: float | None  # when its log last counted on, if it did so meanwhile
    is_advancing: bool


class Segment(Struct, gc=False):
    """One sample, a row of like samples, or the sum of several such rows."""

    state: State
    start: float  # the time of its first sample, which stands for the time before it too
    end: float
    samples: int = 1
    seconds: float = 0
    load_seconds: float = 0  # utilization times seconds, as a mean over the GPUs in use
    utilization_seconds: float = 0  # the same of the job's own share, over all its GPUs
    peak_load: float = 0
    peak_memory_bytes: int = 0  # of the fullest GPU
    grew_at: float = -math.inf  # when the run's memory last rose to a new height
    idle_seconds: float = 0
    spun_seconds: float = 0  # by all that did not idle
    waited_seconds: float = 0  # for a few of its GPUs
    slowed_seconds: float = 0  # the part of those that was lost within each step
    paused_samples: int = 0
    rows: int = 1
    spinning_rows: int = 0  # in which it waited or spun
    awaited: dict[GpuKey, float] | None = None  # the seconds lost to each
    resting: frozenset[GpuKey] = frozenset()  # the GPUs that did nothing throughout
    evidence: JobEvidence | None = None

    @property
    def mean_load(self) -> float:
        if not self.seconds:
            return self.peak_load
        return self.load_seconds / self.seconds

    @property
    def spins(self) -> bool:
        return self.spun_seconds > self.seconds / 2

    def lasts(self, seconds: float) -> bool:
        """No verdict rests on a few samples, however far apart they are."""
        return self.seconds >= seconds and self.samples >= thresholds.LEAST_SAMPLES

    def extend(self, later: Segment) -> None:
        """By more of the same row."""
        self.end = later.end
        self.samples += later.samples
        self.seconds += later.seconds
        self.load_seconds += later.load_seconds
        self.utilization_seconds += later.utilization_seconds
        self.idle_seconds += later.idle_seconds
        self.spun_seconds += later.spun_seconds
        self.waited_seconds += later.waited_seconds
        self.slowed_seconds += later.slowed_seconds
        self.paused_samples += later.paused_samples
        if later.peak_load > self.peak_load:
            self.peak_load = later.peak_load
        if later.peak_memory_bytes > self.peak_memory_bytes:
            self.peak_memory_bytes = later.peak_memory_bytes
        if later.grew_at > self.grew_at:
            self.grew_at = later.grew_at
        if later.awaited:
            self.awaited = dict(self.awaited or {})  # a sum shares it with its first part
            for key, seconds in later.awaited.items():
                self.awaited[key] = self.awaited.get(key, 0) + seconds


def joined(segments: Sequence[Segment]) -> Segment:
    """Their sum. Unlike states count as working."""
    if not segments:
        return Segment(State.WORKING, 0, 0, samples=0, rows=0)
    total = replace(segments[0])
    for segment in segments[1:]:
        total.extend(segment)
        total.rows += segment.rows
        total.spinning_rows += segment.spinning_rows
        total.resting &= segment.resting
        total.evidence = segment.evidence
        if segment.state is not total.state:
            total.state = State.WORKING
    return total


class Phases(NamedTuple):
    """Each of a job's segments is in one of these lists."""

    starting: list[Segment]
    steady: list[Segment]  # its work, with the pauses that belong to that
    stops: list[Segment]  # pauses that neither start-up, its rhythm nor chance explains
    undecided: list[Segment]  # at either edge of what was seen, and too short to be a stop


class Timeline:
    """A scheduler's job may run one program after another. Each such run has a start-up of its own."""

    def __init__(self, now: float, patience: float) -> None:
        self.patience = patience
        self.run_start = now
        self.young_until = now  # the present run may be setting itself up until then
        self.is_meant_to_work = True  # unlike a notebook or a server, which wait for people
        self.current: Segment | None = None  # None while nothing is known
        self._grown_to_bytes = 0
        self._fresh: list[Segment] = []
        # Earlier runs, and what is so old that nothing to come can change its phase.
        self._settled = Phases([], [], [], [])
        self._settled_work_start: float | None = None

    def append(self, sample: Segment) -> None:
        if sample.peak_memory_bytes > self._grown_to_bytes * thresholds.LOADING_FACTOR:
            self._grown_to_bytes = sample.peak_memory_bytes
            sample.grew_at = sample.end
        current = self.current
        if current and sample.seconds and self._goes_on(current, sample):
            current.extend(sample)
            return
        if current and not current.lasts(self.patience):
            current.evidence = None
        self.current = sample
        self._fresh.append(sample)
        if len(self._fresh) > _MOST_SEGMENTS:
            self._settle(before=self._fresh[-_KEPT_FRESH].start)

    def _goes_on(self, current: Segment, sample: Segment) -> bool:
        if sample.state is not current.state:
            return False
        if sample.state is not State.WORKING:
            return True
        # Work is cut into pieces, so that a window can begin anywhere in it.
        is_full = current.lasts(self.patience * thresholds.SEGMENT_PATIENCES)
        return not is_full and sample.resting == current.resting

    def break_off(self) -> None:
        """What it does is unknown for now."""
        self.current = None

    def start_another_run(self, now: float) -> None:
        self.break_off()
        self._settle(before=math.inf)
        self._settled_work_start = None
        self._grown_to_bytes = 0
        self.run_start = self.young_until = now

    def __len__(self) -> int:
        return len(self._fresh) + sum(map(len, self._settled))

    def _settle(self, before: float) -> None:
        work_start = self.work_start()
        if work_start is not None and work_start < before:
            self._settled_work_start = work_start
        kept = []
        for segments in self.phases():
            old = [segment for segment in segments if segment.start < before]
            kept.append(_thinned(old, self.patience))
        self._settled = Phases(*kept)
        self._fresh = [segment for segment in self._fresh if segment.start >= before]

    def work_start(self) -> float | None:
        """When the present run began real work. A blip or two of load does not count."""
        if self._settled_work_start is not None:
            return self._settled_work_start
        segments = self._fresh
        first = _first_work(segments, self.patience)
        if first is not None and self._is_seen_from_start:
            first = _after_warm_up(segments, first, self.patience)
        return None if first is None else segments[first].start

    @property
    def _is_seen_from_start(self) -> bool:
        return self.young_until > self.run_start

    def phases(self) -> Phases:
        phases = Phases(*map(list, self._settled))
        work_start = self.work_start()
        at_work = []
        for segment in self._fresh:
            if work_start is not None and segment.start >= work_start:
                at_work.append(segment)
            else:
                self._phase_before_work(segment, phases, work_start is not None).append(segment)
        stops = self._stops_among(at_work)
        for segment in at_work:
            if segment.state is not State.PAUSED:
                phases.steady.append(segment)
            elif segment.start in stops:
                phases.stops.append(segment)
            elif segment is self._fresh[-1]:
                phases.undecided.append(segment)
            else:
                phases.steady.append(segment)
        return phases

    def _phase_before_work(
        self, segment: Segment, phases: Phases, work_followed: bool
    ) -> list[Segment]:
        was_found_stopped = not work_followed and is_dated_by_the_log(segment, self.patience)
        may_be_starting = segment.end < self.young_until or _is_loading(segment, self.patience)
        may_be_starting &= not _had_stepped_before(segment)
        is_start_up = self._is_seen_from_start if work_followed else may_be_starting
        if is_start_up and not was_found_stopped:
            return phases.starting
        if segment.state is State.WAITING:
            return phases.steady
        if segment.state is State.PAUSED and (was_found_stopped or segment.lasts(self.patience)):
            return phases.stops
        return phases.undecided

    def _stops_among(self, segments: list[Segment]) -> set[float]:
        """The start of each pause that is a stop."""
        pauses = [each for each in segments if _is_long_pause(each, self.patience)]
        if not pauses:
            return set()
        earlier = [*self._settled.steady, *self._settled.stops]
        if self.is_meant_to_work and self._may_be_warming_up(segments, pauses[-1]):
            return set()
        usual = [each for each in segments if not _is_long_pause(each, self.patience)]
        unlikely = _unlikely(pauses, joined([*self._settled.steady, *usual]))
        over = [each for each in [*earlier, *segments] if each is not self.current]
        if self.is_meant_to_work and _works_in_rare_bursts(over, self.patience):
            unlikely = [pause for pause in unlikely if _is_unusually_long(pause, over)]
        return {pause.start for pause in unlikely}

    def _may_be_warming_up(self, segments: list[Segment], pause: Segment) -> bool:
        if self._settled_work_start is not None or pause.end >= self.young_until:
            return False
        return pause is segments[-1] and _is_warm_up(segments[:-1], self.patience)


def _first_work(segments: Sequence[Segment], patience: float) -> int | None:
    """The place of the first burst of real work: heavy for a moment, or light for a good while."""
    needed = patience * thresholds.WORK_PATIENCES
    work = 0.0  # in seconds at full load
    bursts: list[int] = []
    burst: Segment | None = None
    for place, segment in enumerate(segments):
        is_light = segment.mean_load < thresholds.LOADED_PERCENT
        if segment.state is not State.WORKING or (is_light and _is_loading(segment, patience)):
            burst = None
            continue
        if burst is None:
            bursts.append(place)
        burst = joined([burst, segment]) if burst else segment
        most_seconds = segment.samples * needed * thresholds.MOST_WORK_FROM_A_SAMPLE
        work += min(segment.seconds, most_seconds) * segment.mean_load / 100
        was_found_at_work = place == 0 and segment.mean_load >= thresholds.HALF_UTILIZATION_PERCENT
        is_lasting = burst.lasts(patience * thresholds.LIGHT_WORK_PATIENCES)
        if work >= needed or was_found_at_work or is_lasting:
            return bursts[-1]
        # More than a blip or two: this may be all the work that the job ever does.
        keeps_coming = segment.end - segments[bursts[0]].start >= patience
        if keeps_coming and len(bursts) >= thresholds.LEAST_BURSTS:
            return bursts[0]
    return None


def _after_warm_up(segments: Sequence[Segment], first: int, patience: float) -> int:
    """A short trial, a long pause and then work: the trial was part of the set-up."""
    for place in range(first, len(segments)):
        if not _is_warm_up(segments[first:place], patience):
            break
        if _is_long_pause(segments[place], patience):
            later = _first_work(segments[place:], patience)
            return first if later is None else place + later
    return first


def _is_warm_up(segments: Sequence[Segment], patience: float) -> bool:
    busy = sum(segment.seconds for segment in segments if segment.state is not State.PAUSED)
    return busy < patience * thresholds.WARM_UP_PATIENCES


def _is_loading(segment: Segment, patience: float) -> bool:
    return segment.end - segment.grew_at < patience * thresholds.LOADING_PATIENCES


def _is_long_pause(segment: Segment, patience: float) -> bool:
    return segment.state is State.PAUSED and segment.lasts(patience)


def _had_stepped_before(segment: Segment) -> bool:
    evidence = segment.evidence
    return evidence is not None and (evidence.stepped_at or math.inf) < segment.start


def is_dated_by_the_log(segment: Segment, patience: float) -> bool:
    """It has spun since it was first seen, and its log shows that a patience has passed."""
    evidence = segment.evidence
    if evidence is None or evidence.silent_since is None or not evidence.spinning:
        return False
    return segment.end - evidence.silent_since >= patience


def _unlikely(pauses: list[Segment], usual: Segment) -> list[Segment]:
    """Samples of a starved job often miss its bursts, so a row of them at 0% may be chance."""
    paused, samples = usual.paused_samples + 1, usual.samples + 2
    shortest_first = sorted(pauses, key=attrgetter("samples"))
    for place, pause in enumerate(shortest_first):
        if (paused / samples) ** pause.samples < thresholds.CHANCE_OF_A_FALSE_STALL:
            return shortest_first[place:]
        paused += pause.samples
        samples += pause.samples
    return []


def _works_in_rare_bursts(segments: list[Segment], patience: float) -> bool:
    total = joined(segments)
    busy = total.seconds - total.idle_seconds - total.spun_seconds
    bursts = 1 + sum(_is_long_pause(segment, patience) for segment in segments)
    is_brief = busy / bursts <= patience * thresholds.BURST_PATIENCES
    return is_brief and busy < total.seconds * thresholds.RARE_BURSTS_SHARE


def _is_unusually_long(pause: Segment, segments: list[Segment]) -> bool:
    others = [each for each in segments if each.state is State.PAUSED and each is not pause]
    longest = max((each.seconds / each.rows for each in others), default=0)
    return pause.seconds >= longest * thresholds.UNUSUAL_PAUSE_FACTOR


def _thinned(segments: list[Segment], patience: float) -> list[Segment]:
    """The older they are, the more of them become one. Long waits and pauses are the last to go."""
    share_of_age = _FINEST_SHARE_OF_AGE
    while len(segments) > _MOST_SEGMENTS:
        now = segments[-1].end
        thinned = [segments[0]]
        for segment in segments[1:]:
            before = thinned[-1]
            is_short = segment.end - before.start <= (now - segment.end) * share_of_age
            is_spared = any(_is_notable(each, patience) for each in (before, segment))
            if is_short and (not is_spared or share_of_age >= 1):
                thinned[-1] = joined([before, segment])
            else:
                thinned.append(segment)
        segments = thinned
        share_of_age *= 2
    return segments


def _is_notable(segment: Segment, patience: float) -> bool:
    return segment.state is not State.WORKING and segment.rows == 1 and segment.lasts(patience)
