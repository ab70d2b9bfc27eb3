"""Chooses the richest layout of the GPUs that fits the lines they may have."""

from __future__ import annotations

import math
from itertools import chain
from typing import NamedTuple

from gputui.render import gpu_panes
from gputui.render.frame import Frame
from gputui.render.gpu_panes import Pane
from gputui.render.gpu_rows import GpuRows, one_cell_each, packed_gpu
from gputui.render.hosts import folded_host, host_title
from gputui.render.line import DIM, Line, highlighted, side_by_side

_TALLEST_BODY = 24
_GOOD_BODY = 8
_LEAST_ROW_WIDTH = 30
_LEAST_PACKED_WIDTH = 10
_LONGEST_HOST_NAME = 20
_UNREACHABLE = 3  # graver than any finding


class Item(NamedTuple):
    """What the cursor can be on."""

    host: str
    gpu: int | None  # None for a folded host


class GpuPlace(NamedTuple):
    item: Item
    x: int
    y: int


class Layout(NamedTuple):
    lines: list[Line]
    places: list[GpuPlace]  # in reading order
    columns: int = 1


class _Grid(NamedTuple):
    columns: int
    body_lines: int
    holes: int
    pane_width: int

    @property
    def merit(self) -> tuple[int, ...]:
        """Bars beside the graphs, then no holes, then tall enough, then as wide as can be."""
        is_wide = self.pane_width >= gpu_panes.WIDE
        return is_wide, -self.holes, min(self.body_lines, 4), self.pane_width


