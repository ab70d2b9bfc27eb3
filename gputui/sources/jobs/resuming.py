"""One history of a job, from samples that come in turns and from more than one gputui."""

from __future__ import annotations

from msgspec.structs import replace

from gputui.history.gpu import Depth
from gputui.model.process import Process, ProcessKey
from gputui.model.snapshot import Snapshot
from gputui.recording.writer import BATCH_SECONDS
from gputui.sources.jobs.source import ListPipeline

_DEPTH = Depth(gpu_samples=720, process_samples=400, seconds=86400)  # for hundreds of jobs
_STOPS = ("stalled", "waiting", "idle", "leftover")


class ResumingPipeline(ListPipeline):
    def __init__(self, patience: float) -> None:
        super().__init__(patience, _DEPTH)
        self._origins: dict[str, object] = {}  # by host, as is the next
        self._offsets: dict[str, dict[ProcessKey, int]] = {}

    def add_from(self, origin: object, snapshot: Snapshot) -> None:
        """`origin` stands for the gputui that took the sample."""
        before = self.latest.get(snapshot.host)
        if before and snapshot.time <= before.time:
            return
        if before and not snapshot.error:
            snapshot = _without_the_gap(before, snapshot)
            if origin != self._origins.get(snapshot.host):
                self._offsets[snapshot.host] = _offsets(before, snapshot)
        if not snapshot.error:
            self._origins[snapshot.host] = origin
        if offsets := self._offsets.get(snapshot.host):
            processes = (
                _counting_on(each, offsets.get(each.key, 0)) for each in snapshot.processes
            )
            snapshot = replace(snapshot, processes=tuple(processes))
        self.add(snapshot)


def _without_the_gap(before: Snapshot, now: Snapshot) -> Snapshot:
    """A gap would end a stall, which then had to be found all over again."""
    unseen = now.time - before.time
    is_short = unseen <= BATCH_SECONDS + before.gap_seconds  # what a recorder has yet to write
    if unseen > now.gap_seconds and (is_short or _is_still_stopped(before, now)):
        return replace(now, interval_seconds=unseen)
    return now


def _is_still_stopped(before: Snapshot, now: Snapshot) -> bool:
    def state(snapshot: Snapshot) -> object:
        steps = [(each.key, each.progress and each.progress.step) for each in snapshot.processes]
        return steps, [gpu.utilization_percent for gpu in snapshot.gpus]

    was_stopped = any(finding.kind in _STOPS for finding in before.findings)
    return was_stopped and state(before) == state(now)


def _offsets(before: Snapshot, now: Snapshot) -> dict[ProcessKey, int]:
    """Each gputui counts the steps from its own start, and the difference would pass for a burst of speed."""
    earlier = {process.key: process.progress for process in before.processes}
    offsets = {}
    for process in now.processes:
        old, new = earlier.get(process.key), process.progress
        if old and new:
            advance = max((new.step or 0) - (old.step or 0), 0)
            offsets[process.key] = old.steps_seen + advance - new.steps_seen
    return offsets


def _counting_on(process: Process, offset: int) -> Process:
    progress = process.progress
    if progress is None:
        return process
    return replace(process, progress=replace(progress, steps_seen=progress.steps_seen + offset))
