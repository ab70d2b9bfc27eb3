"""What the list takes from the recordings of `gputui run`. All of it blocks."""

from __future__ import annotations

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.base.text import without_domain
from gputui.model.snapshot import Snapshot
from gputui.recording import catalog
from gputui.recording.format import FILE_SECONDS, FileName, default_folder, summary_path
from gputui.recording.inputs import Inputs
from gputui.recording.reader import Reader
from gputui.recording.selection import Selection
from gputui.recording.summary import Entry
from gputui.recording.writer import BATCH_SECONDS
from gputui.sources.remote.link import usable_gpu_count

OUTSIDE_JOBS = "run"  # in a file's name, in place of a job's number
RECENT_SECONDS = 900  # as much as the graph and the rules look at
_GROWING_SECONDS = 3 * BATCH_SECONDS

Files = dict[Path, FileName]


def recordings_since(since: float) -> dict[str, Files]:
    """By job number, the files that may reach past that time. It costs one listing."""
    found: dict[str, Files] = defaultdict(dict)
    with suppress(OSError, Failure), os.scandir(default_folder()) as entries:
        for entry in entries:
            name = FileName.parse(entry.name)
            if name and name.start >= since - FILE_SECONDS:
                found[name.subject][Path(entry.path)] = name
    return found


def closed_runs(paths: Iterable[Path]) -> list[Entry]:
    """Only a file that was closed can hold an ending, and its summary then tells it."""
    closed = [path for path in paths if summary_path(path).exists()]
    with suppress(Failure), Inputs(closed) as inputs:
        return catalog.entries(catalog.Catalog(inputs, catalog.ignore).parts(), Selection())
    return []


class GrowingRecording:
    """Of one job. It is of use only while it has all the job's GPUs on all its nodes."""

    def __init__(self, gpu_counts: dict[str, int]) -> None:
        """By node."""
        self._gpu_counts = gpu_counts
        self._nodes = {without_domain(node): node for node in gpu_counts}
        self._readers: dict[Path, Reader] = {}
        self._sizes: dict[Path, int] = {}
        self._written_at = dict.fromkeys(gpu_counts, -math.inf)

    @property
    def is_of_use(self) -> bool:
        return time.time() - min(self._written_at.values()) < _GROWING_SECONDS

    def read(self, files: Files, since: float) -> list[Snapshot]:
        """What is new, oldest first, under Slurm's names for the nodes."""
        since = min(since, time.time() - _GROWING_SECONDS)
        snapshots = []
        for path, name in files.items():
            if node := self._nodes.get(without_domain(name.host)):
                with suppress(OSError, Failure):
                    snapshots += self._news_in(path, node, since)
        return sorted(snapshots, key=attrgetter("time"))

    def _news_in(self, path: Path, node: str, since: float) -> list[Snapshot]:
        status = path.stat()
        if status.st_mtime < since or status.st_size == self._sizes.get(path):
            return []
        self._sizes[path] = status.st_size
        news = []
        for snapshot in self._readers.setdefault(path, Reader(path, catalog.ignore)).read(since):
            if usable_gpu_count(snapshot) >= self._gpu_counts[node]:
                news.append(replace(snapshot, host=node, uid=os.getuid()))
        if news:
            self._written_at[node] = max(self._written_at[node], news[-1].time)
        return news
