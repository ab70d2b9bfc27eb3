"""Each process column, declared once. The table, sorting and --sort all read this list."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from gputui.base import units
from gputui.base.text import shorten_middle
from gputui.model.process import Process, ProcessKey

RowKey = tuple[str, ProcessKey]
ESSENTIAL = 100
_NO_INSTANCE = -1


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
        if value is None:
            return units.UNKNOWN
        return self.show(value)


def _field(key: str) -> Callable[[Row], Any]:
    return attrgetter(f"process.{key}")


def _figure(
    name: str, title: str, key: str, keep: int, width: int, show: Callable[[Any], str]
) -> Column:
    return Column(
        name,
        title,
        _field(key),
        keep,
        width,
        show,
        right=True,
        largest_first=True,
        csv_key=key,
    )


def _of_workers(
    name: str, title: str, key: str, keep: int, width: int, show: Callable[[Any], str]
) -> Column:
    """Blank for a process with no workers, so that the column is left out where nothing has any."""

    def value(row: Row) -> Any:
        if not row.process.worker_count:
            return None
        return getattr(row.process, key)

    return _figure(name, title, key, keep, width, show)._replace(value=value)


def _place(row: Row) -> tuple[int, int]:
    process = row.process
    if process.instance is None:
        return process.gpu, _NO_INSTANCE
    return process.gpu, process.instance


def _device(place: tuple[int, int]) -> str:
    gpu, instance = place
    if instance == _NO_INSTANCE:
        return str(gpu)
    return f"{gpu}:{instance}"


def _job(row: Row) -> str | None:
    return row.process.array_job or row.process.job or row.process.container


def _command(row: Row) -> str | None:
    return row.process.title or None


class _HowFar(NamedTuple):
    share: float  # by which it sorts
    text: str


def _how_far(row: Row) -> _HowFar | None:
    progress = row.process.progress
    if progress is None:
        return None
    return _HowFar(progress.job_share or 0, progress.brief())


def _name(text: str) -> str:
    return shorten_middle(text, 16)


HOST = Column("host", "HOST", attrgetter("host"), 85, show=_name)
PID = Column("pid", "PID", _field("pid"), ESSENTIAL, right=True, csv_key="pid")
USER = Column("user", "USER", _field("user"), ESSENTIAL, csv_key="user")
JOB = Column("job", "JOB", _job, 60, show=_name, csv_key="job")
RANK = Column("rank", "RANK", _field("rank"), 40, right=True, csv_key="rank")
GPU = Column("gpu", "GPU", _place, 90, show=_device, right=True, csv_key="gpu")
TYPE = Column("type", "TYPE", _field("type"), 10, csv_key="type")
UTILIZATION = _figure("util", "GPU%", "utilization_percent", 70, 4, units.number)
MEMORY = _figure("mem", "GPU MEM", "gpu_memory_bytes", 80, 7, units.size)
CPU = _figure("cpu", "CPU%", "cpu_percent", 50, 5, units.number)
WORKERS = _of_workers("workers", "WORKERS", "worker_count", 8, 3, units.number)
WORKER_CPU = _of_workers("wcpu", "W.CPU%", "worker_cpu_percent", 15, 5, units.number)
WORKER_READ = _of_workers("wread", "W.READ", "worker_read_bytes_per_second", 4, 7, units.rate)
WORKERS_BLOCKED = _of_workers("wblocked", "W.BLOCKED", "workers_blocked", 2, 3, units.number)
RAM = _figure("ram", "RAM", "host_memory_bytes", 20, 5, units.size)
TIME = _figure("time", "TIME", "running_seconds", 30, 6, units.age)
PROGRESS = Column("progress", "PROGRESS", _how_far, 75, show=attrgetter("text"), largest_first=True)
COMMAND = Column("command", "COMMAND", _command, ESSENTIAL, csv_key="command")
COLUMNS = (
    HOST,
    PID,
    USER,
    JOB,
    RANK,
    GPU,
    TYPE,
    UTILIZATION,
    MEMORY,
    CPU,
    WORKERS,
    WORKER_CPU,
    WORKER_READ,
    WORKERS_BLOCKED,
    RAM,
    TIME,
    PROGRESS,
    COMMAND,
)

_OTHER_NAMES = {"memory": "mem", "gpumemory": "mem", "utilization": "util", "cmd": "command"}


def _letters(text: str) -> str:
    spelled_out = text.casefold().replace("%", "percent")
    return "".join(filter(str.isalnum, spelled_out))


def column_named(text: str) -> Column | None:
    """By its name, its title or its JSON key, in any case."""
    typed = _letters(text)
    typed = _OTHER_NAMES.get(typed, typed)
    for column in COLUMNS:
        names = (column.name, column.title, column.csv_key or column.name)
        if typed in map(_letters, names):
            return column
    return None
