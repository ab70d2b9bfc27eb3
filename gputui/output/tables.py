"""CSV. Column names are the JSON keys."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence

from gputui.clock import Instant
from gputui.fields import COLUMNS
from gputui.model import Gpu, Process, Snapshot
from gputui.query import Order

_SHOWN = [column.csv_key for column in COLUMNS if column.csv_key]
KEYS = {
    "gpus": [key for key in Gpu.__struct_fields__ if key != "instances"],
    "processes": [*_SHOWN, *(key for key in Process.__struct_fields__ if key not in _SHOWN)],
}


def _cell(value: object) -> object:
    if isinstance(value, Instant):
        return value.iso()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (tuple, list)):
        value = " ".join(map(str, value))
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value  # a spreadsheet would run it as a formula
    return value


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode()


def csv_header(table: str) -> bytes:
    return csv_bytes([["time", "host", *KEYS[table]]])


def csv_rows(snapshot: Snapshot, table: str, order: Order) -> bytes:
    items: Sequence[object] = snapshot.gpus if table == "gpus" else [row.process for row in order.rows([snapshot])]
    return csv_bytes([snapshot.time, snapshot.host, *(getattr(item, key) for key in KEYS[table])] for item in items)
