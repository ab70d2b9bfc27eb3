"""The last hour of a host or job from the user's recordings, for the live view to put before its own samples."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.base.text import without_domain
from gputui.base.units import MIB
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.recording.catalog import Catalog, ignore
from gputui.recording.format import FILE_SECONDS, FileName, default_folder, safe_name
from gputui.recording.inputs import Inputs
from gputui.recording.merge import Merger
from gputui.recording.selection import Selection
from gputui.recording.writer import BATCH_SECONDS

RECENT_SECONDS = 3600
_MOST_NAMES = 500_000
_MOST_FILES = 256
_MOST_BYTES = 16 * MIB
_LONGEST_SECONDS = 20


def recent_snapshots(first_live: Sequence[Snapshot], job: str | None = None) -> Iterator[Snapshot]:
    """Oldest first, for the hosts of `first_live`, and with their GPU indices. Trouble only ends it early.

    Where a recorder is still at work, the host's live snapshot comes last, with its interval stretched
    over the samples that the recorder has not written yet. A stall that began earlier then keeps its start.
    """
    live = {_short(snapshot.host): snapshot for snapshot in first_live if snapshot.gpus}
    latest: dict[str, Snapshot] = {}
    deadline = time.monotonic() + _LONGEST_SECONDS
    with suppress(Failure, OSError):
        for recorded in _recorded(live, job):
            host = _short(recorded.host)
            if host in live and (snapshot := _as_seen_by(live[host], recorded)):
                latest[host] = snapshot
                yield snapshot
            if time.monotonic() > deadline:
                break
    for host in sorted(latest, key=lambda host: live[host].time):
        unwritten = live[host].time - latest[host].time
        if unwritten <= BATCH_SECONDS + latest[host].gap_seconds:
            yield replace(live[host], interval_seconds=unwritten)


def _short(host: str) -> str:
    return without_domain(safe_name(host))


def _recorded(live: dict[str, Snapshot], job: str | None) -> Iterator[Snapshot]:
    if not live:
        return
    now = max(snapshot.time for snapshot in live.values())
    selection = Selection(since=now - RECENT_SECONDS, until=now)
    if job:
        selection = replace(selection, query=Query(jobs=(job,)))
    with Inputs(_newest_files(live, selection)) as inputs:
        parts = Catalog(inputs, ignore).parts(summarize=False)
        yield from Merger(selection, ignore).read(parts)


def _newest_files(live: dict[str, Snapshot], selection: Selection) -> list[Path]:
    """Chosen by their names, so that a large folder costs one listing."""
    starts: dict[Path, float] = {}
    with os.scandir(default_folder()) as entries:
        for entry in islice(entries, _MOST_NAMES):
            name = FileName.parse(entry.name)
            if not name or _short(name.host) not in live:
                continue
            if selection.since - FILE_SECONDS <= name.start <= selection.until and entry.is_file():
                starts[Path(entry.path)] = name.start
    chosen, room = [], _MOST_BYTES
    for path in sorted(starts, key=starts.__getitem__, reverse=True)[:_MOST_FILES]:
        size = path.stat().st_size
        if size <= room:
            chosen.append(path)
            room -= size
    return chosen


def _as_seen_by(live: Snapshot, recorded: Snapshot) -> Snapshot | None:
    """A job's cgroup hides GPUs and numbers the rest from 0, so only the UUID says which is which."""
    live_indices = {gpu.uuid: gpu.index for gpu in live.gpus if gpu.uuid}
    indices, gpus = {}, []
    for gpu in recorded.gpus:
        if gpu.uuid in live_indices:
            indices[gpu.index] = live_indices[gpu.uuid]
            gpus.append(replace(gpu, index=indices[gpu.index]))
    if not gpus or recorded.time >= live.time:
        return None
    processes = []
    for process in recorded.processes:
        if process.gpu in indices:
            processes.append(replace(process, gpu=indices[process.gpu]))
    gpus.sort(key=lambda gpu: gpu.index)
    narrowed = replace(recorded, gpus=tuple(gpus), processes=tuple(processes))
    return replace(narrowed, host=live.host, uid=live.uid)
