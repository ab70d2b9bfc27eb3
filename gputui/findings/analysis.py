"""Everything derived from a stream of snapshots. The live view, a replay and a report all use this."""

from __future__ import annotations

from msgspec.structs import replace

from gputui.findings.ledger import Ledger
from gputui.history.hosts import History
from gputui.history.tracks import LIVE, Depth
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import PATIENCE_SECONDS


class Analysis:
    def __init__(self, patience: float = PATIENCE_SECONDS, depth: Depth = LIVE) -> None:
        self.history = History(depth, patience)
        self.ledger = Ledger(patience)

    def add(self, snapshot: Snapshot) -> bool:
        """False if the snapshot was no news."""
        host = self.history.add(snapshot)
        if host:
            self.ledger.update(self.history, host)
        return host is not None

    def shown(self, snapshot: Snapshot, query: Query) -> Snapshot:
        """The snapshot as it is printed: filtered, with its active findings."""
        narrowed = query.narrow(snapshot)
        active = self.ledger.active(snapshot.host)
        findings = tuple(each for each in active if query.admits_finding(each, narrowed))
        return replace(narrowed, findings=findings)
