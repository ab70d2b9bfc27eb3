"""Which rules run on a job, and which finding speaks when several have one cause.

The live view and a report call the same functions, and differ only in the window that they pass.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gputui.findings.blame import with_profile
from gputui.findings.rules.idle import idle, long_set_up, unused_gpus
from gputui.findings.rules.leftover import orphans, stuck_kernel
from gputui.findings.rules.memory import memory
from gputui.findings.rules.precision import precision
from gputui.findings.rules.progress import diverged, no_steps, overrun, slowed
from gputui.findings.rules.shallow import shallow, small_kernel
from gputui.findings.rules.stalled import stalled
from gputui.findings.rules.straggler import straggler
from gputui.findings.rules.throttled import throttled
from gputui.findings.rules.underused import underused
from gputui.findings.rules.waiting import waiting, waiting_for_ended_ranks
from gputui.findings.window import Stop, Window
from gputui.history.job import JobHistory
from gputui.model import thresholds
from gputui.model.finding import Finding, Period, Place


class Rule(NamedTuple):
    judge: Callable[[JobHistory, Window], Iterable[Finding]]
    outranked_by: frozenset[str] = frozenset()  # kinds, where they take a good part of the window


_LOST_TIME = frozenset({"stalled", "waiting", "leftover", "straggler"})
# Of the timeline.
_RULES = (
    Rule(waiting),
    Rule(unused_gpus),
    Rule(underused, _LOST_TIME),
    Rule(shallow, _LOST_TIME | {"throttled"}),
    Rule(precision, _LOST_TIME | {"underused", "shallow"}),
    Rule(long_set_up, frozenset({"underused"})),  # sparse work has no clear beginning
)
# Of a stop. The first that has something to say explains it.
_STOP_RULES = (orphans, stuck_kernel, waiting_for_ended_ranks, stalled, idle, small_kernel)
# Of the last few readings. A report has these as they were raised.
_READING_RULES = (throttled, straggler, memory, overrun, diverged, slowed, no_steps)
# What is wrong with a GPU itself is said once, however many jobs share it.
_OF_THE_GPU = ("throttled", "underused", "shallow")


class Occurrence(NamedTuple):
    """One stretch of time in which a rule held."""

    rule: str
    finding: Finding
    seconds: float
    times: int = 1  # the oldest stops of a long job are kept as one

    @property
    def trouble(self) -> tuple[str, str]:
        """The same for each occurrence of one trouble of a job."""
        return self.rule, self.finding.kind

    @property
    def is_of_readings(self) -> bool:
        return any(rule.__name__ == self.rule for rule in _READING_RULES)

    @property
    def is_of_a_stop(self) -> bool:
        return any(rule.__name__ == self.rule for rule in _STOP_RULES)


def from_readings(job: JobHistory) -> list[Occurrence]:
    found = []
    for rule in _READING_RULES:
        if finding := rule(job):
            found.append(Occurrence(rule.__name__, finding, math.inf))
    return found


def judge(job: JobHistory, window: Window, earlier: Sequence[Occurrence]) -> list[Occurrence]:
    """`earlier` is what the readings showed in that window. It is part of the result."""
    found = list(earlier)
    for stop in window.stops:
        if occurrence := explained(job, window, stop):
            found.append(occurrence)
    if not window.is_whole and not window.is_at_work:
        return found
    for rule in _RULES:
        lost = sum(each.seconds for each in found if each.finding.kind in rule.outranked_by)
        if lost and lost >= window.seconds * thresholds.MAIN_TROUBLE_SHARE:
            continue
        for finding in rule.judge(job, window):
            if not any(_is_awaited_for_being_slow(finding, each.finding) for each in earlier):
                found.append(Occurrence(rule.judge.__name__, finding, _held_seconds(finding, job)))
    return found


def explained(job: JobHistory, window: Window, stop: Stop) -> Occurrence | None:
    for rule in _STOP_RULES:
        if finding := rule(job, window, stop):
            return Occurrence(rule.__name__, finding, stop.segment.seconds, stop.segment.rows)
    return None


def _held_seconds(finding: Finding, job: JobHistory) -> float:
    return sum((period.until or job.last_seen) - period.since for period in finding.held)


def _is_awaited_for_being_slow(finding: Finding, slow: Finding) -> bool:
    """Waiting for a GPU that is known to be slow is the same trouble."""
    if not finding.waits_for or slow.kind not in ("throttled", "straggler"):
        return False
    at_once = (slow.until or math.inf) >= finding.since and slow.since <= (
        finding.until or math.inf
    )
    return at_once and all(slow.concerns_gpu(rank.host, rank.gpu) for rank in finding.waits_for)


class GpuTroubles:
    """Lets only the first of the jobs that share a GPU have a finding about that GPU."""

    def __init__(self) -> None:
        self._told_until: dict[Hashable, float] = {}

    def is_news(self, finding: Finding) -> bool:
        if finding.kind not in _OF_THE_GPU:
            return True
        gpus = [(at.host, gpu) for at in finding.places for gpu in at.gpus]
        keys = [(finding.kind, gpu, finding.slices) for gpu in gpus]
        until = finding.until or math.inf
        middle = (finding.since + until) / 2
        if all(self._told_until.get(key, -math.inf) >= middle for key in keys):
            return False
        self._told_until.update(dict.fromkeys(keys, until))
        return True


def merged(job: JobHistory, occurrences: Iterable[Occurrence]) -> Iterator[Finding]:
    """A job's trouble that came and went is one finding."""
    by_trouble = defaultdict(list)
    for occurrence in sorted(occurrences, key=lambda each: each.finding.since):
        finding = with_profile(job, occurrence.finding)
        by_trouble[occurrence.trouble].append(occurrence._replace(finding=finding))
    for alike in by_trouble.values():
        yield replace(_as_one(job, alike), job=job.id)


def _as_one(job: JobHistory, occurrences: list[Occurrence]) -> Finding:
    findings = [each.finding for each in occurrences]
    if len(findings) == 1:
        return findings[0]
    gravest = max(occurrences, key=lambda each: (each.finding.rank, each.seconds)).finding
    last = max(findings, key=lambda finding: finding.until or math.inf)
    spokesman = last if last.until is None else gravest
    count = sum(each.times for each in occurrences)
    share = sum(each.seconds for each in occurrences) / max(job.last_seen - job.first_seen, 1)
    how_often = f"It came and went {count} times, for {min(share, 1):.0%} of the job's time."
    place, *other_places = _every_place([spokesman, *findings])
    return replace(
        spokesman,
        severity=gravest.severity,
        since=findings[0].since,
        until=last.until,
        message=f"{spokesman.message} {how_often}",
        gpus=place.gpus,
        pids=place.pids,
        other_hosts=tuple(other_places),
        slices=tuple(sorted({label for each in findings for label in each.slices})),
        periods=tuple(Period(each.since, each.until) for each in findings),
    )


def _every_place(findings: list[Finding]) -> list[Place]:
    gpus: dict[str, set[int]] = defaultdict(set)
    pids: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        for place in finding.places:
            gpus[place.host].update(place.gpus)
            pids[place.host].update(place.pids)
    return [Place(host, tuple(sorted(gpus[host])), tuple(sorted(pids[host]))) for host in gpus]
