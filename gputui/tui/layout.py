"""How the screens share the terminal's lines.

Nothing here needs Textual, so the first frame can be painted before that is loaded.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from gputui.base import units
from gputui.model.query import Query
from gputui.render.findings import in_brief
from gputui.render.frame import Frame
from gputui.render.gpu_layout import GpuLayouts, Item
from gputui.render.line import DIM, WARNING, Line, Span, paragraph
from gputui.render.listing import Listing
from gputui.render.table import Table
from gputui.tui.header import header, time_bar
from gputui.tui.state import ViewState

# What a small terminal gives up, by its height in lines.
_LEAST_FOR_HEADER = 3
_LEAST_FOR_FOOTER = 5
_LEAST_FOR_TIME_BAR = 8
_MOST_MESSAGE_LINES = 3

_USUAL_PROCESS_LINES = 10
_LEAST_BODY_LINES = 5  # before a notice takes any
_MOST_FINDING_LINES = 3
_WIDTH_FOR_ONE_LINE_FINDINGS = 180
_LEAST_HEIGHT_FOR_KEPT_LINES = 16


class PageLayout(NamedTuple):
    """What every full screen has around its body."""

    header: list[Line]
    time_bar: list[Line]
    message: list[Line]  # in place of the footer
    has_footer: bool
    body_height: int


def page_layout(
    state: ViewState, width: int, height: int, message: Span | None = None
) -> PageLayout:
    top, bar, message_lines = [], [], []
    if height >= _LEAST_FOR_HEADER:
        top = [header(state, width)]
    if state.history.hosts and state.is_in_the_past and height >= _LEAST_FOR_TIME_BAR:
        bar = [time_bar(state, width)]
    if message:
        text, style = message
        most = max(min(height - 2, _MOST_MESSAGE_LINES), 1)
        message_lines = paragraph(text, width, style=style)[:most]
    has_footer = height >= _LEAST_FOR_FOOTER and not message
    body_height = max(height - len(top + bar + message_lines) - has_footer, 0)
    return PageLayout(top, bar, message_lines, has_footer, body_height)


class OverviewLayout:
    """The body of the first screen: GPUs, then notices, then processes."""

    def __init__(
        self, state: ViewState, width: int, height: int, selected: Item | None = None
    ) -> None:
        frame = state.frame
        self.notices = _notices(state, width, height)
        room = _room_for_gpus(frame, width, height, len(self.notices))
        self.gpus = GpuLayouts(frame, width, room, selected).best()
        self.listing = Listing(frame, state.table_settings, state.opened_group)
        self.table = Table(self.listing, state.table_settings, width, len(frame.whole) > 1)
        left = height - len(self.gpus.lines) - len(self.notices)
        self._has_titles = left > 1 and bool(state.history.hosts)
        self.table_height = max(left - self._has_titles, 1)

    def titles(self, cursor: int) -> list[Line]:
        if not self._has_titles:
            return []
        return [self.table.titles_over(self.table_height, cursor)]


def first_frame(state: ViewState, width: int, height: int) -> list[Line]:
    """The overview, without the cursor and the footer. Those come with the keys."""
    with state.feed.lock:
        page = page_layout(state, width, height)
        body = OverviewLayout(state, width, page.body_height)
        in_view = range(min(len(body.listing.rows), body.table_height))
        rows = list(map(body.table.line, in_view)) or [why_empty(state)]
        lines = [*page.header, *body.gpus.lines, *body.notices, *body.titles(0), *rows]
    return lines[:height]


def unfiltered(state: ViewState) -> Query:
    """A job that is watched from afar is the subject, not a filter that Esc clears."""
    if state.source.title:
        return Query(jobs=state.query.jobs)
    return Query()


def why_empty(state: ViewState) -> Line:
    """In place of the processes, if there are none."""
    if not state.history.hosts:
        waited = units.duration(time.monotonic() - state.opened_at)
        reason = f"Waiting for {state.source.waiting_for}, for {waited} so far."
    elif not state.frame.whole and not state.query.describe():
        reason = "Nothing was recorded at this time."
    elif state.query != unfiltered(state) or state.opened_group:
        reason = "No process matches. Esc clears the filter."
    else:
        reason = "No GPU process is visible."
    return [(f"  {reason}", DIM)]


def _notices(state: ViewState, width: int, height: int) -> list[Line]:
    """The most serious finding, and whatever limits the data."""
    frame = state.frame
    lines: list[Line] = []
    if frame.findings:
        most = min(max(height // 7, 1), _MOST_FINDING_LINES)
        lines += in_brief(frame.findings, frame.now, width, most, frame.several_hosts)
    if notice := state.source.notice or _unlisted_processes(frame):
        lines += paragraph(notice, width, style=WARNING)[:2]
    return lines[: max(height - _LEAST_BODY_LINES, 0)]


def _unlisted_processes(frame: Frame) -> str:
    for shown in frame.gpus:
        if shown.gpu.processes_error:
            return f"GPU {shown.gpu.index}: {shown.gpu.processes_error}"
    return ""


def _room_for_gpus(frame: Frame, width: int, height: int, notice_lines: int) -> int:
    # Lines are kept for a finding, so that the GPUs do not change their layout when one comes.
    kept = 1 if width >= _WIDTH_FOR_ONE_LINE_FINDINGS else 2
    kept = min(kept, max(height - _LEAST_HEIGHT_FOR_KEPT_LINES, 0))
    titles = 1
    return height - max(notice_lines, kept) - titles - _process_lines(frame, height)


def _process_lines(frame: Frame, height: int) -> int:
    """Processes come before graphs. All on the GPUs in view count, so that typing moves no pane."""
    count = sum(len(shown.processes) for shown in frame.gpus)
    needed = max(count + -count % 4, 4)  # in fours, so that one process more seldom matters
    usual = max(_USUAL_PROCESS_LINES, min(height - 23, height * 2 // 5))
    return min(needed, usual, height * 3 // 5 + 1)
