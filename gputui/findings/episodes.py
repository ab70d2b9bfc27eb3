"""A stretch of time in which a finding held, and what such stretches come to in hindsight."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from gputui.base import units
from gputui.findings.rules import SIZING_KINDS
from gputui.history.jobs import JobTrack
from gputui.history.progress import Progress
from gputui.model import thresholds
from gputui.model.finding import Finding, Period, Place

_PAUSES = ("stalled", "idle")


@dataclass(eq=False)
class Episode:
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
    def seconds(self) -> float:
        return self.held_at - self.finding.since


def in_hindsight(episodes: Iterable[Episode]) -> list[Episode]:
    """Without those that what came later has explained."""
    kept = []
    by_run: dict[Progress, list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.run is None:
            kept.append(episode)
        else:
            by_run[episode.run].append(episode)
    for run, its_episodes in by_run.items():
        kept += _story_of(run, its_episodes)
    return kept


def _story_of(run: Progress, episodes: list[Episode]) -> list[Episode]:
    story = [episode for episode in episodes if not _was_set_up(episode, run) and not _is_the_rhythm(episode, run)]
    stalls = [episode.finding.since for episode in story if episode.finding.kind == "stalled"]
    held: dict[str, float] = defaultdict(float)
    for episode in story:
        held[episode.finding.kind] += episode.seconds
    seconds = max(run.last_seen - (run.began_at or run.first_seen), run.patience)
    is_explained = held["stalled"] + held["waiting"] >= seconds * thresholds.MAIN_TROUBLE_SHARE
    kept = []
    for episode in story:
        finding = episode.finding
        if finding.until is None or not (finding.kind in SIZING_KINDS or finding.kind == "waiting"):
            kept.append(episode)
        elif finding.kind in SIZING_KINDS and is_explained:
            continue
        elif any(since < episode.raised_at and finding.since <= since + run.patience for since in stalls):
            continue  # the beginning of a stall
        elif finding.is_trouble or held[finding.kind] >= seconds * thresholds.PASSING_SHARE:
            kept.append(episode)
    if held["underused"]:
        return kept  # its work is so sparse that there is no telling when it began
    set_up = [episode for episode in episodes if _was_set_up(episode, run)]
    return kept + _long_set_up(run, set_up)


def _was_set_up(episode: Episode, run: Progress) -> bool:
    if episode.finding.kind not in (*_PAUSES, "waiting") or episode.finding.until is None:
        return False
    return run.is_seen_from_start and episode.held_at <= run.set_up_until


def _is_the_rhythm(episode: Episode, run: Progress) -> bool:
    return episode.finding.kind in _PAUSES and episode.finding.until is not None and run.works_in_rare_bursts


def _long_set_up(run: Progress, episodes: list[Episode]) -> list[Episode]:
    seconds = (run.began_at or 0) - run.first_seen
    if not episodes or seconds < run.patience * thresholds.LONG_SET_UP_PATIENCES:
        return []
    last = episodes[-1]
    note = replace(
        last.finding,
        kind="idle",
        severity="note",
        since=episodes[0].finding.since,
        message=f"The job had its GPUs for {units.duration(seconds)} before it began to work.",
        advice="That was probably set-up. Where you can, prepare the data beforehand, without a GPU.",
        waits_for=(),
    )
    return [Episode((last.job, "set-up"), note, last.host, last.raised_at, last.held_at, last.job, run)]


def merged(episodes: Iterable[Episode]) -> list[Finding]:
    """A trouble that came and went is one finding."""
    by_subject = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: episode.finding.since):
        by_subject[episode.trouble].append(episode)
    findings = []
    for alike in by_subject.values():
        if alike[0].job is None or len(alike) == 1:
            findings += [episode.finding for episode in alike]
        else:
            findings.append(_as_one(alike))
    return findings


def _as_one(episodes: list[Episode]) -> Finding:
    first, last = episodes[0].finding, episodes[-1].finding
    gravest = max(episodes, key=lambda episode: (episode.finding.rank, episode.seconds)).finding
    finding = last if last.until is None or last.kind == "waiting" else gravest
    message = finding.message
    if finding.kind != "waiting":  # which states its own share
        start = min(episode.run.first_seen for episode in episodes if episode.run)
        end = max(episode.run.last_seen for episode in episodes if episode.run)
        share = sum(episode.seconds for episode in episodes) / max(end - min(start, first.since), 1)
        message += f" It came and went {len(episodes)} times, for {share:.0%} of the job's time."
    place, *other_places = _every_place([finding, *(episode.finding for episode in episodes)])
    return replace(
        finding,
        severity=gravest.severity,
        since=first.since,
        until=last.until,
        message=message,
        gpus=place.gpus,
        pids=place.pids,
        other_hosts=tuple(other_places),
        periods=tuple(Period(episode.finding.since, episode.finding.until) for episode in episodes),
    )


def _every_place(findings: list[Finding]) -> list[Place]:
    gpus: dict[str, set[int]] = defaultdict(set)
    pids: dict[str, set[int]] = defaultdict(set)
    for finding in findings:
        for place in finding.places:
            gpus[place.host].update(place.gpus)
            pids[place.host].update(place.pids)
    return [Place(host, tuple(sorted(gpus[host])), tuple(sorted(pids[host]))) for host in gpus]
