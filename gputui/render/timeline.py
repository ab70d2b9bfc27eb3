"""What happened when: findings that began and ended, and processes that came and went."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import listed, shorten
from gputui.history.host import ProcessEvent
from gputui.model.finding import Finding
from gputui.render.findings import headline
from gputui.render.frame import Frame
from gputui.render.line import DIM, PLAIN, WORK, Line, line_width


class _TimedLine(NamedTuple):
    time: float
    line: Line


def timeline(frame: Frame, findings: Iterable[Finding], width: int) -> list[Line]:
    """Newest first."""
    history = frame.graphs.history
    if not history.hosts:
        return []
    entries = [_TimedLine(history.start, [("   first sample", DIM)])]
    for finding in findings:
        if _is_shown(frame, finding):
            entries += _of_finding(finding, frame.several_hosts, width)
    entries += _of_processes(frame)
    entries.sort(key=attrgetter("time"))
    lines = []
    for entry in reversed(entries):
        lines.append([(f" {units.time_of_day(entry.time, frame.now)}", DIM), *entry.line])
    return lines


def _is_shown(frame: Frame, finding: Finding) -> bool:
    query = frame.query
    for place in finding.places:
        host = frame.graphs.history.hosts.get(place.host)
        if host is None or not query.admits_host(place.host):
            continue
        if not query.gpus:
            return True
        for gpu in host.snapshot.gpus:
            if gpu.index in place.gpus and query.admits_gpu(gpu):
                return True
    return False


def _of_finding(finding: Finding, with_host: bool, width: int) -> Iterator[_TimedLine]:
    lead = headline(finding, with_host)
    message = shorten(finding.message, width - line_width(lead) - 11)
    yield _TimedLine(finding.since, [*lead, (f" {message}", PLAIN)])
    if finding.until:
        lasted = f" after {units.duration(finding.until - finding.since)}"
        if finding.gpus:
            lasted = f" on GPU {listed(finding.gpus)},{lasted}"
        line = [(f"   {finding.kind} ended", WORK), *lead[1:], (lasted, PLAIN)]
        yield _TimedLine(finding.until, line)


def _is_admitted(frame: Frame, event: ProcessEvent) -> bool:
    query = frame.query
    alone = replace(frame.graphs.history.hosts[event.host].snapshot, processes=(event.process,))
    return query.admits_host(event.host) and bool(query.narrow(alone).processes)


def _of_processes(frame: Frame) -> Iterator[_TimedLine]:
    """Ranks that start or end together share a line."""
    events = [event for event in frame.graphs.history.events if _is_admitted(frame, event)]
    for _, group in groupby(events, attrgetter("time", "host", "started", "process.program")):
        together = list(group)
        first = together[0]
        pids = listed(dict.fromkeys(event.process.pid for event in together), 3)
        text = f"PID {pids} ({first.process.user or 'unknown'})"
        if frame.several_hosts:
            text += f" on {first.host}"
        verb = "started" if first.started else "ended"
        line = [(f"   {verb:<8}", DIM), (f"{text}: {first.process.program}", PLAIN)]
        yield _TimedLine(first.time, line)
