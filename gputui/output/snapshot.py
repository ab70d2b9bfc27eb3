"""A snapshot as text."""

from __future__ import annotations

from gputui.base import units
from gputui.model.order import Order
from gputui.render.findings import in_full
from gputui.render.gpu_rows import Rows
from gputui.render.hosts import host_title
from gputui.render.line import DIM, WARNING, Line, paragraph
from gputui.render.scene import Scene
from gputui.render.table import Table


def snapshot_lines(scene: Scene, order: Order, width: int, label: str, title: str) -> list[Line]:
    filtered = scene.query.describe(with_jobs=not title)
    about = [label, title, units.date_and_time(scene.now), f"filter: {filtered}" if filtered else ""]
    lines: list[Line] = [[(" " + "  ".join(filter(None, about)), DIM)]]
    rows = Rows(scene, width, graphs=False)
    for snapshot in scene.whole:
        views = scene.gpus_by_host[snapshot.host]
        lines += [host_title(snapshot), *([rows.titles()] if views else [])]
        for view in views:
            lines += [rows.gpu(view), *(rows.instance(view, instance) for instance in view.gpu.instances)]
        for view in views:
            if view.gpu.processes_error:
                lines += paragraph(f"GPU {view.gpu.index}: {view.gpu.processes_error}", width, style=WARNING)
        lines.append([])
    for finding in scene.findings:
        lines += [*in_full(finding, scene.now, min(width, 120), scene.several_hosts), []]
    processes = order.rows(scene.narrowed)
    if not processes:
        return [*lines, [(" No process matches." if filtered else " No GPU process is visible.", DIM)]]
    table = Table(processes, width, scene.several_hosts, order)
    return [*lines, table.titles(), *map(table.row, processes)]
