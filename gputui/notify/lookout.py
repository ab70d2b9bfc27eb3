"""Finds the warnings in a stream of snapshots, for a command that has no other use for findings."""

from __future__ import annotations

from gputui.findings.analysis import Analysis
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.notify.notifier import Notifier
from gputui.notify.warnings import NewWarnings


class Lookout:
    def __init__(self, notifier: Notifier, query: Query, patience: float) -> None:
        self._notifier = notifier
        self._query = query
        self._analysis = Analysis(patience)
        self._warnings = NewWarnings()

    def add(self, snapshot: Snapshot) -> None:
        self._analysis.add(snapshot)
        findings = self._analysis.shown(snapshot, self._query).findings
        self._notifier.tell(self._warnings.among(findings))
