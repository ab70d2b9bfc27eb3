"""The first page: GPUs above, processes below."""

from __future__ import annotations

import time

from msgspec.structs import replace

from gputui.base import units
from gputui.base.text import shorten
from gputui.model.columns import COLUMNS, HOST
from gputui.model.order import Order
from gputui.model.query import Query
from gputui.render.findings import headline
from gputui.render.line import DIM, PLAIN, WARNING, Line, line_width, paragraph, sized, spread
from gputui.render.scene import Scene
from gputui.tui.dialogs import Menu, Prompt
from gputui.tui.gpu_area import Area, Item, gpu_area
from gputui.tui.gpu_details import GpuDetails
from gputui.tui.inspector import Inspector
from gputui.tui.page import Key, Page, movement_keys
from gputui.tui.process_list import ProcessList
from gputui.tui.signal_dialog import offer_signal
from gputui.tui.timeline import Timeline
from gputui.tui.view import View

_COMMAND_STEP = 8


class Overview(Page):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._processes = ProcessList()
        self._selected: Item | None = None  # None while the cursor is in the table
        self._area = Area([], [])
        self._area_for: object = None
        self._table_top = 0
        # A job that is watched from afar is the subject, not a filter that Esc clears.
        self._unfiltered = Query(jobs=view.query.jobs) if view.source.title else Query()

    def keys(self) -> list[Key]:
        view = self.view
        tagged = f" {len(self._processes.tagged)} tagged" if self._processes.tagged else ""
        return [
            *movement_keys(self._move, lambda: self._processes.height),
            Key("left", lambda: self._sideways(-1), "scroll the command left"),
            Key("right", lambda: self._sideways(1), "scroll the command right"),
            Key("d", Timeline(view).open, "findings and timeline", "findings" * bool(view.scene.findings)),
            Key("enter", self._enter, "inspect a process, GPU or host", "inspect"),
            Key("/", self._filter, "filter as you type", "filter"),
            Key(
                "u",
                lambda: self._set(mine=not view.query.mine),
                "only my processes",
                "all" if view.query.mine else "mine",
            ),
            Key("U", self._pick_user, "pick a user"),
            Key("x f9", self._signal, "send a signal" * view.can_signal, f"signal{tagged}" * view.can_signal),
            Key("tab shift+tab", self._switch, "between processes and GPUs", "processes" if self._selected else "GPUs"),
            Key("s f6", self._pick_order, "sort menu", "sort"),
            Key("<", lambda: self._step_order(-1), "sort by the column to the left"),
            Key(">", lambda: self._step_order(1), "sort by the column to the right"),
            Key("r", self._reverse, "reverse the order"),
            Key("e", lambda: self._inspect("environment"), "the process's environment"),
            Key("t", lambda: self._inspect("tree"), "its parents and children"),
            Key("l", lambda: self._inspect("log"), "its log"),
            Key(
                "space",
                view.playhead.toggle if view.source.recorded else self._processes.toggle_tag,
                "tag for a signal" * view.can_signal,
            ),
            Key("escape", self._back, "go back, or clear the filter"),
        ]

    def body(self, width: int, height: int) -> list[Line]:
        view, scene = self.view, self.view.scene
        if not view.history.hosts:
            waited = units.duration(time.monotonic() - view.opened_at)
            return [[], *paragraph(f"Waiting for {view.source.waiting_for} ({waited}).", width)]
        self._processes.refresh(scene, view.order, width)
        notices = self._notices(scene, width)[: max(height - 5, 0)]
        total = sum(len(snapshot.processes) for snapshot in scene.whole)
        # Processes come before graphs. The count ignores the filter, so that typing does not move the panes.
        wanted = min(max(-(-total // 4) * 4, 4), max(10, height * 2 // 5), -(-height * 3 // 5))
        room = height - len(notices) - 1 - wanted
        if self._area_for != (key := (scene, width, room, self._selected)):
            area = gpu_area(scene, width, room, self._selected)
            self._area, self._area_for = area._replace(lines=[sized(line, width) for line in area.lines]), key
        if self._selected and all(place.item != self._selected for place in self._area.places):
            self._selected = None
        lines = [*self._area.lines, *notices]
        self._table_top = len(lines) + 1
        return lines + self._processes.draw(width, height - len(lines), not self._selected, self._why_empty(scene))

    def _notices(self, scene: Scene, width: int) -> list[Line]:
        lines = []
        if scene.findings:
            finding, more = scene.findings[0], len(scene.findings) - 1
            lead = [*headline(finding, scene.several_hosts), (f" {units.time_of_day(finding.since, scene.now)} ", DIM)]
            tail: Line = [(f" +{more} more " if more else " ", DIM)]
            message = shorten(finding.message, width - line_width(lead + tail))
            lines.append(spread([*lead, (message, PLAIN)], tail, width))
        unlisted = (
            f"GPU {view.gpu.index}: {view.gpu.processes_error}" for view in scene.gpus if view.gpu.processes_error
        )
        if notice := self.view.source.notice or next(unlisted, ""):
            lines += paragraph(notice, width, style=WARNING)[:2]
        return lines

    def _why_empty(self, scene: Scene) -> str:
        if not scene.whole and not scene.query.describe():
            return "Nothing was recorded at this time."
        return (
            "No process matches. Esc clears the filter."
            if scene.query != self._unfiltered
            else "No GPU process is visible."
        )

    def click(self, x: int, y: int) -> None:
        if y >= self._table_top:
            self._selected = None
            self._processes.point_at(y - self._table_top)
        elif hits := [place for place in self._area.places if place.y <= y and place.x <= x]:
            self._selected = hits[-1].item

    def _set(self, **changes: object) -> None:
        self.view.query = replace(self.view.query, **changes)

    def _move_selection(self, by: int) -> None:
        items = [place.item for place in self._area.places]
        if self._selected in items:
            self._selected = items[min(max(items.index(self._selected) + by, 0), len(items) - 1)]

    def _move(self, by: int) -> None:
        if self._selected:
            self._move_selection(by * self._area.columns)
        else:
            self._processes.move(by)

    def _sideways(self, by: int) -> None:
        if self._selected:
            self._move_selection(by)
        else:
            self._processes.scroll_command(by * _COMMAND_STEP)

    def _switch(self) -> None:
        items, row = [place.item for place in self._area.places], self._processes.current
        if self._selected or not items:
            self._selected = None
        else:
            under_cursor = (row.host, row.process.gpu) if row else None
            self._selected = under_cursor if under_cursor in items else items[0]

    def _enter(self) -> None:
        if not self._selected:
            self._inspect("summary")
        elif self._selected[1] is None:
            self._set(host=self._selected[0])
            self._selected = None
        else:
            GpuDetails(self.view, self._selected[0], self._selected[1]).open()

    def _inspect(self, tab: str) -> None:
        if row := self._processes.current:
            Inspector(self.view, row, tab).open()

    def _signal(self) -> None:
        processes = self._processes
        current = [processes.current] if processes.current and not self._selected else []
        shown = [row for row in processes.rows if row.key in processes.tagged]
        offer_signal(self.view, shown or current, processes.tagged.clear)

    def _back(self) -> None:
        view = self.view
        if self._selected:
            self._selected = None
        elif view.playhead.moment is not None and not view.source.recorded and not view.source.final_time:
            view.playhead.go_to_now()
        elif view.query.search:
            self._set(search="")
        elif view.query.host:
            self._set(host=None)
        elif view.query != self._unfiltered:
            view.query = self._unfiltered
        else:
            self._processes.tagged.clear()

    def _filter(self) -> None:
        example = "a word, or user: job: gpu:" + " host:" * self.view.scene.several_hosts
        self._selected = None
        Prompt(self.view, "filter:", example, self.view.query.search, lambda text: self._set(search=text)).open()

    def _pick_user(self) -> None:
        users = sorted({p.user for snapshot in self.view.scene.whole for p in snapshot.processes if p.user})

        def choose(place: int) -> None:
            self._set(users=(users[place - 1],) if place else (), mine=False)

        Menu(self.view, "Show the processes of", ["everyone", *users], choose).open()

    def _pick_order(self) -> None:
        columns = [None, *(column for column in COLUMNS if column is not HOST or self.view.scene.several_hosts)]
        names = [column.title if column else "mine first" for column in columns]

        def choose(place: int) -> None:
            self.view.order = Order(columns[place])

        current = self.view.order.column
        Menu(self.view, "Sort by", names, choose, columns.index(current) if current in columns else 0).open()

    def _step_order(self, by: int) -> None:
        columns, current = self._processes.table.columns, self.view.order.column
        place = columns.index(current) + by if current in columns else min(by, 0)
        self.view.order = Order(columns[place % len(columns)])

    def _reverse(self) -> None:
        self.view.order = replace(self.view.order, reverse=not self.view.order.reverse)
