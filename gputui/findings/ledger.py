"""Runs the rules, and remembers when each finding began and ended."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.findings.episodes import Episode, merged
from gputui.findings.evidence import without_stacks
from gputui.findings.hardware import hardware
from gputui.findings.hindsight import in_hindsight
from gputui.findings.idle import unowned_memory
from gputui.findings.rules import SIZING_KINDS, judge
from gputui.findings.speed import throttled_graphics
from gputui.findings.verdict import Verdict
from gputui.history.hosts import History, HostHistory
from gputui.history.jobs import JobTrack
from gputui.model import thresholds
from gputui.model.finding import Finding

# How many samples may pass between two runs of the rules.
_JOB_SAMPLES = 4
_SIZING_SAMPLES = 12
# These are plainly over once they stop holding. The others hover around a threshold, and are held for a while.
_END_AT_ONCE = {"stalled", "idle", "leftover", "hardware"}
_ENDED_KEPT = 2000


def by_seriousness(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (-each.rank, each.since, each.host, each.gpus))


class Ledger:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._open: dict[Hashable, Episode] = {}
        self._ended: deque[Episode] = deque(maxlen=_ENDED_KEPT)
        self._judged_at: dict[tuple[str, int], float] = {}
        self._raised = 0

    def active(self, host: str | None = None) -> list[Finding]:
        """With a host, those that concern it, each as seen from there."""
        findings = []
        for episode in self._open.values():
            if host is None:
                findings.append(episode.finding)
            elif episode.finding.concerns_host(host):
                findings.append(episode.finding.seen_from(host))
        return by_seriousness(findings)

    def active_at(self, moment: float) -> list[Finding]:
        findings = []
        for episode in self._episodes():
            finding = episode.finding
            if finding.since <= moment < (finding.until or math.inf):
                findings.append(finding)
        return by_seriousness(findings)

    def all(self) -> list[Finding]:
        """The story so far, oldest first."""
        return sorted(merged(self._episodes()), key=lambda finding: finding.since)

    def update(self, history: History, host: HostHistory) -> None:
        snapshot = host.snapshot
        if not snapshot.error:
            self._note_of_host(host, hardware(host, self.patience))
        is_due = self._is_due(host, _JOB_SAMPLES)
        with_sizing = is_due and self._is_due(host, _SIZING_SAMPLES)
        if is_due and not snapshot.error:
            self._judge(history, host, with_sizing)
        for episode in list(self._open.values()):
            was_judged = is_due or episode.finding.kind == "hardware"
            if episode.finding.kind in SIZING_KINDS:
                was_judged = with_sizing
            if episode.host == snapshot.host:
                is_over = self._has_lapsed(episode, host, was_judged)
            else:
                is_over = is_due and self._is_abandoned(episode, history)
            if is_over:
                self._close(episode)

    def _episodes(self) -> list[Episode]:
        return in_hindsight([*self._ended, *self._open.values()])

    def _is_due(self, host: HostHistory, samples: int) -> bool:
        """Goes by the snapshots' own time, so that a replay agrees with the live view."""
        snapshot = host.snapshot
        key = (snapshot.host, samples)
        pause = (samples - 0.5) * min(snapshot.interval_seconds or 1, self.patience / 24)
        is_starting = host.samples <= 2 * thresholds.LEAST_SAMPLES
        if not is_starting and snapshot.time - self._judged_at.get(key, -math.inf) < pause:
            return False
        self._judged_at[key] = snapshot.time
        return True

    def _judge(self, history: History, host: HostHistory, with_sizing: bool) -> None:
        roster = history.roster
        self._note_of_host(host, unowned_memory(roster, host, self.patience))
        self._note_of_host(host, throttled_graphics(roster, host, self.patience))
        jobs = [job for job in roster.on(host) if job.pacer is host]
        for job, rule, finding in judge(jobs, self.patience, with_sizing):
            self._note(host, (job, rule), finding, job)

    def _note_of_host(self, host: HostHistory, verdicts: Iterable[Verdict]) -> None:
        for subject, finding in verdicts:
            self._note(host, (finding.host, finding.kind, subject), finding)

    def _note(
        self, host: HostHistory, subject: Hashable, finding: Finding, job: JobTrack | None = None
    ) -> None:
        name, now = host.snapshot.host, host.snapshot.time
        episode = self._open.get(subject)
        if episode and job and episode.run is not job.progress:
            self._close(episode)
            episode = None
        if episode is None:
            episode = Episode(subject, finding, name, now, now, job, job.progress if job else None)
            self._begin(episode)
        episode.finding = replace(finding, since=episode.finding.since, id=episode.finding.id)
        episode.host = name
        episode.held_at = now
        if episode.seconds > episode.news_after_seconds:
            episode.finding = replace(episode.finding, id=self._new_id(finding))
            episode.news_after_seconds = math.inf

    def _begin(self, episode: Episode) -> None:
        """A trouble that comes back keeps its identity, so that it is announced once, unless it gets much worse."""
        self._open[episode.subject] = episode
        earlier = [each for each in self._ended if episode.job and each.trouble == episode.trouble]
        finding = episode.finding
        if not earlier:
            episode.finding = replace(finding, id=self._new_id(finding))
            return
        since = max(finding.since, earlier[-1].finding.until or finding.since)
        episode.finding = replace(finding, since=since, id=earlier[-1].finding.id)
        episode.news_after_seconds = 2 * max(self.patience, *(each.seconds for each in earlier))

    def _new_id(self, finding: Finding) -> str:
        self._raised += 1
        return f"{finding.kind}-{self._raised}"

    def _has_lapsed(self, episode: Episode, host: HostHistory, was_judged: bool) -> bool:
        snapshot, finding, job = host.snapshot, episode.finding, episode.job
        if episode.held_at == snapshot.time:
            return False
        if job and (job.has_ended or job.progress is not episode.run):
            return True
        if job and finding.kind in SIZING_KINDS and self._is_stopped(job):
            return True
        if not was_judged:
            return False
        grace_seconds = max(self.patience / 4, 5 * (snapshot.interval_seconds or 1))
        if snapshot.time - episode.held_at > grace_seconds:
            return True
        if job and finding.kind == "waiting" and (job, "stalled") in self._open:
            return True
        return finding.kind in _END_AT_ONCE and not _is_unread(finding, host)

    def _is_stopped(self, job: JobTrack) -> bool:
        return any((job, rule) in self._open for rule in ("stalled", "waiting", "idle", "orphans"))

    def _is_abandoned(self, episode: Episode, history: History) -> bool:
        """Its host gives no more samples."""
        latest = history.hosts[episode.host].snapshot
        return history.now - latest.time > max(latest.gap_seconds, self.patience)

    def _close(self, episode: Episode) -> None:
        del self._open[episode.subject]
        until = Instant(episode.held_at + 1e-3)
        episode.finding = replace(without_stacks(episode.finding), until=until)
        self._ended.append(episode)


def _is_unread(finding: Finding, host: HostHistory) -> bool:
    if host.snapshot.error:
        return True
    late = [gpu for gpu in host.snapshot.gpus if gpu.stale_seconds]
    return any(finding.concerns_gpu(host.snapshot.host, gpu.index) for gpu in late)
