"""The list of recorded jobs, as text."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.recording.summary import Entry
from gputui.render.line import DIM, Line
from gputui.render.text_table import text_table


def listing_lines(entries: Sequence[Entry], width: int) -> list[Line]:
    rows = [
        [
            entry.array_job or entry.id,
            shorten(",".join(sorted(entry.users)), 16) or None,
            units.date_and_time(entry.start)[:16],
            units.age(entry.end - entry.start),
            len(entry.gpus),
            units.percent(entry.utilization_mean),
            units.size(entry.memory_peak_bytes),
            entry.command,
        ]
        for entry in entries
    ]
    hint = f" {counted(len(entries), 'recording')}. Add --job {rows[0][0]} for one report, or --all for every GPU."
    return [*text_table("JOB|USER|START|>TIME|>GPUS|>MEAN|>PEAK MEM|COMMAND", rows, width), [], [(hint, DIM)]]
