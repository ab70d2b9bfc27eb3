"""The list of jobs as text, JSON and CSV."""

from __future__ import annotations

import time
from collections.abc import Sequence

from gputui.base.clock import Instant
from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.listed_job import FAILED, JobRow, JobsDocument, ListedJob
from gputui.model.progress import Progress
from gputui.model.table import Order, TableSettings
from gputui.output.tables import csv_bytes
from gputui.render.findings import in_full
from gputui.render.job_details import details, tally
from gputui.render.job_table import JobTable, arranged
from gputui.render.line import BOLD, DIM, PLAIN, Line

_NESTED = {
    "progress": Progress.__struct_fields__,
    "ending": Ending.__struct_fields__,
    "finding": ("kind", "severity", "since", "message"),  # of the gravest
}
_PLAIN_KEYS = [key for key in ListedJob.__struct_fields__ if key not in (*_NESTED, "findings")]
_MOST_EXPLAINED = 10
_MOST_LINES = 6  # for each


def jobs_lines(
    title: str, rows: Sequence[JobRow], order: Order, width: int, if_empty: str
) -> list[Line]:
    """With no cursor to ask with, each trouble is spelled out beneath the table."""
    heading: Line = [(f" {title}", BOLD), *((f"  {fact}", PLAIN) for fact in tally(rows))]
    if not rows:
        return [heading, [(f" {if_empty}", DIM)]]
    shown = arranged(rows, order)
    has_graphs = any(row.has_a_graph for row in rows)
    table = JobTable(shown, TableSettings(order), width, has_graphs)
    lines = [heading, table.titles(), *map(table.line, range(len(shown)))]
    for row in list(filter(_needs_explaining, shown))[:_MOST_EXPLAINED]:
        lines += [[], [(" " + f"{row.job.job or ''} {row.job.name}".strip(), BOLD)]]
        if row.job.trouble:
            lines += in_full(row.job.findings[0], time.time(), width, len(row.job.hosts) > 1)
        else:
            lines += details(row, width, _MOST_LINES)
    return lines


def _needs_explaining(row: JobRow) -> bool:
    """An array's row only counts its elements, and a table cuts a long error short."""
    if row.elements:
        return any(each.job.trouble or each.job.state == FAILED for each in row.elements)
    job = row.job
    stands_still = job.progress and job.progress.standstill(job.utilization_percent)
    return bool(job.trouble or stands_still or (job.state == FAILED and job.ending))


def jobs_json(rows: Sequence[JobRow]) -> bytes:
    return codec.encode(JobsDocument(time=Instant(time.time()), jobs=[row.job for row in rows]))


def jobs_csv(rows: Sequence[JobRow], with_header: bool) -> bytes:
    now = Instant(time.time())
    table = [[now, *_cells(row.job)] for row in rows]
    if not with_header:
        return csv_bytes(table)
    nested = [f"{key}_{part}" for key in _NESTED for part in _NESTED[key]]
    return csv_bytes([["time", *_PLAIN_KEYS, *nested], *table])


def _cells(job: ListedJob) -> list[object]:
    cells = [getattr(job, key) for key in _PLAIN_KEYS]
    holders = {
        "progress": job.progress,
        "ending": job.ending,
        "finding": next(iter(job.findings), None),
    }
    for key, parts in _NESTED.items():
        cells += [getattr(holders[key], part, None) for part in parts]
    return cells
