"""The first screen: GPUs above, processes below."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from msgspec.structs import replace
from textual import events
from textual.binding import BindingType
from textual.widget import Widget

from gputui.model.table import Grouping
from gputui.render.gpu_layout import Item, Layout
from gputui.tui.keys import MOVEMENT_KEYS, key
from gputui.tui.layout import OverviewLayout, unfiltered, why_empty
from gputui.tui.screens.table_keys import PageWithProcesses
from gputui.tui.state import ViewState
from gputui.tui.widgets.lines import LineView
from gputui.tui.widgets.process_table import ProcessTable

OVERVIEW_KEYS = [
    key("enter", "open", "inspect a process, group, GPU or host", "open"),
    key("l", "inspect('log')", "the process's log", "log"),
    key("w", "stacks", "where each rank of its job is", "stacks"),
    key("e", "inspect('environment')", "the process's environment"),
    key("t", "inspect('tree')", "its parents and workers"),
    key("tab,shift+tab", "switch", "between processes and GPUs", "GPUs"),
    key("space", "tag", "tag for a signal; pause a replay"),
    key("x,f9", "signal", "send a signal", "signal"),
    key("x,f9", "explain_no_signals"),
]
_GROUP_HINTS = {Grouping.NONE: "group", Grouping.JOB: "by user", Grouping.USER: "ungroup"}


class GpuArea(LineView, can_focus=True):
    """The GPUs, or the folded hosts, with a cursor of their own."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVEMENT_KEYS,
        key("left", "step(-1)"),
        key("right", "step(1)"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.selected: Item | None = None
        self._drawn = Layout([], [])

    @property
    def items(self) -> list[Item]:
        return [place.item for place in self._drawn.places]

    def draw(self, layout: Layout) -> None:
        self._drawn = layout
        self.show(layout.lines)

    def action_step(self, by: int) -> None:
        items = self.items
        if self.selected in items:
            place = items.index(self.selected) + by
            self.selected = items[min(max(place, 0), len(items) - 1)]

    def action_move(self, rows: int) -> None:
        self.action_step(rows * self._drawn.columns)

    def action_move_page(self, pages: int) -> None:
        self.action_move(pages * len(self.lines))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.selected = next(iter(self.items), None)
        for place in self._drawn.places:
            if place.y <= event.y and place.x <= event.x:
                self.selected = place.item


class Overview(PageWithProcesses):
    BINDINGS: ClassVar[list[BindingType]] = [*OVERVIEW_KEYS]

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.table = ProcessTable()
        self.gpus = GpuArea()
        self._notices = LineView()
        self._titles = LineView()
        self._overview: OverviewLayout | None = None
        self._laid_out_for: object = None

    def compose_body(self) -> Iterable[Widget]:
        return [self.gpus, self._notices, self._titles, self.table]

    def on_mount(self) -> None:
        self.set_focus(self.table, scroll_visible=False)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.state.post(lambda: None)

    @property
    def _is_on_gpus(self) -> bool:
        return self.focused is self.gpus

    def draw_body(self, width: int, height: int) -> None:
        layout = self._current_layout(width, height)
        self.gpus.draw(layout.gpus)
        if self.focused is not self.table and self.gpus.selected not in self.gpus.items:
            self.set_focus(self.table)
        self._notices.show(layout.notices)
        self.table.draw(layout.table, layout.table_height, why_empty(self.state))
        self._titles.show(layout.titles(self.table.cursor))

    def _current_layout(self, width: int, height: int) -> OverviewLayout:
        """A key that only moves the table's cursor needs no new one."""
        state = self.state
        selected = self.gpus.selected if self._is_on_gpus else None
        shown = (state.frame, state.source.notice, state.table_settings, state.opened_group)
        if self._overview is None or self._laid_out_for != (shown, width, height, selected):
            self._laid_out_for = (shown, width, height, selected)
            self._overview = OverviewLayout(state, width, height, selected)
        return self._overview

    def hints(self) -> dict[str, str]:
        state = self.state
        hints = self.time_hints()
        if state.frame.findings:
            hints["app.toggle_findings"] = ""
        hints["open"] = ""
        if state.query.mine:
            hints["toggle_mine"] = "all"
        if state.source.can_inspect:
            hints.update({"inspect('log')": "", "stacks": ""})
        hints["filter"] = ""
        hints["signal"] = ""
        if self.table.tagged:
            hints["signal"] = f"signal {len(self.table.tagged)} tagged"
        hints["switch"] = "processes" if self._is_on_gpus else ""
        hints["group"] = _GROUP_HINTS[state.table_settings.grouping]
        hints.setdefault("toggle_mine", "")
        for action in ("pick_order", "pick_columns", "command_palette"):
            hints[action] = ""
        return hints

    def action_switch(self) -> None:
        items = self.gpus.items
        if self._is_on_gpus or not items:
            self.set_focus(self.table)
            return
        self.gpus.selected = items[0]
        for row in self.table.current[:1]:
            if (under_cursor := Item(row.host, row.process.gpu)) in items:
                self.gpus.selected = under_cursor
        self.set_focus(self.gpus)

    async def action_open(self) -> None:
        selected = self.gpus.selected
        if not self._is_on_gpus or selected is None:
            await self._open_row()
        elif selected.gpu is None:
            self.change_query(host=selected.host)
            self.set_focus(self.table)
        else:
            from gputui.tui.screens.gpu_details import GpuDetails

            await self.app.push_screen(GpuDetails(self.state, selected.host, selected.gpu))

    async def _open_row(self) -> None:
        if group := self.table.current_group:
            self.state.opened_group = group
            self.table.action_move(-len(self.table.listing.rows))
        else:
            await self.action_inspect("summary")

    async def action_inspect(self, tab: str) -> None:
        from gputui.tui.screens.inspector import Inspector

        if rows := self.table.current:
            await self.app.push_screen(Inspector(self.state, rows[0], tab))

    async def action_stacks(self) -> None:
        from gputui.tui.screens.stacks import Stacks

        if rows := self.table.current:
            await self.app.push_screen(Stacks(self.state, rows))

    def action_tag(self) -> None:
        if self.state.source.recorded:
            self.state.playhead.toggle()
        else:
            self.table.toggle_tag()

    async def action_signal(self) -> None:
        from gputui.tui.screens.signal import offer_signal

        rows = self.table.tagged_rows
        if not rows and not self._is_on_gpus:
            rows = self.table.current
        await offer_signal(self, rows, on_sent=self.table.clear_tags)

    def action_back(self) -> None:
        """Undoes one thing, the latest first."""
        state = self.state
        is_live = not state.source.recorded and not state.source.final_time
        if self._is_on_gpus:
            self.set_focus(self.table)
        elif is_live and state.playhead.moment is not None:
            state.playhead.go_to_now()
        elif group := state.opened_group:
            state.opened_group = None
            self.redraw()
            self.table.go_to_key(group.key)
        elif state.query.search:
            state.query = replace(state.query, search="")
        elif state.query.host:
            state.query = replace(state.query, host=None)
        elif state.query != unfiltered(state):
            state.query = unfiltered(state)
        else:
            self.table.clear_tags()
