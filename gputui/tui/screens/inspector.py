"""One process: its graphs, facts, environment, family and log."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import ClassVar

from textual.binding import BindingType
from textual.widget import Widget
from textual.widgets import Tab, Tabs

from gputui.base import units
from gputui.history.steps import StepHistory
from gputui.model.columns import Row
from gputui.model.requests import Answer, Details, Inspect
from gputui.render.findings import in_full
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, WARNING, Line, spread
from gputui.render.process_details import ProcessDetails, process_charts, progress_charts
from gputui.tui.keys import key
from gputui.tui.screens.page import TextPage
from gputui.tui.state import Poller, ViewState
from gputui.tui.widgets.lines import LineView, ScrollingLines

TABS = ("summary", "log", "tree", "environment")
INSPECTOR_KEYS = [
    key("i", "show('summary')", "the process's summary", "summary"),
    key("tab,right", "next_tab(1)", "the next tab"),
    key("shift+tab,left", "next_tab(-1)", "the previous tab"),
    key("/", "search", "search the log or the environment", "search"),
    key("v", "reveal", "show or mask secrets", "show secrets"),
]
_AS_IN_THE_OVERVIEW = [
    key("l", "show('log')", "the process's log", "log"),
    key("t", "show('tree')", "its parents and workers", "tree"),
    key("e", "show('environment')", "the process's environment", "environment"),
    key("w", "stacks", "where each rank of its job is", "stacks"),
    key("x,f9", "signal", "send a signal", "signal"),
    key("x,f9", "explain_no_signals"),
]
_POLL_SECONDS = 1
_LEAST_HEIGHT_FOR_TABS = 8
_LEAST_LOG_LINES = 4


class Inspector(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [*INSPECTOR_KEYS, *_AS_IN_THE_OVERVIEW]
    CSS_PATH = "inspector.tcss"

    def __init__(self, state: ViewState, row: Row, tab: str) -> None:
        super().__init__(state)
        self._row = row
        self._tab = tab
        self._has_ended = False
        self._details: Details | None = None
        self._trouble = "reading…" if state.source.can_inspect else "not recorded"
        self._searches = {"log": "", "environment": ""}
        self._revealed = False
        self._span_at_open = state.chosen_span
        self._poller = Poller(state, row.host, self._learn)
        self._history = state.history.hosts[row.host].process(row.process.key)
        self._steps: StepHistory | None = None
        self._tabs = Tabs(*(Tab(name, id=name) for name in TABS), active=tab)
        self._tabs.can_focus = False
        # For standard error, where that is another file.
        self._second_title = LineView()
        self._second_text = ScrollingLines()

    def compose_body(self) -> Iterable[Widget]:
        return [self._tabs, self.title_view, self.text_view, self._second_title, self._second_text]

    def on_mount(self) -> None:
        self.action_show(self._tab)
        self.set_interval(_POLL_SECONDS, self._poll)

    @property
    def _search(self) -> str:
        return self._searches.get(self._tab, "")

    def _poll(self) -> None:
        is_paused = self._details is not None and self.state.playhead.is_still
        if self.state.source.can_inspect and not is_paused:
            process = self._row.process
            search = self._search if self._tab == "log" else ""
            self._poller.ask(Inspect(process.pid, process.start_ticks, search))

    def _learn(self, answer: Answer) -> None:
        self._details = answer.details or self._details
        self._trouble = answer.error or ""

    def span(self) -> float:
        """All the process's history, until the user zooms."""
        if self._history is None or self.state.chosen_span != self._span_at_open:
            return self.state.span
        end = min(self._history.last_seen, self.state.frame.now)
        return 60 * max(math.ceil((end - self._history.first_seen) / 60), 1)

    @property
    def _shows_secrets(self) -> bool:
        if self._tab == "summary":
            return bool(self._details and self._details.unmasked_command)
        return self._tab == "environment"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "reveal":
            return self._shows_secrets
        return super().check_action(action, parameters)

    def hints(self) -> dict[str, str]:
        hints = {"back": ""}
        if self._tab in self._searches:
            hints["search"] = ""
        if self._shows_secrets:
            hints["reveal"] = "mask secrets" if self._revealed else ""
        hints["signal"] = ""
        for tab in TABS:
            if tab != self._tab:
                hints[f"show('{tab}')"] = "env" if tab == "environment" else ""
        return {**hints, "stacks": ""}

    def action_show(self, tab: str) -> None:
        self._tab = tab
        with self._tabs.prevent(Tabs.TabActivated):
            self._tabs.active = tab
        for view in (self.text_view, self._second_text):
            view.start_over(at_end=tab == "log")
        self._poll()

    def action_next_tab(self, by: int) -> None:
        self.action_show(TABS[(TABS.index(self._tab) + by) % len(TABS)])

    async def on_tabs_tab_activated(self) -> None:
        """By the mouse."""
        if self._tabs.active != self._tab:
            await self.app.run_action(f"show('{self._tabs.active}')", self)

    def action_move(self, lines: int) -> None:
        for view in (self.text_view, self._second_text):
            view.move(lines, may_follow=self._tab == "log")

    def action_reveal(self) -> None:
        self._revealed = not self._revealed

    async def action_search(self) -> None:
        from gputui.tui.dialogs.prompt import Prompt

        if self._tab not in self._searches:
            self.action_show("log")
        example = f"text in the {self._tab}"
        prompt = Prompt("search:", example, self._search_for, self._search, as_typed=True)
        await self.app.push_screen(prompt)

    def _search_for(self, text: str) -> None:
        self._searches[self._tab] = text
        self.action_show(self._tab)

    def action_back(self) -> None:
        if self._search:
            self._search_for("")
        else:
            super().action_back()

    async def action_stacks(self) -> None:
        from gputui.tui.screens.stacks import Stacks

        await self.app.push_screen(Stacks(self.state, [self._row]))

    async def action_signal(self) -> None:
        from gputui.tui.screens.signal import offer_signal

        if self._has_ended:
            self.say(f"PID {self._row.process.pid} is no longer on the GPU.")
        else:
            await offer_signal(self, [self._row])

    def _follow_process(self) -> None:
        """The history is held, so that it outlives the process."""
        host, wanted = self._row.host, self._row.process
        self._history = self.state.history.hosts[host].process(wanted.key) or self._history
        for job in self.state.history.jobs.on(self.state.history.hosts[host]):
            if any(each.process.pid == wanted.pid for each in job.processes):
                self._steps = job.present_steps or self._steps
        self._has_ended = True
        for snapshot in self.state.playhead.snapshots():
            for process in snapshot.processes if snapshot.host == host else ():
                if process.pid == wanted.pid and process.key == wanted.key:
                    self._row = self._row._replace(process=process)
                    self._has_ended = False

    def draw_body(self, width: int, height: int) -> None:
        self._follow_process()
        has_tabs = height >= _LEAST_HEIGHT_FOR_TABS
        process = self._row.process
        progress = self.state.frame.progress_of(self._row.host, process)
        about = ProcessDetails(
            process, self._details, self._trouble, self._has_ended, width - 1, progress
        )
        titles = [self._title(width)]
        logs = about.logs if self._tab == "log" else []
        if logs:
            titles.append(about.log_title(logs[0]))
        self.title_view.show(titles)
        self.text_view.show(self._tab_lines(about, height - has_tabs - 1))
        self._second_title.show([about.log_title(log) for log in logs[1:]])
        for log in logs[1:]:
            self._second_text.show(about.log_lines(log, self._search))
            self._second_text.styles.max_height = len(self._second_text.lines)
        self._second_text.display = len(logs) > 1
        self._tabs.display = has_tabs

    def _title(self, width: int) -> Line:
        row = self._row
        place = f"GPU {row.process.gpu}"
        if self.state.frame.several_hosts:
            place = f"{row.host} {place}"
        user = (f" {row.process.user or 'unknown user'} ", ACCENT if row.mine else PLAIN)
        title = [(f" PID {row.process.pid} ", BOLD), user, (f" {place} ", PLAIN)]
        if self._has_ended and self._history and self._history.last_seen <= self.state.frame.now:
            title.append((f" ended {units.time_of_day(self._history.last_seen)} ", WARNING))
        elif self._has_ended:
            title.append((" not running then ", WARNING))
        title.append((f" {row.process.title[:width]}", DIM))
        if self._search:
            return spread(title, [(f" search: {self._search} ", DIM)], width)
        return title

    def _tab_lines(self, about: ProcessDetails, height: int) -> list[Line]:
        if self._tab == "environment":
            return about.environment(self._search, self._revealed)
        if self._tab == "tree":
            return about.tree()
        if self._tab == "summary":
            return self._summary(about, height)
        if about.logs:
            return about.log_lines(about.logs[0], self._search)
        return about.no_log()

    def _summary(self, about: ProcessDetails, height: int) -> list[Line]:
        frame = self.state.frame
        lines = []
        for finding in frame.findings:
            if finding.concerns_process(self._row.host, about.process.pid):
                lines += in_full(finding, frame.now, about.width, frame.several_hosts)
        facts = about.facts(self._revealed)
        if self._history:
            left = height - len(lines)
            room = min(left * 3 // 5, left - len(facts) - _LEAST_LOG_LINES)
            charts = process_charts(frame, self._row, self._history, self.span(), self._has_ended)
            if self._steps:
                of_steps = progress_charts(self._steps, about.progress, charts.end, charts.span)
                above = of_steps.lines(about.width, room * 2 // 5)[:-1]  # one time axis serves both
                lines += above
                room -= len(above)
            lines += charts.lines(about.width, room)
        lines += facts
        return lines + about.log_ends(height - len(lines))
