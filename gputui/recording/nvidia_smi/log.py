"""Reads a log of nvidia-smi as the snapshots of each of its hosts.

Lines are parted by their label, and rows by their host. Each host's rounds are then sorted by time,
since a file may have been joined in any order.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from gputui.base.errors import Failure
from gputui.model.snapshot import Snapshot
from gputui.recording.extent import Extent
from gputui.recording.nvidia_smi import mixing, tables, timing
from gputui.recording.nvidia_smi.recognition import (
    LABEL,
    LineKind,
    LogForm,
    LogHints,
    kind_of,
    text_lines,
)
from gputui.recording.nvidia_smi.rounds import GpuNumbers, rounds_of
from gputui.recording.nvidia_smi.rows import LogRow, RowParser
from gputui.recording.nvidia_smi.sample import MOST_HOSTS, Doubts, NumberedLine, Round, UnusableLog
from gputui.recording.spool import Spool, grouped

_TOO_MANY_HOSTS = f"has more than the limit of {MOST_HOSTS:,} hosts or labels."
_SHARED_LINES = 8  # how far before a labelled line its script's date or header may stand


class LogReader:
    def __init__(self, form: LogForm, hints: LogHints, stand_in: str, scratch: IO[bytes]) -> None:
        """`stand_in` is the name for a host that the log does not name."""
        self._form = form
        self._hints = hints
        self._stand_in = stand_in
        self._scratch = scratch
        self._doubts = Doubts()
        self._hosts_by_uuid: dict[str, str] = {}
        self._hosts: dict[str, timing.HostRounds] = {}
        self._gpu_numbers: dict[str, GpuNumbers] = defaultdict(GpuNumbers)

    def read(
        self, extent: Extent, warn: Callable[[str], None], progress: Callable[[int], None]
    ) -> list[Spool[Snapshot]]:
        def say(message: str) -> None:
            warn(f"{extent.name} {message}")

        lines = text_lines(extent.open(), say, progress)
        try:
            for label, own_lines in grouped(_by_label(lines), self._scratch):
                self._add_lines(own_lines, self._host_of(label))
            written_at = extent.path.stat().st_mtime
            hosts = [self._snapshots(host, written_at) for host in self._hosts]
        except UnusableLog as problem:
            raise Failure(f"{extent.name} {problem}") from None
        if not any(host.count for host in hosts):
            reason = self._doubts.first_reason or "it ends after its header"
            raise Failure(f"{extent.name} has no readings that can be used: {reason}.")
        for warning in self._doubts.warnings():
            say(warning)
        return [host for host in hosts if host.count]

    def _host_of(self, label: str) -> str:
        if label.isdecimal():  # srun gives the task's number, and pdsh the host's name
            return f"{self._stand_in}-task{int(label)}"
        return label or self._stand_in

    def _add_lines(self, lines: Iterator[NumberedLine], default_host: str) -> None:
        if self._form is LogForm.TABLES:
            self._add_rounds(tables.tables_in(lines, self._doubts), default_host)
            return
        rows = RowParser(self._hints.fields, self._doubts).read(lines)
        for host, own_rows in grouped(self._by_host(rows, default_host), self._scratch):
            self._add_rounds(rounds_of(own_rows, self._gpu_numbers[host], self._doubts), host)

    def _by_host(self, rows: Iterable[LogRow], default_host: str) -> Iterator[tuple[str, LogRow]]:
        seen = set()
        for row in rows:
            host = row.host or default_host
            if not row.host and (uuid := row.figures.get("uuid")):
                # Several tasks on one node each log its GPUs.
                host = self._hosts_by_uuid.setdefault(uuid, host)
            seen.add(host)
            if len(seen) > MOST_HOSTS:
                raise UnusableLog(_TOO_MANY_HOSTS)
            yield host, row

    def _add_rounds(self, rounds: Iterator[Round], host: str) -> None:
        if host not in self._hosts:
            self._hosts[host] = timing.HostRounds(self._scratch, self._hints.interval, self._doubts)
        self._hosts[host].add(rounds)

    def _snapshots(self, host: str, written_at: float) -> Spool[Snapshot]:
        snapshots: Spool[Snapshot] = Spool(self._scratch)
        rounds = mixing.of_one_machine(self._hosts[host].in_order(written_at), self._doubts)
        for snapshot in timing.snapshots_of(rounds, host):
            snapshots.append(snapshot)
        snapshots.flush()
        return snapshots


def _by_label(lines: Iterable[str]) -> Iterator[tuple[str, NumberedLine]]:
    """A job's own `loss: 0.25` looks labelled too, so a label counts from its first line of a log."""
    latest_numbers: dict[str, int] = {}  # by label
    unlabelled: deque[NumberedLine] = deque(maxlen=_SHARED_LINES)
    for number, line in enumerate(lines, 1):
        found = LABEL.fullmatch(line)
        if not found or not (found[1] in latest_numbers or _starts_a_log(found[2])):
            unlabelled.append((number, line))
            yield "", (number, line)
            continue
        label, rest = found.groups()
        for shared_number, shared in unlabelled:
            is_new = shared_number > latest_numbers.get(label, 0)
            if is_new and kind_of(shared) in (LineKind.DATE, LineKind.HEADER):
                yield label, (shared_number, shared)
        latest_numbers[label] = number
        if len(latest_numbers) > MOST_HOSTS:
            raise UnusableLog(_TOO_MANY_HOSTS)
        yield label, (number, rest)


def _starts_a_log(line: str) -> bool:
    kind = kind_of(line)
    if kind is LineKind.ROW:
        return "," in line
    return kind in (LineKind.DATE, LineKind.HEADER, LineKind.TABLE)
