"""Runs the rules, and remembers when each finding began and ended."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.findings.activity import idle, stalled
from gputui.findings.growth import memory
from gputui.findings.hardware import hardware
from gputui.findings.sizing import shallow, underused
from gputui.findings.speed import straggler, throttled
from gputui.findings.verdict import Verdict
from gputui.history.hosts import History, HostHistory
from gputui.history.tracks import RECENT_SAMPLES
from gputui.model.finding import Finding

# By how many samples may pass between two runs. Means over minutes are dear to work out, and slow to change.
RULES = {4: (stalled, idle, throttled, memory), 12: (underused, shallow)}
_STRAGGLER_SAMPLES = 4
# These are plainly over once they stop holding. The others hover around a threshold, and are held for a while.
_END_AT_ONCE = {"stalled", "idle", "hardware"}
_ENDED_KEPT = 1000

_Key = tuple[str, object]


def by_seriousness(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (-finding.rank, finding.since, finding.host, finding.gpus))


class Ledger:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.ended: deque[Finding] = deque(maxlen=_ENDED_KEPT)
        self._open: dict[str, dict[_Key, tuple[Finding, float]]] = {}  # by host; with when each last held
        self._judged_at: dict[object, float] = {}

    def active(self, host: str | None = None) -> list[Finding]:
        books = self._open.values() if host is None else [self._open.get(host, {})]
        return by_seriousness(finding for book in books for finding, _ in book.values())

    def active_at(self, moment: float) -> list[Finding]:
        return by_seriousness(f for f in self.all() if f.since <= moment < (f.until or math.inf))

    def all(self) -> list[Finding]:
        return sorted([*self.ended, *self.active()], key=lambda finding: finding.since)

    def update(self, history: History, host: HostHistory) -> None:
        name, now = host.snapshot.host, host.snapshot.time
        if not host.snapshot.error:
            self._note(hardware(host, self.patience), now)
        judged = {"hardware", "straggler"}
        for samples, rules in RULES.items():
            for rule in rules if self._due((name, samples), samples, host) else ():
                self._note(rule(host, self.patience), now)
                judged.add(rule.__name__)
        if self._due("across hosts", _STRAGGLER_SAMPLES, host, eager=len(history.hosts) == 1):
            self._note(straggler(history), now)
            self._close_absent_hosts(history)
        if self._open.get(name):
            self._close_lapsed(host, judged)

    def _due(self, key: object, samples: int, host: HostHistory, eager: bool = True) -> bool:
        """Goes by the snapshots' own time, so that a replay agrees with the live view."""
        now, interval = host.snapshot.time, host.snapshot.interval_seconds or 1
        pause = (samples - 0.5) * min(interval, self.patience / 24)
        starting = eager and host.samples <= 2 * RECENT_SAMPLES
        if not starting and now - self._judged_at.get(key, -math.inf) < pause:
            return False
        self._judged_at[key] = now
        return True

    def _note(self, verdicts: Iterable[Verdict], now: float) -> None:
        for subject, finding in verdicts:
            book, key = self._open.setdefault(finding.host, {}), (finding.kind, subject)
            since = book[key][0].since if key in book else finding.since
            book[key] = (replace(finding, since=since, id=f"{finding.kind}-{finding.host}-{since}"), now)

    def _close_lapsed(self, host: HostHistory, judged: set[str]) -> None:
        snapshot = host.snapshot
        hold = max(self.patience / 4, 5 * (snapshot.interval_seconds or 1))
        for key, (finding, held_at) in list(self._open[snapshot.host].items()):
            if held_at == snapshot.time or finding.kind not in judged:
                continue
            gone = finding.pids and not finding.concerns_any(snapshot.processes)
            unknown = snapshot.error or any(gpu.stale_seconds for gpu in snapshot.gpus if gpu.index in finding.gpus)
            if gone or snapshot.time - held_at > hold or (finding.kind in _END_AT_ONCE and not unknown):
                self._close(snapshot.host, key)

    def _close_absent_hosts(self, history: History) -> None:
        for name, book in self._open.items():
            latest = history.hosts[name].snapshot
            if book and history.now - latest.time > max(latest.gap_seconds, self.patience):
                for key in list(book):
                    self._close(name, key)

    def _close(self, host: str, key: _Key) -> None:
        finding, held_at = self._open[host].pop(key)
        self.ended.append(replace(finding, until=Instant(held_at + 1e-3)))
