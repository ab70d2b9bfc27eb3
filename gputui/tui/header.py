"""What surrounds every screen: the header, and the time bar."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.render.findings import MARKS
from gputui.render.frame import Frame
from gputui.render.graph import bar
from gputui.render.hosts import host_facts, versions
from gputui.render.limits import job_limits
from gputui.render.line import (
    ACCENT,
    BOLD,
    DIM,
    PLAIN,
    REVERSE,
    SPACE,
    WARNING,
    Line,
    line_width,
    spread,
)
from gputui.tui.state import ViewState

_LEAST_WIDTH_FOR_A_DATE = 60


def header(state: ViewState, width: int) -> Line:
    left = _subject(state)
    right = _badges(state, width)
    now = state.frame.now
    if now and line_width(left + right) + 10 <= width:
        right.append((f"{units.time_of_day(now)} ", PLAIN))
    room = width - line_width(left + right) - 2
    for fact in _facts(state):
        cells = line_width(fact)
        if cells <= room:
            left += fact
            room -= cells
    return spread(left, right, width)


def _shows_one_host(state: ViewState) -> bool:
    return len(state.frame.whole) == 1 and bool(state.query.host or len(state.source.hosts) < 2)


def _subject(state: ViewState) -> Line:
    source = state.source
    line: Line = []
    if source.label:
        line.append((f" {source.label} ", REVERSE))
    names = [source.title]
    if _shows_one_host(state):
        names.append(state.frame.whole[0].host)
    return [*line, (" " + "  ".join(filter(None, names)), BOLD)]


def _facts(state: ViewState) -> list[Line]:
    """The most useful first."""
    frame = state.frame
    limits = []
    if len(state.query.jobs) == 1:
        limits = job_limits(frame.narrowed, with_time=not state.source.title)
    if _shows_one_host(state):
        snapshot = frame.whole[0]
        if snapshot.error:
            return []
        if limits:
            return [*limits, *_models(frame)]
        return [*_models(frame), *host_facts(snapshot), *versions(snapshot)]
    facts: list[Line] = []
    if connecting := len(set(state.source.hosts) - state.history.hosts.keys()):
        facts.append([(f"  {connecting} connecting", DIM)])
    if failing := sum(bool(snapshot.error) for snapshot in frame.whole):
        facts.append([(f"  {failing} failing", WARNING)])
    facts += limits
    if frame.whole:
        facts.append([(f"  {counted(len(frame.whole), 'host')}", PLAIN)])
        facts += _models(frame) or [[(f"  {counted(len(frame.gpus), 'GPU')}", PLAIN)]]
    return facts


def _models(frame: Frame) -> list[Line]:
    if not frame.common_model:
        return []
    count = f"{len(frame.gpus)} × " if len(frame.gpus) > 1 or frame.several_hosts else ""
    return [[(f"  {count}{frame.common_model}", PLAIN)]]


def _badges(state: ViewState, width: int) -> Line:
    source = state.source
    filtered = state.query.describe(with_jobs=not source.title)
    if state.opened_group:
        filtered = f"{state.opened_group.name} {filtered}".strip()
    line: Line = []
    if filtered:
        line += [(f" filter: {shorten(filtered, max(width // 3, 8))} ", REVERSE), SPACE]
    if state.playhead.is_still and not source.recorded and not source.final_time:
        line += [(" PAUSED ", REVERSE), SPACE]
    return line


def time_bar(state: ViewState, width: int) -> Line:
    """Where the moment on show lies in all that has been seen, and where findings began."""
    history = state.history
    moment = state.playhead.moment or history.now
    length = max(history.now - history.start, 1e-3)
    left: Line = [SPACE, (f"{_playing_state(state):<13} ", ACCENT)]
    if width > _LEAST_WIDTH_FOR_A_DATE:
        left.insert(0, (f" {units.date_and_time(moment)}", PLAIN))
    end = f"of {units.duration(length)}"
    if state.source.progress is not None:
        end = f"reading {state.source.progress:.0%}"
    right: Line = [(f" {end} ", DIM)]
    cells = max(width - line_width(left + right), 1)
    done, rest = bar((moment - history.start) / length, cells)
    track: Line = [(cell, ACCENT) for cell in done] + [(cell, DIM) for cell in rest]
    findings = [each.finding for each in state.every_finding()]
    for finding in sorted(findings, key=lambda finding: finding.rank):
        place = int((finding.since - history.start) / length * cells)
        track[min(max(place, 0), cells - 1)] = MARKS[finding.severity]
    return [*left, *track, *right]


def _playing_state(state: ViewState) -> str:
    playhead = state.playhead
    if not state.source.recorded:
        now = state.history.now
        return f"{units.duration(now - (playhead.moment or now))} ago"
    if playhead.playing:
        return f"playing {playhead.speed}x"
    if playhead.moment:
        return f"paused {playhead.speed}x"
    return "at the end"
