"""Where each rank of a job is, at once, and then where its time goes."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from gputui.base import units
from gputui.base.text import counted
from gputui.model.columns import Row
from gputui.model.job import job_key, job_title
from gputui.model.stacks import StackGroup
from gputui.model.table import rows_of
from gputui.render.line import ACCENT, BOLD, DIM, Line, paragraph, spread
from gputui.render.stacks import profile_lines, stack_lines
from gputui.sources.stacks import Profiling, ask_for_stacks
from gputui.tui.keys import key
from gputui.tui.screens.page import TextPage
from gputui.tui.state import ViewState

_ROUNDS_SECONDS = (2, 3, 5)
STACK_KEYS = [
    key("w", "look", "take the stacks again", "again"),
    key(
        "W",
        "offer_native",
        "native stacks; pauses the job briefly",
        "native (pauses the job briefly)",
    ),
    key("W", "explain_no_native"),
]


class Stacks(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [*STACK_KEYS]

    def __init__(self, state: ViewState, rows: Sequence[Row]) -> None:
        """For the whole of each job that `rows` are part of."""
        super().__init__(state)
        self._jobs = {job_key(row.host, row.process): job_title(row.process) for row in rows}
        self._groups: list[StackGroup] = []
        self._taken_at: float | None = None
        self._is_looking = False
        self._profiling: Profiling | None = None

    def on_mount(self) -> None:
        self.action_look()

    def on_unmount(self) -> None:
        self._stop_profiling()

    def _stop_profiling(self) -> None:
        if self._profiling:
            self._profiling.stop()
        self._profiling = None

    def _ranks(self) -> list[Row]:
        """As they are now, whatever the filter and the moment on show."""
        with self.state.feed.lock:
            snapshots = [host.snapshot for host in self.state.history.hosts.values()]
        ranks = []
        for snapshot in snapshots:
            for row in rows_of(snapshot):
                if job_key(row.host, row.process) in self._jobs:
                    ranks.append(row)
        return ranks

    def action_look(self, native: bool = False) -> None:
        ranks = self._ranks()
        if self._is_looking or not ranks or not self.state.source.can_inspect:
            return
        self._is_looking = True

        def done(groups: list[StackGroup]) -> None:
            self.state.post(partial(self._take, groups))

        ask_for_stacks(self.state.source, ranks, done, native, at_once=not native)
        if native:
            self._stop_profiling()  # its frames are what was asked for, and go first
        elif self._profiling is None or self._profiling.is_done:
            self._profiling = Profiling(self.state.source, ranks)
            self._profiling.start(_ROUNDS_SECONDS, partial(self.state.post, self.redraw))

    async def action_offer_native(self) -> None:
        from gputui.tui.dialogs.dialog import Question

        processes = {(row.host, row.process.pid) for row in self._ranks()}
        if self._is_looking:
            self.say("The last look is still under way.")
        elif processes and self.state.source.can_inspect:
            heading = f"Take native stacks of {counted(len(processes), 'process')}?"
            explanation = (
                "Their threads are paused for a moment, except where that would break a call."
            )
            look = partial(self.state.post, partial(self.action_look, native=True))
            await self.app.push_screen(Question(heading, explanation, look))

    def action_explain_no_native(self) -> None:
        self.say("Native stacks pause the job, and this is read-only.")

    def _take(self, groups: list[StackGroup]) -> None:
        self._groups = groups
        self._taken_at = time.time()
        self._is_looking = False

    def hints(self) -> dict[str, str]:
        return {"back": "", "look": "", "offer_native": ""}

    def draw_body(self, width: int, height: int) -> None:
        subject = counted(len(self._jobs), "job")
        if len(self._jobs) == 1:
            subject = f"job {next(iter(self._jobs.values()))}"
        status = ""
        if self._is_looking:
            status = "looking… "
        elif self._profiling and not self._profiling.is_done:
            status = "sampling… "
        elif self._taken_at:
            status = f"taken at {units.time_of_day(self._taken_at)} "
        self.title_view.show([spread([(f" Stacks of {subject}", BOLD)], [(status, DIM)], width)])
        self.text_view.show(self._body_lines(width - 1))

    def _share_lines(self, width: int) -> list[Line]:
        profiling = self._profiling
        if profiling is None or not any(group.shares for group in profiling.groups):
            return []
        return [
            [(" Where the time goes", ACCENT)],
            *profile_lines(profiling.groups, profiling.code, width),
            [],
            [(" Where each was at the start", ACCENT)],
        ]

    def _body_lines(self, width: int) -> list[Line]:
        if self._groups:
            return self._share_lines(width) + stack_lines(self._groups, width, full=True)
        if not self.state.source.can_inspect:
            message = "Stacks are not recorded. They can be taken only of a running job."
            return paragraph(message, width)
        if self._is_looking:
            message = "Looking at each rank."
            return paragraph(message, width, style=DIM)
        return paragraph("Its processes have ended.", width)
