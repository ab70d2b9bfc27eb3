"""Finds the files of a recording, and says which jobs they hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gputui.base import units
from gputui.base.errors import Failure
from gputui.model import codec
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.recording.format import SUMMARY_SUFFIX, summary_path
from gputui.recording.reader import Reader
from gputui.recording.summary import Entry, Summary

Warn = Callable[[str], None]
Progress = Callable[[float], None]
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".gz")


class Part(NamedTuple):
    path: Path
    size: int
    start: float
    summary: Summary | None  # None if only its start was read
    closed: bool = False


class Selection(Struct, frozen=True):
    query: Query = Query()
    since: float = 0
    until: float = math.inf

    def no_match(self, path: Path) -> Failure:
        """Says how the times were understood, since a bare one may have meant another day."""
        since = f"since {units.date_and_time(self.since)}" if self.since else ""
        until = f"until {units.date_and_time(self.until)}" if self.until < math.inf else ""
        asked = " ".join(filter(None, [self.query.describe(), since, until]))
        return Failure(
            f"nothing recorded in {path} used a GPU{asked and ' for ' + asked}. `gputui report` lists it all."
        )

    def admits(self, entry: Entry) -> bool:
        return entry.start <= self.until and entry.end >= self.since and entry.matches(self.query)

    def admits_part(self, part: Part) -> bool:
        return part.start <= self.until and (not part.summary or any(map(self.admits, part.summary.entries.values())))

    def scope(self, snapshot: Snapshot, run_id: str | None) -> Snapshot:
        """A run and a node are taken whole; a job is cut out of its node's samples."""
        query = self.query
        if query.jobs and (run_id in query.jobs or f"node:{snapshot.host}" in query.jobs):
            query = Query(query.users, query.pids, (), query.gpus)
        return query.scope(snapshot)


def files_in(path: Path) -> list[Path]:
    try:
        if path.is_file():
            return [path]
        names = (file for file in path.iterdir() if file.name.endswith(_SUFFIXES))
        return sorted(file for file in names if not file.name.endswith(SUMMARY_SUFFIX) and file.is_file())
    except NotADirectoryError:
        raise Failure(f"{path} is neither a file nor a folder. Save a stream to a file first.") from None
    except OSError as error:
        raise Failure(f"no recording at {path}: {error.strerror}. `gputui run -- COMMAND` makes one.") from None


def _stored_summary(path: Path, size: int) -> Summary | None:
    with suppress(OSError, codec.Unreadable), summary_path(path).open("rb") as file:
        summary = codec.decode_versioned(file.read(codec.MAX_LINE_BYTES), Summary)
        if summary.file_bytes == size and summary.entries:
            return summary
    return None


def open_part(path: Path, warn: Warn, summarize: bool, progress: Progress = lambda _: None) -> Part | None:
    try:
        size = path.stat().st_size
    except OSError:
        return None  # expired since the folder was listed
    summary = stored = _stored_summary(path, size)
    if summary is None:
        reader, summary = Reader(path, warn), Summary()
        for snapshot in reader.read():
            if not summarize:
                return Part(path, size, snapshot.time, None)
            summary.header = reader.header
            summary.add(snapshot)
            progress(reader.position / max(size, 1))
    starts = [entry.start for entry in summary.entries.values()]
    return Part(path, size, min(starts), summary, closed=stored is not None) if starts else None


def open_parts(path: Path, warn: Warn, summarize: bool = True, progress: Progress = lambda _: None) -> list[Part]:
    """In order of their start. One bad file in a folder is a warning; nothing but bad files is a failure."""
    files, parts, refusals = files_in(path), [], []
    for done, file in enumerate(files):
        try:
            part = open_part(file, warn, summarize, lambda share, done=done: progress((done + share) / len(files)))  # type: ignore[misc]
        except Failure as refusal:
            refusals.append(refusal)
        else:
            parts += [part] if part else []
    for refused in refusals if parts else refusals[1:]:
        warn(str(refused))
    if not parts:
        raise refusals[0] if refusals else Failure(f"no samples in {path}. `gputui run -- COMMAND` records some.")
    return sorted(parts, key=lambda part: part.start)


def entries(parts: Iterable[Part], selection: Selection) -> list[Entry]:
    """Newest first. A node is listed only for what its jobs do not cover."""
    merged: dict[str, Entry] = {}
    for part in parts:
        for entry in filter(selection.admits, part.summary.entries.values() if part.summary else ()):
            if entry.id in merged:
                merged[entry.id].absorb(entry)
            else:
                merged[entry.id] = deepcopy(entry)
    hosts_with_jobs = {host for entry in merged.values() if not entry.is_node for host in entry.hosts}
    shown = (entry for entry in merged.values() if not entry.is_node or entry.command or entry.hosts - hosts_with_jobs)
    return sorted(shown, key=lambda entry: (entry.end, not entry.is_node, entry.start), reverse=True)
