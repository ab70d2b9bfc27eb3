"""Opens the recordings and logs that a user names, and says which jobs they hold."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from gputui.base.errors import Failure
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.model.thresholds import PATIENCE_SECONDS
from gputui.recording import joined
from gputui.recording.endings import Endings
from gputui.recording.extent import Extent
from gputui.recording.format import FileName, Header, summary_path
from gputui.recording.inputs import Inputs, NothingRecorded
from gputui.recording.nvidia_smi.log import LogReader
from gputui.recording.nvidia_smi.recognition import form_of_log, is_recording
from gputui.recording.reader import Reader, SpoolReader
from gputui.recording.selection import Selection
from gputui.recording.spool import Spool
from gputui.recording.summary import Entry, Summary

Warn = Callable[[str], None]
ShowProgress = Callable[[float], None]


def ignore(warning: str) -> None:
    """For those who read recordings unasked."""


class Part(NamedTuple):
    """What one writer put into one file, or what a log holds of one host."""

    extent: Extent
    size: int
    start: float = 0
    summary: Summary | None = None  # None if only its start was read
    closed: bool = False  # it will not grow, or is not followed
    spooled: Spool[Snapshot] | None = None  # its samples, if they need not be read again
    header: Header | None = None

    def reader(self, warn: Warn) -> Reader | SpoolReader:
        if self.spooled:
            ending = self.summary.ending if self.summary else None
            return SpoolReader(self.spooled, self.size, self.header, ending)
        return Reader(self.extent, warn)

    def may_hold(self, selection: Selection) -> bool:
        if self.start > selection.until:
            return False
        if self.summary is None or any(map(selection.admits, self.summary.entries.values())):
            return True
        unlisted = [] if self.summary.has_people else _outside_jobs(self)
        return any(entry.people.intersection(selection.query.jobs) for entry in unlisted)


def recorded_patience(parts: Iterable[Part], selection: Selection) -> float:
    """That of the chosen runs, so that their report has the findings that their summary had."""
    headers = [part.header for part in parts if part.may_hold(selection)]
    patiences = [header.patience_seconds for header in headers if header]
    return max(filter(None, patiences), default=PATIENCE_SECONDS)


class Catalog:
    def __init__(self, inputs: Inputs, warn: Warn) -> None:
        self.inputs = inputs
        self._warn = warn
        self._log_hosts: dict[str, Path] = {}

    def parts(self, summarize: bool = True, progress: ShowProgress = lambda _: None) -> list[Part]:
        """In order of their start.

        One bad file in a folder is a warning; nothing but bad files is a failure.
        """
        files = self.inputs.files()
        refusals: list[Failure] = []
        parts = []
        done = 0

        def advance(share_of_file: float) -> None:
            progress((done + share_of_file) / len(files))

        for file in files:
            unread = []
            try:
                unread = self.parts_of(file, advance)
            except Failure as refusal:
                refusals.append(refusal)
            if len(files) == len(unread) == 1 and unread[0].spooled:
                summarize = False  # there is nothing to choose from
            for part in unread:
                try:
                    parts += self.looked_into(part, summarize, advance)
                except Failure as refusal:
                    refusals.append(refusal)
            done += 1
        self._complain(refusals, fatal=not parts)
        if summarize:
            parts = self._with_people(parts, progress)
        return sorted(parts, key=lambda part: part.start)

    def _with_people(self, parts: list[Part], progress: ShowProgress) -> list[Part]:
        """Older summaries are made anew, but only where they would mix two people's work."""
        shared = _shared_hosts(each for part in parts for each in _outside_jobs(part))
        renewed = []
        for done, part in enumerate(parts):
            is_old = part.summary and not part.summary.has_people
            if is_old and any(entry.hosts & shared for entry in _outside_jobs(part)):
                progress(done / len(parts))
                renewed += self.looked_into(part._replace(summary=None), summarize=True)
            else:
                renewed.append(part)
        return renewed

    def _complain(self, refusals: list[Failure], fatal: bool) -> None:
        if fatal and not refusals:
            advice = "`gputui run -- COMMAND` records some."
            raise NothingRecorded(f"no samples in {self.inputs}. {advice}")
        for refusal in refusals[int(fatal) :]:
            self._warn(str(refusal))
        if fatal:
            raise refusals[0]

    def parts_of(self, file: Extent, progress: ShowProgress = lambda _: None) -> list[Part]:
        """Those without a stored summary have no start until they are `looked_into`."""
        try:
            size = file.size()
            if summary := _stored_summary(file.path, size):
                part = Part(file, size, summary.start, summary, closed=True, header=summary.header)
                return [part]
            if not is_recording(file):
                if hosts := self._read_log(
                    file, lambda position: progress(position / max(size, 1))
                ):
                    return [Part(file, size, closed=True, spooled=host) for host in hosts]
                if self.inputs.found_in_a_folder(file) and not FileName.parse(file.path.name):
                    return []  # a job's folder holds many other things
            if joined.needs_unpacking(file):
                file = self.inputs.unpacked(file)
            return list(map(_unread_part, joined.split(file)))
        except FileNotFoundError:
            return []  # expired since the folder was listed
        except OSError as error:
            raise Failure(f"cannot read {file.name}: {error.strerror}") from None

    def looked_into(
        self, part: Part, summarize: bool, progress: ShowProgress = lambda _: None
    ) -> list[Part]:
        """The part with its start, or nothing if it has no samples."""
        if part.summary:
            return [part]
        reader, summary = part.reader(self._warn), Summary()
        for snapshot in reader.read():
            if not summarize:
                return [part._replace(start=snapshot.time, header=reader.header)]
            summary.header = reader.header
            summary.add(snapshot)
            progress(reader.position / max(part.size, 1))
        if not summary.entries:
            return []
        summary.ending = reader.ending
        return [part._replace(start=summary.start, summary=summary, header=reader.header)]

    def _read_log(self, file: Extent, progress: Callable[[int], None]) -> list[Spool[Snapshot]]:
        """The snapshots of each host, or nothing if it is no log."""
        form = form_of_log(file, self.inputs.hints)
        if form is None:
            return []
        reader = LogReader(form, self.inputs.hints, self._host_of_log(file), self.inputs.scratch)
        return reader.read(file, self._warn, progress)

    def _host_of_log(self, file: Extent) -> str:
        """Most logs do not name their host, so the file's name stands in, in a form that --job takes."""
        host = name = re.sub(r"[^\w.+@-]", "-", Path(file.name).name)
        number = 1
        while self._log_hosts.setdefault(host, file.path) != file.path:
            number += 1
            host = f"{name}-{number}"
        return host


