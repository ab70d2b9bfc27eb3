"""Tells from a file's first lines whether it is a recording or a log of nvidia-smi, and in which form."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple, cast

from gputui.base.errors import Failure
from gputui.recording.extent import Extent, is_gzipped
from gputui.recording.nvidia_smi import tables, values
from gputui.recording.nvidia_smi.fields import LogColumns

# What `srun --label`, pdsh and clush put before each line.
LABEL = re.compile(r" *(\w[\w.-]{0,63}):(?: |$)(.*)", re.DOTALL | re.ASCII)

_LONGEST_LINE = 8192
# A job may print much before its first table.
_SEARCHED_CHARACTERS = 1_000_000
_SEARCHED_LINES = 50_000
_ENOUGH_TABLES = 20
_ENOUGH_ROWS = 200
_PREAMBLE_LINES = 100  # before a recording's first line
_OWN_LINE = re.compile(r'\ufeff?\{.*"(gputui-recording"|gpus": ?\[)')
# An indented line is no row, but `cut -d, -f2-` leaves one space.
_CSV_ROW = re.compile(
    r' ?(?![{\s])(.*[,;\t][ "]*)?(\d+(\.\d+)?( ?(%|W|[MG]iB|MHz))?|\[N/A\])[ "]?([,;\t]|$)'
)
_DMON_ROW = re.compile(r"\s*[\d:]+(\s+[\d:-]+){2,}$")


class LogHints(NamedTuple):
    """What the user says about a log that does not say it itself."""

    fields: LogColumns | None = None
    interval: float | None = None


class LogForm(Enum):
    ROWS = auto()  # --query-gpu and dmon
    TABLES = auto()


class LineKind(Enum):
    TABLE = auto()  # its first line
    HEADER = auto()
    PROCESS_HEADER = auto()
    ROW = auto()
    DATE = auto()
    BLANK = auto()
    OTHER = auto()


def text_lines(
    file: io.BufferedReader,
    warn: Callable[[str], None] = lambda _: None,
    progress: Callable[[int], None] = lambda _: None,
) -> Iterator[str]:
    binary = gzip.GzipFile(fileobj=file) if is_gzipped(file) else file
    try:
        encoding = json.detect_encoding(binary.peek(4))  # PowerShell writes UTF-16
        text = io.TextIOWrapper(cast("BinaryIO", binary), encoding, errors="replace")
        for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), "")):
            if number % 1000 == 0:
                progress(file.tell())
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile):
        warn("is cut short or damaged; using what comes before")


def kind_of(line: str) -> LineKind:
    if tables.TITLE in line:
        return LineKind.TABLE
    if "used_gpu_memory" in line or (line.startswith("#") and " pid " in line and " sm " in line):
        return LineKind.PROCESS_HEADER
    if not line.strip():
        return LineKind.BLANK
    if values.moment_in_banner(line):
        return LineKind.DATE
    if _CSV_ROW.match(line.rstrip()) or _DMON_ROW.match(line.rstrip()):
        return LineKind.ROW
    if LogColumns.of_header(line):
        return LineKind.HEADER
    return LineKind.OTHER


def is_recording(extent: Extent) -> bool:
    lines = islice(text_lines(extent.open()), _PREAMBLE_LINES)
    return any(map(_OWN_LINE.match, lines))


def _first_kinds(extent: Extent) -> Counter[LineKind]:
    kinds: Counter[LineKind] = Counter()
    characters = 0
    for line in islice(text_lines(extent.open()), _SEARCHED_LINES):
        labelled = LABEL.fullmatch(line)
        kind = kind_of(labelled[2] if labelled else line)
        if labelled and kind is LineKind.ROW and not labelled[2].strip().strip("0123456789."):
            kind = LineKind.OTHER  # as in `loss: 0.25`
        kinds[kind] += 1
        characters += len(line)
        if kinds[LineKind.HEADER] and kinds[LineKind.ROW] > _ENOUGH_ROWS:
            break
        if kinds[LineKind.TABLE] > _ENOUGH_TABLES or characters > _SEARCHED_CHARACTERS:
            break
    return kinds


def form_of_log(extent: Extent, hints: LogHints) -> LogForm | None:
    """None if it is no log. Of a job's output that holds both forms, the looped one counts."""
    kinds = _first_kinds(extent)
    row_count, table_count = kinds[LineKind.ROW], kinds[LineKind.TABLE]
    has_columns = kinds[LineKind.HEADER] or (hints.fields and row_count)
    if has_columns and row_count >= table_count:
        return LogForm.ROWS
    if table_count:
        return LogForm.TABLES
    if kinds[LineKind.PROCESS_HEADER]:
        raise Failure(
            f"{extent.name} is from --query-compute-apps or pmon, which have no readings of GPUs. "
            "Log with --query-gpu or dmon instead."
        )
    if row_count > kinds[LineKind.OTHER]:
        raise Failure(
            f"{extent.name} has no header that names nvidia-smi's fields. "
            "If it is nvidia-smi's CSV, name them in the order of its columns, "
            "such as --query-gpu timestamp,index,utilization.gpu,memory.used"
        )
    return None
