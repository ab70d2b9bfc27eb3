"""Recognizes a log of nvidia-smi, and reads it as snapshots."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import BinaryIO, NamedTuple, cast

from gputui.base.errors import Failure
from gputui.base.text import counted
from gputui.model.snapshot import Snapshot
from gputui.recording.extent import Extent, is_gzipped
from gputui.recording.nvidia_smi import tables, timing, values
from gputui.recording.nvidia_smi.fields import Layout
from gputui.recording.nvidia_smi.rounds import rounds_of
from gputui.recording.nvidia_smi.rows import RowParser
from gputui.recording.nvidia_smi.sample import Losses, Sample

_LONGEST_LINE = 8192
_SEARCHED_CHARACTERS = 1_000_000  # a job may print much before its first table
_ENOUGH_ROUNDS = 20
_SAMPLE = re.compile(r'\{.*"(gputui-recording"|gpus": ?\[)')
_ROW = re.compile(r"(?![{\s])(.*, ?)?(\d+(\.\d+)?( ?(%|W|MiB|MHz))?|\[N/A\]) ?(,|$)")
_EXAMPLE = "--query-gpu timestamp,index,utilization.gpu,memory.used"


class Hints(NamedTuple):
    """What the user says about a log that does not say it itself."""

    fields: Layout | None = None
    interval: float | None = None


class Log(NamedTuple):
    extent: Extent
    host: str
    is_csv: bool
    hints: Hints


def _lines(file: io.BufferedReader, warn: Callable[[str], None]) -> Iterator[str]:
    binary = gzip.GzipFile(fileobj=file) if is_gzipped(file) else file
    try:
        encoding = json.detect_encoding(binary.peek(4))  # PowerShell writes UTF-16
        text = io.TextIOWrapper(cast("BinaryIO", binary), encoding, errors="replace")
        try:
            yield from iter(partial(text.readline, _LONGEST_LINE), "")
        finally:
            text.detach()
    except (EOFError, zlib.error, gzip.BadGzipFile):
        warn("is cut short or damaged; using what comes before")


def recognize(extent: Extent, host: str, hints: Hints) -> Log | None:
    """None if the file looks like neither form. A job's output may hold both, and then the looped one counts."""
    header, lists_processes = hints.fields, False
    table_count = row_count = line_count = searched = 0
    for line in _lines(extent.open(), lambda _: None):
        if _SAMPLE.match(line):
            return None
        if line.startswith("pid, ") or ", used_gpu_memory" in line:
            lists_processes = True
        header = header or Layout.of_header(line)
        if tables.TITLE in line:
            table_count += 1
        elif _ROW.match(line.rstrip()) and (header or not table_count):
            row_count += 1
        line_count += not line.isspace() and not values.moment_in_banner(line)
        searched += len(line)
        if searched > _SEARCHED_CHARACTERS or table_count > _ENOUGH_ROUNDS or (header and row_count > 200):
            break
    if header and row_count >= table_count:
        return Log(extent, host, True, hints)
    if table_count:
        return Log(extent, host, False, hints)
    if lists_processes:
        raise Failure(f"{extent.name} is from --query-compute-apps, which has no readings of GPUs. Log --query-gpu.")
    if row_count > line_count / 2:
        raise Failure(
            f"{extent.name} has no header that names nvidia-smi's fields. If it is nvidia-smi's CSV, "
            f"name them in the order of its columns, such as {_EXAMPLE}"
        )
    return None


class LogReader:
    header = None
    ending = None

    def __init__(self, log: Log, warn: Callable[[str], None]) -> None:
        self._log = log
        self._warn = warn
        self._file = log.extent.open()

    @property
    def position(self) -> int:
        return self._file.tell()

    def read(self) -> Iterator[Snapshot]:
        """From the start, each time."""
        losses = Losses()
        try:
            ordered = timing.in_order(self._timed(losses), losses)
            yield from timing.snapshots_of(ordered, self._log.host)
        except OSError as error:
            raise Failure(f"cannot read {self._log.extent.name}: {error.strerror}") from None
        self._tell(losses)

    def _say(self, message: str) -> None:
        self._warn(f"{self._log.extent.name} {message}")

    def _samples(self, losses: Losses) -> Iterator[Sample]:
        self._file.seek(0)
        lines = _lines(self._file, self._say)
        if self._log.is_csv:
            rows = RowParser(self._log.hints.fields, losses).read(lines)
            return rounds_of(rows, losses)
        return tables.tables_in(lines, losses)

    def _timed(self, losses: Losses) -> Iterator[timing.Timed]:
        samples = self._samples(losses)
        head = list(islice(samples, 2))  # the first may have lost its time to a cut
        if not head:
            reason = losses.first_reason or "it ends after its header"
            raise Failure(f"{self._log.extent.name} has no readings that can be used: {reason}.")
        if all(sample.time is None for sample in head):
            yield from self._evenly_spaced(chain(head, samples))
            return
        for arrival, sample in enumerate(chain(head, samples)):
            if sample.time is None:
                losses.untimed_samples += 1
            else:
                yield timing.Timed(sample.time, arrival, sample)

    def _evenly_spaced(self, samples: Iterator[Sample]) -> Iterator[timing.Timed]:
        """The last sample is taken to be from when the file was last written."""
        extent, interval = self._log.extent, self._log.hints.interval
        if interval is None:
            raise Failure(f"{extent.name} has no times. Give the seconds between its samples, such as -n 5.")
        sample_count = sum(1 for _ in LogReader(self._log, lambda _: None)._samples(Losses()))
        start = max(extent.path.stat().st_mtime - (sample_count - 1) * interval, interval)
        for arrival, sample in enumerate(samples):
            yield timing.Timed(start + arrival * interval, arrival, sample)

    def _tell(self, losses: Losses) -> None:
        if losses.lines:
            self._say(f"has {counted(losses.lines, 'torn or foreign line')}, skipped ({losses.first_reason})")
        if losses.unplaced_rows:
            self._say(f"has {counted(losses.unplaced_rows, 'row')} of an unknown GPU in torn rounds, skipped")
        if losses.untimed_samples:
            self._say(f"has {counted(losses.untimed_samples, 'sample')} with no time, skipped")
        if losses.steps_back:
            times = counted(losses.steps_back, "time")
            self._say(f"steps back in time {times}. If several jobs wrote to it, its figures mix theirs.")
        if losses.assumed_one_gpu:
            self._say("has neither times nor an index to tell GPUs apart, so it is read as one GPU")
