"""A snapshot as text."""

from __future__ import annotations

from gputui.base import units
from gputui.model.table import TableSettings
from gputui.render.findings import in_full
from gputui.render.frame import Frame
from gputui.render.gpu_rows import GpuRows
from gputui.render.hosts import host_title
from gputui.render.line import DIM, WARNING, Line, paragraph
from gputui.render.listing import Listing
from gputui.render.shown_gpu import ShownGpu
from gputui.render.table import Table

_WIDEST_TEXT = 120


def snapshot_lines(
    frame: Frame, table_settings: TableSettings, width: int, label: str, title: str
) -> list[Line]:
    about = [label, title, units.date_and_time(frame.now)]
    filtered = frame.query.describe(with_jobs=not title)
    if filtered:
        about.append(f"filter: {filtered}")
    lines: list[Line] = [[(" " + "  ".join(filter(None, about)), DIM)]]
    rows = GpuRows(frame, width, graphs=False)
    for snapshot in frame.whole:
        lines.append(host_title(snapshot, with_versions=not frame.several_hosts))
        lines += _gpu_lines(rows, frame.gpus_by_host[snapshot.host], width)
        lines.append([])
    for finding in frame.findings:
        lines += in_full(finding, frame.now, min(width, _WIDEST_TEXT), frame.several_hosts)
        lines.append([])
    listing = Listing(frame, table_settings)
    if listing.rows:
        table = Table(listing, table_settings, width, frame.several_hosts)
        return [*lines, table.titles(), *map(table.line, range(len(listing.rows)))]
    if filtered:
        return [*lines, [(" No process matches.", DIM)]]
    return [*lines, [(" No GPU process is visible.", DIM)]]


def _gpu_lines(rows: GpuRows, gpus: list[ShownGpu], width: int) -> list[Line]:
    if not gpus:
        return []
    lines = [rows.titles()]
    for shown in gpus:
        lines.append(rows.gpu(shown))
        lines += map(rows.slice, shown.slices())
    for shown in gpus:
        if error := shown.gpu.processes_error:
            lines += paragraph(f"GPU {shown.gpu.index}: {error}", width, style=WARNING)
    return lines
