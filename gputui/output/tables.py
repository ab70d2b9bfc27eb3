"""CSV. Column names are the JSON keys."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

from gputui.base.clock import Instant
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.model.table import Order

# Scripts count on the columns' places. These come first, and other fields follow in their own order.
_FIRST_PROCESS_KEYS = [
    *("pid", "user", "job", "gpu", "type", "utilization_percent", "gpu_memory_bytes"),
    *("cpu_percent", "host_memory_bytes", "running_seconds", "command"),
]
_NESTED_KEYS = ("instances",)
_KEYS = {
    "gpus": [key for key in Gpu.__struct_fields__ if key not in _NESTED_KEYS],
    "processes": list(dict.fromkeys([*_FIRST_PROCESS_KEYS, *Process.__struct_fields__])),
}


def _columns(key: str) -> list[str]:
    if key == "progress":
        return [f"progress_{part}" for part in Progress.__struct_fields__]
    return [key]


def _values(item: object, key: str) -> list[object]:
    value = getattr(item, key)
    if key == "progress":
        return [getattr(value, part, None) for part in Progress.__struct_fields__]
    return [value]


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
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def csv_header(table: str) -> bytes:
    columns = chain.from_iterable(map(_columns, _KEYS[table]))
    return csv_bytes([["time", "host", *columns]])


def csv_rows(snapshot: Snapshot, table: str, order: Order) -> bytes:
    items: Sequence[object] = snapshot.gpus
    if table == "processes":
        items = [row.process for row in order.rows([snapshot])]
    rows = []
    for item in items:
        values = chain.from_iterable(_values(item, key) for key in _KEYS[table])
        rows.append([snapshot.time, snapshot.host, *values])
    return csv_bytes(rows)
