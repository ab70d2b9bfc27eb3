"""The live view with the list of jobs as its first screen. A job opens on top of that."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from textual.app import SystemCommand
from textual.screen import Screen

from gputui.model.listed_job import JobRow
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.model.table import TableSettings
from gputui.notify.jobs import JobNews
from gputui.render.job_table import counts
from gputui.render.line import TerminalStyle
from gputui.sources.jobs.source import JobList, OpenedJob
from gputui.sources.profiler import Profiler
from gputui.tui.app import LiveView
from gputui.tui.feed import Feed
from gputui.tui.screens.jobs import Jobs, JobsHelp
from gputui.tui.screens.overview import Overview
from gputui.tui.state import ViewState


class _BorrowedFeed(Feed):
    """The list's own history of a job, so that the job opens with its graphs and findings."""

    def __init__(self, opened: OpenedJob, profiles: bool) -> None:
        super().__init__(opened.source, opened.pipeline.patience)
        self.pipeline, self.lock = opened.pipeline, opened.lock
        self._lent = opened.pipeline
        with self.lock:
            if profiles:
                self._lent.profiler = Profiler(opened.source, opened.query, self.patience)
            for snapshot in self.pipeline.latest.values():
                self.archive.add(snapshot)
            self.pipeline.sinks.append(self._take)

    def _take(self, snapshot: Snapshot) -> None:
        self.archive.add(snapshot)
        self.on_change()

    def give_back(self) -> None:
        with self.lock:
            self._lent.profiler = None
            self.pipeline.sinks.remove(self._take)


class _OpenedOverview(Overview):
    def __init__(self, state: ViewState, leave: Callable[[], None]) -> None:
        super().__init__(state)
        self._whole_job = state.query
        self._leave = leave

    def hints(self) -> dict[str, str]:
        return {"back": "jobs" if self._has_nothing_to_undo else "", **super().hints()}

    @property
    def _has_nothing_to_undo(self) -> bool:
        state = self.state
        is_paused = state.playhead.moment is not None and not state.source.final_time
        is_narrowed = state.query != self._whole_job or state.opened_group
        return not (self.focused is self.gpus or is_paused or is_narrowed or self.table.tagged)

    def action_back(self) -> None:
        if self._has_nothing_to_undo:
            self._leave()
            return
        if self.table.tagged:
            self.table.clear_tags()
            return
        before = self.state.query
        super().action_back()
        if self.state.query != before and self.state.query in (Query(), Query(jobs=before.jobs)):
            self.state.query = self._whole_job


class JobsView(LiveView):
    def __init__(
        self,
        state: ViewState,
        jobs: JobList,
        look: TerminalStyle,
        processes: TableSettings,
        warning: str = "",
    ) -> None:
        """`state` is the list's, and has no samples. `processes` arranges an opened job's table."""
        super().__init__(state, look, warning)
        self.rings = self.profiles = False
        self._jobs = jobs
        self._list_state = state
        self._processes = processes
        self._feed: _BorrowedFeed | None = None
        self._news = JobNews()

    def get_default_screen(self) -> Screen[None]:
        return Jobs(self.state, self._jobs, self._watch_job)

    def on_mount(self) -> None:
        self._jobs.listeners.append(self.data_changed)

    async def _watch_job(self, row: JobRow) -> None:
        if row.job.count > 1:
            self.page.say("These wait together. Each gets a row of its own when it starts.")
            return
        opened = self._jobs.open(row)
        if opened is None:
            self.page.say("It is not running.")
            return
        self._feed = _BorrowedFeed(opened, self.profiles)
        self._feed.on_change = self.data_changed
        self.state = ViewState(self._feed, opened.query, self._processes, self._list_state.readonly)
        self.state.post = partial(self.call_later, self.change)
        await self.push_screen(_OpenedOverview(self.state, self._leave_job))

    def _leave_job(self) -> None:
        if self._feed is None:
            return
        self._feed.give_back()
        self._feed = None
        self._jobs.close()
        self._processes = self.state.table_settings
        self.state = self._list_state
        while len(self.screen_stack) > 1:
            self.pop_screen()

    def source_failed(self, failure: Exception) -> None:
        if self._feed is None or self._jobs.failure:
            self.exit()
            return
        self._leave_job()
        self.warn(str(failure))

    def take_samples(self) -> None:
        super().take_samples()
        if not self.rings:
            return
        mine = [row for row in self._jobs.rows if row.mine]
        if any(self._news.among(mine)):
            self.bell()
        unended = [row for row in mine if not row.job.has_ended]
        self.show_title(f"gputui: {counts(unended) or 'no job of yours'}")

    @property
    def needs_animation(self) -> bool:
        return self._feed is not None and super().needs_animation

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "toggle_findings":
            return self._feed is not None
        return super().check_action(action, parameters)

    async def action_toggle_help(self) -> None:
        if self._feed is None:
            await self.toggle(JobsHelp)
        else:
            await super().action_toggle_help()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """The saved settings are those of the process table."""
        if self._feed is None:
            return self.commands_of_keys(screen)
        return super().get_system_commands(screen)
