"""A stretch of time in which a finding held, and how several become one finding."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from gputui.history.jobs import JobTrack
from gputui.history.progress import Progress
from gputui.model.finding import Finding, Period, Place


class Episode(Struct, eq=False):
    subject: Hashable
    finding: Finding
    host: str  # whose samples it is judged on
    raised_at: float
    held_at: float
    job: JobTrack | None = None
    run: Progress | None = None
    news_after_seconds: float = math.inf  # once it has lasted this long, it is no mere repeat

    @property
    def trouble(self) -> Hashable:
        """The same for each episode of one trouble. Outside a scheduler's job, each run has its own."""
        if self.job and self.job.key.tie != "scheduler":
            return self.subject, self.run
        return self.subject

    @property
    def is_open(self) -> bool:
        return self.finding.until is None

    @property
    def seconds(self) -> float:
        return self.held_at - self.finding.since


def merged(episodes: Iterable[Episode]) -> list[Finding]:
    """A job's trouble that came and went is one finding."""
    findings = []
    by_trouble = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: episode.finding.since):
        if episode.job:
            by_trouble[episode.trouble].append(episode)
        else:
            findings.append(episode.finding)
    return findings + list(map(_as_one, by_trouble.values()))


def _as_one(episodes: list[Episode]) -> Finding:
    findings = [episode.finding for episode in episodes]
    first, last = findings[0], findings[-1]
    if first is last:
        return first
    gravest = max(episodes, key=lambda episode: (episode.finding.rank, episode.seconds)).finding
    spokesman = gravest
    if last.until is None or last.kind == "waiting":
        spokesman = last
    message = spokesman.message
    if spokesman.kind != "waiting":  # which states its own share
        message += f" It came and went {len(episodes)} times, for {_share(episodes):.0%} of the job's time."
    place, *other_places = _every_place([spokesman, *findings])
    return replace(
        spokesman,
        severity=gravest.severity,
        since=first.since,
        until=last.until,
        message=message,
        gpus=place.gpus,
        pids=place.pids,
        other_hosts=tuple(other_places),
        periods=tuple(Period(each.since, each.until) for each in findings),
    )


def _share(episodes: list[Episode]) -> float:
    start: float = episodes[0].finding.since
    end = episodes[-1].held_at
    held = 0.0
    for episode in episodes:
        held += episode.seconds
        if episode.run:
            start = min(start, episode.run.first_seen)
            end = max(end, episode.run.last_seen)
    return held / max(end - start, 1)


def _every_place(findings: list[Finding]) -> list[Place]:
    gpus: dict[str, set[int]] = defaultdict(set)
    pids: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        for place in finding.places:
            gpus[place.host].update(place.gpus)
            pids[place.host].update(place.pids)
    return [Place(host, tuple(sorted(gpus[host])), tuple(sorted(pids[host]))) for host in gpus]
