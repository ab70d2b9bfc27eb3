"""Each process column, declared once. The table, sorting, --sort and CSV all read this list."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from gputui.base import units
from gputui.base.text import shorten_middle
from gputui.model.process import Process, ProcessKey

RowKey = tuple[str, ProcessKey]
ESSENTIAL = 100


class Row(NamedTuple):
    host: str
    process: Process
    mine: bool

    @property
    def key(self) -> RowKey:
        return (self.host, self.process.key)


class Column(NamedTuple):
    name: str  # as typed after --sort
    title: str
    value: Callable[[Row], Any]
    keep: int  # the lowest go first when the terminal is narrow
    width: int = 0  # 0 fits the widest value
    show: Callable[[Any], str] = str
    right: bool = False
    largest_first: bool = False
    csv_key: str | None = None  # the JSON key that holds its value

    def text(self, row: Row) -> str:
        value = self.value(row)
        return units.UNKNOWN if value is None else self.show(value)


def _figure(name: str, title: str, key: str, keep: int, width: int, show: Callable[[Any], str]) -> Column:
    return Column(name, title, lambda row: getattr(row.process, key), keep, width, show, True, True, key)


def _device(place: tuple[int, int]) -> str:
    gpu, instance = place
    return str(gpu) if instance < 0 else f"{gpu}:{instance}"


def _place(row: Row) -> tuple[int, int]:
    return row.process.gpu, -1 if row.process.instance is None else row.process.instance


def _job(row: Row) -> str | None:
    return row.process.array_job or row.process.job or row.process.container


def _name(text: str) -> str:
    return shorten_middle(text, 16)


HOST = Column("host", "HOST", lambda row: row.host, 85, show=_name)
PID = Column("pid", "PID", lambda row: row.process.pid, ESSENTIAL, right=True, csv_key="pid")
USER = Column("user", "USER", lambda row: row.process.user, ESSENTIAL, show=_name, csv_key="user")
TYPE = Column("type", "TYPE", lambda row: row.process.type, 10, csv_key="type")
COMMAND = Column("command", "COMMAND", lambda row: row.process.short_command or None, ESSENTIAL, csv_key="command")
COLUMNS = (
    HOST,
    PID,
    USER,
    Column("job", "JOB", _job, 60, show=_name, csv_key="job"),
    Column("gpu", "GPU", _place, 90, show=_device, right=True, csv_key="gpu"),
    TYPE,
    _figure("util", "GPU%", "utilization_percent", 70, 4, units.number),
    _figure("mem", "GPU MEM", "gpu_memory_bytes", 80, 7, units.size),
    _figure("cpu", "CPU%", "cpu_percent", 50, 5, units.number),
    _figure("ram", "RAM", "host_memory_bytes", 20, 5, units.size),
    _figure("time", "TIME", "running_seconds", 30, 6, units.age),
    COMMAND,
)


_OTHER_NAMES = {"memory": "mem", "gpumemory": "mem", "utilization": "util", "cmd": "command"}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold().replace("%", "percent")))


def column_named(text: str) -> Column | None:
    """By its name, its title or its JSON key, in any case."""
    typed = _letters(text)
    typed = _OTHER_NAMES.get(typed, typed)
    for column in COLUMNS:
        if typed in {_letters(word) for word in (column.name, column.title, column.csv_key) if word}:
            return column
    return None
