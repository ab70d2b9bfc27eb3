"""The list of recorded jobs, as text, JSON and CSV."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import astuple

from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.snapshot import VERSION
from gputui.output.tables import csv_bytes
from gputui.recording.summary import Entry
from gputui.render.line import DIM, Line
from gputui.render.text_table import text_table


def as_lines(jobs: Sequence[Entry], folder_bytes: int | None, width: int) -> list[Line]:
    titles = "JOB|USER?|START|>TIME|>GPUS?|>MEAN|>PEAK MEM?"
    if len({user for job in jobs for user in job.users}) > 1:
        titles = titles.replace("USER?", "USER")
    with_endings = any(job.ending for job in jobs)
    if with_endings:
        titles += "|ENDED"
    rows = [_text_row(job, with_endings) for job in jobs]
    total = counted(len(jobs), "recording")
    if folder_bytes is not None:
        total += f"; the folder takes {units.size(folder_bytes)}"
    hint = f"Add --job {jobs[0].array_job or jobs[0].id} for one report, or --all for every GPU."
    table = text_table(f"{titles}|COMMAND", rows, width)
    return [*table, [], [(f" {total}.", DIM)], [(f" {hint}", DIM)]]


def _text_row(job: Entry, with_ending: bool) -> list[object]:
    row: list[object] = [
        job.array_job or job.id,
        shorten(",".join(sorted(job.users)), 16) or None,
        units.date_and_time(job.start)[:16],
        units.age(job.end - job.start),
        job.gpu_count,
        units.percent(job.utilization_mean),
        units.size(job.memory_peak_bytes),
    ]
    if with_ending:
        row.append(job.ending and job.ending.brief)
    return [*row, job.command]


def as_json(jobs: Sequence[Entry], folder_bytes: int | None) -> bytes:
    listing = {
        "version": VERSION,
        "start": min(job.start for job in jobs),
        "end": jobs[0].end,
        "jobs": [{**_fields(job), "ending": job.ending} for job in jobs],
        "folder_bytes": folder_bytes,
    }
    return codec.encode(listing)


def as_csv(jobs: Sequence[Entry]) -> bytes:
    rows: list[list[object]] = [[*_fields(jobs[0]), *Ending.__struct_fields__]]
    for job in jobs:
        rows.append([*_fields(job).values(), *astuple(job.ending or Ending())])
    return csv_bytes(rows)


def _fields(job: Entry) -> dict[str, object]:
    return {
        "job": job.id,
        "array_job": job.array_job,
        "users": sorted(job.users),
        "hosts": sorted(job.hosts),
        "start": job.start,
        "end": job.end,
        "gpu_count": job.gpu_count,
        "utilization_mean_percent": job.utilization_mean and round(job.utilization_mean, 1),
        "memory_peak_bytes": job.memory_peak_bytes,
        "command": job.command,
    }
