"""Snapshots in; history, findings and any number of sinks out. Every command that judges uses this."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from gputui.findings.log import FindingLog
from gputui.history.gpu import LIVE, Depth
from gputui.history.index import History
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import PATIENCE_SECONDS

Sink = Callable[[Snapshot], object]


class Pipeline:
    def __init__(
        self,
        patience: float = PATIENCE_SECONDS,
        depth: Depth = LIVE,
        sinks: Iterable[Sink] = (),
        is_live: bool = True,
    ) -> None:
        """Where nobody looks on, as for a report, the rules need not judge each moment."""
        self.patience = patience
        self.history = History(depth, patience)
        self.log = FindingLog(patience, is_live)
        self.sinks = list(sinks)
        self.latest: dict[str, Snapshot] = {}  # by host, with its findings

    def add(self, snapshot: Snapshot) -> Snapshot | None:
        """Gives the snapshot, with its active findings, to each sink. None if it was no news."""
        host = self.history.add(snapshot)
        if host is None:
            return None
        self.log.update(self.history, host)
        findings = tuple(self.log.active(snapshot.host))
        if findings or snapshot.findings:
            snapshot = _without_stalled_estimates(replace(snapshot, findings=findings))
        self.latest[snapshot.host] = snapshot
        for sink in self.sinks:
            sink(snapshot)
        return snapshot


def _without_stalled_estimates(snapshot: Snapshot) -> Snapshot:
    """Nobody knows how long a stalled job has to go."""
    stalled = {pid for each in snapshot.findings if each.kind == "stalled" for pid in each.pids}
    if not stalled:
        return snapshot
    processes = []
    for process in snapshot.processes:
        if process.progress and process.pid in stalled:
            process = replace(process, progress=replace(process.progress, seconds_left=None))
        processes.append(process)
    return replace(snapshot, processes=tuple(processes))
