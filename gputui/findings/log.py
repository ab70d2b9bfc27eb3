"""Runs the rules as samples come, and remembers what was raised, and from when to when."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Hashable
from typing import cast
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.findings.blame import with_profile
from gputui.findings.engine import GpuTroubles, Occurrence, from_readings, judge
from gputui.findings.rules.hardware import hardware
from gputui.findings.rules.leftover import unowned_memory
from gputui.findings.rules.throttled import throttled_graphics
from gputui.findings.window import Window
from gputui.history.host import HostHistory
from gputui.history.index import History
from gputui.history.job import JobHistory
from gputui.model import thresholds
from gputui.model.finding import Finding, by_seriousness

# These are plainly over once they stop holding. The others hover around a threshold, and are held for a while.
_END_AT_ONCE = {"stalled", "idle", "leftover", "hardware"}
_ENDED_KEPT = 2000
_JUDGED_EVERY_SAMPLES = 4
_JUDGEMENTS_IN_A_PATIENCE = 6  # at least


class Raised(Struct, eq=False):
    """A finding, from when it was first shown."""

    job: Hashable  # the job's identity, or None for a finding about a host
    subject: Hashable
    finding: Finding
    host: str  # whose samples it is judged on
    raised_at: float
    held_at: float
    news_after_seconds: float = math.inf  # once it has lasted this long, it is no mere repeat

    @property
    def seconds(self) -> float:
        return self.held_at - self.finding.since


class _Judge:
    """Judges one running job. Means over minutes are costly and move slowly, so most verdicts stand for a while."""

    def __init__(self) -> None:
        self._judged_at = self._changed_at = -math.inf
        self._grounds: object = None
        self._verdicts: list[Occurrence] = []

    def occurrences(self, job: JobHistory, of_readings: list[Occurrence]) -> list[Occurrence]:
        now, current = job.last_seen, job.timeline.current
        grain = job.patience * thresholds.SEGMENT_PATIENCES
        evidence = current.evidence if current else None
        awaits_a_verdict = evidence and not any(each.is_of_a_stop for each in self._verdicts)
        # It has just begun to work, or may be hovering around a threshold.
        last_change = max(job.work_start or job.first_seen, self._changed_at)
        is_unsettled = now - last_change < job.patience + 2 * grain
        resting = [each for each in job.occupied if now - each.worked_at > grain]
        evidence_time = evidence.time if evidence else None
        grounds = evidence_time, job.processes, job.occupied, resting, _troubles(of_readings)
        is_outdated = grounds != self._grounds or now - self._judged_at >= grain
        if awaits_a_verdict or is_unsettled or is_outdated:
            verdicts = judge(job, Window(job, is_whole=False), of_readings)[len(of_readings) :]
            if _troubles(verdicts) != _troubles(self._verdicts):
                self._changed_at = now
            self._judged_at, self._grounds, self._verdicts = now, grounds, verdicts
        return [*of_readings, *self._verdicts]


def _troubles(occurrences: list[Occurrence]) -> list[tuple[str, str]]:
    return [each.trouble for each in occurrences if each.finding.until is None]


class FindingLog:
    def __init__(self, patience: float, is_live: bool) -> None:
        """A log that is not live leaves the timelines alone, since a report judges them once, whole."""
        self.patience = patience
        self._is_live = is_live
        self._open: dict[tuple[Hashable, Hashable], Raised] = {}
        self._ended: deque[Raised] = deque(maxlen=_ENDED_KEPT)
        self._judged_at: dict[HostHistory, float] = {}
        self._judges: WeakKeyDictionary[JobHistory, _Judge] = WeakKeyDictionary()
        self._count = 0

    def active(self, host: str | None = None) -> list[Finding]:
        """With a host, those that concern it, each as seen from there."""
        if not self._open:
            return []
        findings = []
        for raised in self._open.values():
            if host is None:
                findings.append(raised.finding)
            elif raised.finding.concerns_host(host):
                findings.append(raised.finding.seen_from(host))
        return by_seriousness(findings)

    def of_job(self, job: JobHistory) -> list[Finding]:
        """The active ones."""
        return [each.finding for each in self._open.values() if each.job == job.identity]

    def everything(self) -> list[Raised]:
        """In the order in which they were raised."""
        return sorted([*self._ended, *self._open.values()], key=lambda each: each.raised_at)

    def of_readings(self, job: JobHistory) -> list[Occurrence]:
        """What a report cannot work out again from the job's timeline."""
        found = []
        for raised in self.everything():
            if raised.job == job.identity and raised.held_at >= job.first_seen:
                rule, _ = cast("tuple[str, str]", raised.subject)
                found.append(Occurrence(rule, raised.finding, raised.seconds))
        return [each for each in found if each.is_of_readings]

    def update(self, history: History, host: HostHistory) -> None:
        is_due = self._is_due(host)
        if not host.snapshot.error:
            for subject, finding in hardware(host):
                self._note(host, None, (host.name, subject), finding)
            if is_due:
                self._judge(history, host)
        for raised in list(self._open.values()):
            was_judged = is_due or raised.finding.kind == "hardware"
            if raised.host == host.name:
                is_over = was_judged and self._has_lapsed(raised, history, host)
            else:
                is_over = is_due and self._is_abandoned(raised, history)
            if is_over:
                self._close(raised)

    def _is_due(self, host: HostHistory) -> bool:
        """Goes by the snapshots' own time, so that a replay agrees with the live view."""
        snapshot = host.snapshot
        pause = host.now - self._judged_at.get(host, -math.inf)
        is_due = (
            pause >= (_JUDGED_EVERY_SAMPLES - 1 / 2) * (snapshot.interval_seconds or 1)
            or pause >= self.patience / _JUDGEMENTS_IN_A_PATIENCE
        )
        is_new = host.samples <= 2 * thresholds.LEAST_SAMPLES or not host.samples_since_change
        if not (is_due or is_new or snapshot.profiles):
            return False
        self._judged_at[host] = host.now
        return True

    def _judge(self, history: History, host: HostHistory) -> None:
        for finding in unowned_memory(history.jobs, host, self.patience):
            self._note(host, None, (host.name, "unowned"), finding)
        for finding in throttled_graphics(history.jobs, host):
            self._note(host, None, (host.name, "throttled", finding.gpus), finding)
        troubles = GpuTroubles()
        for job in history.jobs.on(host):
            if job.pacer is not host:
                continue
            found = from_readings(job)
            if self._is_live:
                found = self._judges.setdefault(job, _Judge()).occurrences(job, found)
            for each in found:
                if each.finding.until is None and troubles.is_news(each.finding):
                    finding = replace(each.finding, job=job.id)
                    raised = self._note(host, job.identity, each.trouble, finding)
                    raised.finding = with_profile(job, raised.finding)

    def _note(
        self, host: HostHistory, job: Hashable, subject: Hashable, finding: Finding
    ) -> Raised:
        now = host.snapshot.time
        raised = self._open.get((job, subject))
        if raised is None:
            raised = self._open[job, subject] = Raised(job, subject, finding, host.name, now, now)
            self._identify(raised)
        since = raised.finding.since
        raised.finding = replace(finding, since=since, id=raised.finding.id, periods=())
        raised.host = host.name
        raised.held_at = now
        if raised.seconds > raised.news_after_seconds:
            raised.finding = replace(raised.finding, id=self._new_id(finding))
            raised.news_after_seconds = math.inf
        return raised

    def _identify(self, raised: Raised) -> None:
        """A trouble that comes back keeps its identity, so that it is announced once, unless it gets much worse."""
        finding = raised.finding
        earlier = []
        for each in self._ended:
            if raised.job and (each.job, each.subject) == (raised.job, raised.subject):
                earlier.append(each)
        if not earlier:
            raised.finding = replace(finding, id=self._new_id(finding))
            return
        since = max(finding.since, Instant(earlier[-1].held_at))
        raised.finding = replace(finding, since=since, id=earlier[-1].finding.id)
        longest = max(self.patience, *(each.seconds for each in earlier))
        raised.news_after_seconds = longest * thresholds.MUCH_WORSE_FACTOR

    def _new_id(self, finding: Finding) -> str:
        self._count += 1
        return f"{finding.kind}-{self._count}"

    def _has_lapsed(self, raised: Raised, history: History, host: HostHistory) -> bool:
        snapshot = host.snapshot
        if raised.held_at == snapshot.time:
            return False
        by_samples = thresholds.HELD_SAMPLES * (snapshot.interval_seconds or 1)
        if snapshot.time - raised.held_at > max(
            self.patience * thresholds.HELD_PATIENCES, by_samples
        ):
            return True
        if _is_unread(raised.finding, host):
            return False
        if raised.finding.kind in _END_AT_ONCE:
            return True
        return raised.job is not None and self._has_ended_or_stopped(raised.job, history)

    def _has_ended_or_stopped(self, identity: Hashable, history: History) -> bool:
        for job in history.jobs.running.values():
            if job.identity == identity:
                return not Window(job, is_whole=False).is_at_work
        return True

    def _is_abandoned(self, raised: Raised, history: History) -> bool:
        """Its host gives no more samples."""
        latest = history.hosts[raised.host].snapshot
        return history.now - latest.time > max(latest.gap_seconds, self.patience)

    def _close(self, raised: Raised) -> None:
        del self._open[raised.job, raised.subject]
        raised.finding = replace(raised.finding, until=Instant(raised.held_at))
        self._ended.append(raised)


def _is_unread(finding: Finding, host: HostHistory) -> bool:
    if host.snapshot.error:
        return True
    late = [gpu for gpu in host.snapshot.gpus if gpu.stale_seconds]
    return any(finding.concerns_gpu(host.name, gpu.index) for gpu in late)
