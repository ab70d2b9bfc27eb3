"""What came later can explain a finding away, so a report tells a shorter story than the live view did."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from gputui.base import units
from gputui.findings.episodes import Episode
from gputui.findings.rules import SIZING_KINDS
from gputui.history.progress import Progress
from gputui.model import thresholds

_PAUSES = ("stalled", "idle")
_SET_UP_ADVICE = (
    "That was probably set-up. Where you can, prepare the data beforehand, without a GPU."
)


def in_hindsight(episodes: Iterable[Episode]) -> list[Episode]:
    kept = []
    by_run: dict[Progress, list[Episode]] = defaultdict(list)
    for episode in episodes:
        if episode.run is None:
            kept.append(episode)
        else:
            by_run[episode.run].append(episode)
    for run, its_episodes in by_run.items():
        kept += _Story(run, its_episodes).kept()
    return kept


class _Story:
    """The episodes of one run of a job. One that is still open is always kept."""

    def __init__(self, run: Progress, episodes: list[Episode]) -> None:
        self._run = run
        self._set_up: list[Episode] = []
        self._rest: list[Episode] = []
        self._held_seconds: dict[str, float] = defaultdict(float)  # by kind
        for episode in episodes:
            if self._was_set_up(episode):
                self._set_up.append(episode)
            elif not self._was_its_rhythm(episode):
                self._rest.append(episode)
                self._held_seconds[episode.finding.kind] += episode.seconds

    def kept(self) -> list[Episode]:
        return [*filter(self._stands, self._rest), *self._note_on_set_up()]

    def _was_set_up(self, episode: Episode) -> bool:
        if episode.is_open or episode.finding.kind not in (*_PAUSES, "waiting"):
            return False
        return self._run.is_seen_from_start and episode.held_at <= self._run.set_up_until

    def _was_its_rhythm(self, episode: Episode) -> bool:
        if episode.is_open or episode.finding.kind not in _PAUSES:
            return False
        return self._run.works_in_rare_bursts

    def _share(self, kind: str) -> float:
        run = self._run
        seconds = run.last_seen - (run.began_at or run.first_seen)
        return self._held_seconds[kind] / max(seconds, run.patience)

    def _stands(self, episode: Episode) -> bool:
        finding = episode.finding
        if episode.is_open or finding.kind not in (*SIZING_KINDS, "waiting"):
            return True
        lost_share = self._share("stalled") + self._share("waiting")
        if finding.kind in SIZING_KINDS and lost_share >= thresholds.MAIN_TROUBLE_SHARE:
            return False
        if self._was_the_start_of_a_stall(episode):
            return False
        return finding.is_trouble or self._share(finding.kind) >= thresholds.PASSING_SHARE

    def _was_the_start_of_a_stall(self, episode: Episode) -> bool:
        for other in self._rest:
            stall = other.finding
            if stall.kind == "stalled" and stall.since < episode.raised_at <= other.raised_at:
                return True
        return False

    def _note_on_set_up(self) -> list[Episode]:
        run = self._run
        seconds = (run.began_at or 0) - run.first_seen
        if not self._set_up or seconds < run.patience * thresholds.LONG_SET_UP_PATIENCES:
            return []
        if self._held_seconds["underused"]:
            return []  # its work may be so sparse that there is no telling when it began
        first, last = self._set_up[0], self._set_up[-1]
        note = replace(
            last.finding,
            kind="idle",
            severity="note",
            since=first.finding.since,
            message=f"The job had its GPUs for {units.duration(seconds)} before it began to work.",
            advice=_SET_UP_ADVICE,
            waits_for=(),
        )
        subject = (last.job, "set-up")
        return [Episode(subject, note, last.host, last.raised_at, last.held_at, last.job, run)]