class GpuLayouts:
    def __init__(self, frame: Frame, width: int, room: int, selected: Item | None) -> None:
        self._frame = frame
        self._width = width
        self._room = room
        self._selected = selected
        self._names_hosts = len(frame.whole) > 1 or any(snapshot.error for snapshot in frame.whole)
        self._host_lines = len(frame.whole) * self._names_hosts

    def best(self) -> Layout:
        if self._room < 1 or not self._frame.whole:
            return Layout([], [])
        if layout := self._panes() or self._rows():
            return layout
        if self._names_hosts:
            return self._folded_hosts()
        return self._packed()

    def _marked(self, line: Line, item: Item, width: int) -> Line:
        if item == self._selected:
            return highlighted(line, width)
        return line

    def _grids(self) -> list[_Grid]:
        """Those that fit."""
        gpus = self._frame.gpus
        sizes = list(map(len, self._frame.gpus_by_host.values()))
        most_slices = max((len(shown.gpu.instances) for shown in gpus), default=0)
        least = max(gpu_panes.LEAST_BODY_LINES, 1 + most_slices)
        tallest = max(_TALLEST_BODY if len(gpus) <= 2 else _GOOD_BODY, least)
        grids = []
        for columns in range(1, min(self._width // gpu_panes.LEAST_WIDTH, max(sizes)) + 1):
            rows = sum(math.ceil(size / columns) for size in sizes)
            body = (self._room - self._host_lines) // rows - gpu_panes.BORDER_LINES
            if body >= least:
                holes = rows * columns - len(gpus)
                grids.append(_Grid(columns, min(body, tallest), holes, self._width // columns))
        return grids

    def _panes(self) -> Layout | None:
        grid = max(self._grids(), key=lambda grid: grid.merit, default=None)
        if grid is None:
            return None
        layout = Layout([], [], grid.columns)
        for snapshot in self._frame.whole:
            if self._names_hosts:
                layout.lines.append(host_title(snapshot))
            gpus = self._frame.gpus_by_host[snapshot.host]
            for first in range(0, len(gpus), grid.columns):
                panes = []
                for column, shown in enumerate(gpus[first : first + grid.columns]):
                    item = Item(*shown.key)
                    layout.places.append(
                        GpuPlace(item, column * grid.pane_width, len(layout.lines))
                    )
                    pane = Pane(self._frame, shown, grid.pane_width)
                    panes.append(pane.lines(grid.body_lines, item == self._selected))
                for parts in zip(*panes):
                    layout.lines.append(list(chain.from_iterable(parts)))
        return layout

    def _rows(self) -> Layout | None:
        frame = self._frame
        spare = self._room - len(frame.gpus) - self._host_lines
        if spare < 0 or self._width < _LEAST_ROW_WIDTH:
            return None
        slices = sum(len(shown.gpu.instances) for shown in frame.gpus)
        with_slices = slices <= spare
        if with_slices:
            spare -= slices
        rows = GpuRows(frame, self._width, titled=spare > 0)
        layout = Layout([], [])
        if spare and frame.gpus:
            layout.lines.append(rows.titles())
        for snapshot in frame.whole:
            if self._names_hosts:
                layout.lines.append(host_title(snapshot))
            for shown in frame.gpus_by_host[snapshot.host]:
                item = Item(*shown.key)
                layout.places.append(GpuPlace(item, 0, len(layout.lines)))
                layout.lines.append(self._marked(rows.gpu(shown), item, self._width))
                if with_slices:
                    layout.lines.extend(map(rows.slice, shown.slices()))
        return layout

    def _packed(self) -> Layout:
        gpus = self._frame.gpus
        columns = max(math.ceil(len(gpus) / self._room), 1)
        each = self._width // columns
        if each < _LEAST_PACKED_WIDTH:
            return self._in_one_line()
        layout = Layout([], [], columns)
        for first in range(0, len(gpus), columns):
            cells = []
            for column, shown in enumerate(gpus[first : first + columns]):
                item = Item(*shown.key)
                layout.places.append(GpuPlace(item, column * each, len(layout.lines)))
                cell = self._marked(packed_gpu(self._frame, shown, each - 1), item, each - 1)
                cells.append([[*cell, ("│", DIM)]])
            layout.lines.extend(side_by_side(cells, each))
        return layout

    def _in_one_line(self) -> Layout:
        gpus = self._frame.gpus
        label = " GPU "
        line: Line = [(label, DIM)]
        places = []
        for x, (shown, cell) in enumerate(zip(gpus, one_cell_each(self._frame, gpus)), len(label)):
            places.append(GpuPlace(Item(*shown.key), x, 0))
            line += self._marked([cell], Item(*shown.key), 1)
        return Layout([line], places)

    def _folded_hosts(self) -> Layout:
        """A line each, with trouble first, and a page at a time."""
        frame = self._frame
        gravity = self._gravity()
        hosts = sorted(frame.whole, key=lambda snapshot: -gravity[snapshot.host])
        items = [Item(snapshot.host, None) for snapshot in hosts]
        page = self._room
        if len(hosts) > self._room > 1:
            page -= 1
        top = 0
        if self._selected in items:
            top = items.index(self._selected) // page * page
        name_width = min(max(map(len, gravity)), _LONGEST_HOST_NAME)
        most_gpus = max(map(len, frame.gpus_by_host.values()))
        lines = []
        for snapshot in hosts[top : top + page]:
            line = folded_host(frame, snapshot, name_width, most_gpus)
            lines.append(self._marked(line, Item(snapshot.host, None), self._width))
        if page < self._room:
            shown = f" hosts {top + 1} to {top + len(lines)} of {len(hosts)}"
            lines += [[]] * (page - len(lines))
            lines.append([(f"{shown}; tab and the arrows reach them, enter opens one", DIM)])
        return Layout(lines, [GpuPlace(item, 0, y - top) for y, item in enumerate(items)])

    def _gravity(self) -> dict[str, int]:
        gravity = {}
        for snapshot in self._frame.whole:
            gravity[snapshot.host] = _UNREACHABLE if snapshot.error else -1
        for finding in self._frame.findings:
            for place in finding.places:
                if place.host in gravity:
                    gravity[place.host] = max(gravity[place.host], finding.rank)
        return gravity
