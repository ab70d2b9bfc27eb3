"""Chooses the richest layout of the GPUs that fits the lines they may have."""

from __future__ import annotations

import math
from typing import NamedTuple

from gputui.render import gpu_panes, gpu_rows
from gputui.render.hosts import folded_host, host_title
from gputui.render.line import DIM, PLAIN, Line, highlighted, side_by_side
from gputui.render.scene import GpuView, Scene

Item = tuple[str, "int | None"]  # a host, and a GPU unless the host is folded
_TALLEST_GRAPH = 8
_LEAST_CELL = 10


class Place(NamedTuple):
    item: Item
    x: int
    y: int


class Area(NamedTuple):
    lines: list[Line]
    places: list[Place]  # in reading order
    columns: int = 1


def gpu_area(scene: Scene, width: int, room: int, selected: Item | None) -> Area:
    if room < 1 or not scene.whole:
        return Area([], [])
    grouped = len(scene.whole) > 1 or bool(scene.whole[0].error)
    area = _panes(scene, width, room, selected, grouped) or _rows(scene, width, room, selected, grouped)
    if area:
        return area
    return _folded(scene, width, room, selected) if grouped else _packed(scene, width, room, selected)


def _panes(scene: Scene, width: int, room: int, selected: Item | None, grouped: bool) -> Area | None:
    sizes = [len(views) for views in scene.gpus_by_host.values()]
    least = max([2, *(len(view.gpu.instances) for view in scene.gpus)])
    options = []
    for columns in range(1, min(width // gpu_panes.LEAST_WIDTH, max(sizes)) + 1):
        rows = sum(math.ceil(size / columns) for size in sizes)
        height = min((room - grouped * len(sizes)) // rows - gpu_panes.FRAME_LINES, _TALLEST_GRAPH)
        if height >= least:
            # Tall enough to read, then no holes in the grid, then as wide as can be.
            options.append((min(height, 3), -rows * columns, min(height, 5), -columns, height))
    if not options:
        return None
    *_, fewer, height = max(options)
    columns, each = -fewer, width // -fewer
    lines: list[Line] = []
    places = []
    for snapshot in scene.whole:
        views = scene.gpus_by_host[snapshot.host]
        lines += [host_title(snapshot)] if grouped else []
        for first in range(0, len(views), columns):
            row = views[first : first + columns]
            places += [Place(view.key, column * each, len(lines)) for column, view in enumerate(row)]
            lines += side_by_side((gpu_panes.pane(scene, v, each, height, v.key == selected) for v in row), each)
    return Area(lines, places, columns)


def _rows(scene: Scene, width: int, room: int, selected: Item | None, grouped: bool) -> Area | None:
    needed = len(scene.gpus) + grouped * len(scene.whole)
    if needed > room or width < 30:
        return None
    slices = sum(len(view.gpu.instances) for view in scene.gpus)
    with_slices = needed + slices <= room
    rows = gpu_rows.Rows(scene, width)
    lines = [rows.titles()] if needed + slices * with_slices < room and scene.gpus else []
    places = []
    for snapshot in scene.whole:
        lines += [host_title(snapshot)] if grouped else []
        for view in scene.gpus_by_host[snapshot.host]:
            places.append(Place(view.key, 0, len(lines)))
            lines.append(highlighted(rows.gpu(view), width) if view.key == selected else rows.gpu(view))
            lines += [rows.instance(view, instance) for instance in view.gpu.instances if with_slices]
    return Area(lines, places)


def _packed(scene: Scene, width: int, room: int, selected: Item | None) -> Area:
    columns = max(math.ceil(len(scene.gpus) / room), 1)
    each = width // columns
    if each < _LEAST_CELL:
        marks = gpu_rows.marks(scene.gpus)
        line: Line = [highlighted([mark], 1)[0] if v.key == selected else mark for v, mark in zip(scene.gpus, marks)]
        return Area([[(" GPU ", DIM), *line]], [Place(view.key, 5 + x, 0) for x, view in enumerate(scene.gpus)])

    def cell(view: GpuView) -> list[Line]:
        line = gpu_rows.cell(scene, view, each - 1)
        return [[*(highlighted(line, each - 1) if view.key == selected else line), ("│", DIM)]]

    rows = [scene.gpus[first : first + columns] for first in range(0, len(scene.gpus), columns)]
    places = [Place(view.key, x * each, y) for y, row in enumerate(rows) for x, view in enumerate(row)]
    return Area([side_by_side(map(cell, row), each)[0] for row in rows], places, columns)


def _folded(scene: Scene, width: int, room: int, selected: Item | None) -> Area:
    gravity = {snapshot.host: 3 if snapshot.error else -1 for snapshot in scene.whole}
    for finding in scene.findings:
        gravity[finding.host] = max(gravity[finding.host], finding.rank)
    hosts = sorted(scene.whole, key=lambda snapshot: -gravity[snapshot.host])
    shown = room if len(hosts) <= room or room == 1 else room - 1
    cursor = next((y for y, snapshot in enumerate(hosts) if (snapshot.host, None) == selected), 0)
    top = cursor // shown * shown
    name_width = min(max(len(snapshot.host) for snapshot in hosts), 20)
    most_gpus = max(map(len, scene.gpus_by_host.values()))
    lines = []
    for snapshot in hosts[top : top + shown]:
        line = folded_host(snapshot, scene.gpus_by_host[snapshot.host], name_width, most_gpus)
        lines.append(highlighted(line, width) if (snapshot.host, None) == selected else line)
    if shown < room:
        footing = (
            f" hosts {top + 1} to {top + len(lines)} of {len(hosts)}; tab and the arrows reach them, enter opens one"
        )
        lines += [*[[("", PLAIN)]] * (shown - len(lines)), [(footing, DIM)]]
    return Area(lines, [Place((snapshot.host, None), 0, y - top) for y, snapshot in enumerate(hosts)])
