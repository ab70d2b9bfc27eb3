"""Tells from a file's first lines whether it is a log of nvidia-smi, and in which form."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, cast

from gputui.base.errors import Failure
from gputui.recording.extent import Extent, is_gzipped
from gputui.recording.nvidia_smi import tables, values
from gputui.recording.nvidia_smi.fields import Layout

_LONGEST_LINE = 8192
_SEARCHED_CHARACTERS = 1_000_000  # a job may print much before its first table
_ENOUGH_TABLES = 20
_ENOUGH_ROWS = 200
_OWN_LINE = re.compile(r'\{.*"(gputui-recording"|gpus": ?\[)')
_ROW = re.compile(r"(?![{\s])(.*, ?)?(\d+(\.\d+)?( ?(%|W|MiB|MHz))?|\[N/A\]) ?(,|$)")


class Hints(NamedTuple):
    """What the user says about a log that does not say it itself."""

    fields: Layout | None = None
    interval: float | None = None


class Log(NamedTuple):
    extent: Extent
    host: str
    is_csv: bool
    hints: Hints


def text_lines(file: io.BufferedReader, warn: Callable[[str], None]) -> Iterator[str]:
    binary = gzip.GzipFile(fileobj=file) if is_gzipped(file) else file
    try:
        encoding = json.detect_encoding(binary.peek(4))  # PowerShell writes UTF-16
        text = io.TextIOWrapper(cast("BinaryIO", binary), encoding, errors="replace")
        try:
            yield from iter(partial(text.readline, _LONGEST_LINE), "")
        finally:
            text.detach()  # or it would close the file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        warn("is cut short or damaged; using what comes before")


class _Survey:
    def __init__(self, has_header: bool) -> None:
        self.has_header = has_header
        self.lists_processes = False
        self.tables = 0
        self.rows = 0
        self.other_lines = 0
        self._characters = 0

    def add(self, line: str) -> None:
        self._characters += len(line)
        if tables.TITLE in line:
            self.tables += 1
        elif "used_gpu_memory" in line:
            self.lists_processes = True
        elif line.isspace() or values.moment_in_banner(line):
            return
        elif _ROW.match(line.rstrip()):
            self.rows += 1
        elif Layout.of_header(line):
            self.has_header = True
        else:
            self.other_lines += 1

    @property
    def is_enough(self) -> bool:
        if self.has_header and self.rows > _ENOUGH_ROWS:
            return True
        return self.tables > _ENOUGH_TABLES or self._characters > _SEARCHED_CHARACTERS


def recognize(extent: Extent, host: str, hints: Hints) -> Log | None:
    """None if it looks like neither form.

    Of a job's output that holds both, the looped one counts.
    """
    survey = _Survey(has_header=hints.fields is not None)
    for line in text_lines(extent.open(), lambda _: None):
        if _OWN_LINE.match(line):
            return None
        survey.add(line)
        if survey.is_enough:
            break
    if survey.has_header and survey.rows >= survey.tables:
        return Log(extent, host, is_csv=True, hints=hints)
    if survey.tables:
        return Log(extent, host, is_csv=False, hints=hints)
    if survey.lists_processes:
        raise Failure(
            f"{extent.name} is from --query-compute-apps, which has no readings of GPUs. Log with --query-gpu instead."
        )
    if survey.rows > survey.other_lines:
        raise Failure(
            f"{extent.name} has no header that names nvidia-smi's fields. "
            "If it is nvidia-smi's CSV, name them in the order of its columns, "
            "such as --query-gpu timestamp,index,utilization.gpu,memory.used"
        )
    return None