def _unread_part(extent: Extent) -> Part:
    is_followed_by_another = extent.end is not None
    return Part(extent, extent.size(), closed=is_followed_by_another)


def _stored_summary(path: Path, size: int) -> Summary | None:
    with suppress(OSError, codec.Unreadable), summary_path(path).open("rb") as file:
        summary = codec.decode_versioned(file.read(codec.MAX_LINE_BYTES), Summary)
        if summary.file_bytes == size and summary.entries:
            return summary
    return None


def _outside_jobs(part: Part) -> list[Entry]:
    """Each person's entry, or in an older summary that of the whole node."""
    if part.summary is None:
        return []
    nodes = [entry for entry in part.summary.entries.values() if entry.is_node and entry.users]
    return [entry for entry in nodes if entry.is_person or not part.summary.has_people]


def _shared_hosts(outside_jobs: Iterable[Entry]) -> set[str]:
    users: dict[str, set[str]] = defaultdict(set)
    for entry in outside_jobs:
        for host in entry.hosts:
            users[host].update(entry.users)
    return {host for host, names in users.items() if len(names) > 1}


def _merged_entries(parts: Iterable[Part], selection: Selection) -> dict[str, Entry]:
    merged: dict[str, Entry] = {}
    endings: dict[str, Endings] = defaultdict(Endings)
    for part in parts:
        if not part.summary:
            continue
        for entry in filter(selection.admits, part.summary.entries.values()):
            if entry.id in merged:
                merged[entry.id].absorb(entry)
            else:
                merged[entry.id] = deepcopy(entry)
            if part.header and part.header.run_id:
                writer, ending = part.header.writer, part.summary.ending
                endings[entry.id].add_file(writer, entry.start, entry.end, ending)
    for job, ended in endings.items():
        merged[job].ending = ended.of_job()
    return merged


def entries(parts: Sequence[Part], selection: Selection) -> list[Entry]:
    """Newest first. A node is listed only for what its jobs do not cover, and by person if shared."""
    merged = _merged_entries(parts, selection)
    shared = _shared_hosts(each for part in parts for each in _outside_jobs(part) if each.is_person)
    split = {host for entry in merged.values() if entry.is_person for host in entry.hosts & shared}
    hosts_with_jobs: set[str] = set()
    for entry in merged.values():
        if not entry.is_node:
            hosts_with_jobs |= entry.hosts
    shown = []
    for entry in merged.values():
        covered = entry.is_node and not entry.command and entry.hosts <= hosts_with_jobs
        is_replaced = entry.is_node and entry.is_person != (entry.hosts <= split)
        if entry.id in selection.query.jobs or not (covered or is_replaced):
            shown.append(entry)
    shown.sort(key=lambda entry: (entry.end, not entry.is_node, entry.start), reverse=True)
    return shown
