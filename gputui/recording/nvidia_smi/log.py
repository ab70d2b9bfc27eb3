"""Reads a log of nvidia-smi as snapshots."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice

from gputui.base.errors import Failure
from gputui.base.text import counted
from gputui.model.snapshot import Snapshot
from gputui.recording.nvidia_smi import tables, timing
from gputui.recording.nvidia_smi.recognition import Log, text_lines
from gputui.recording.nvidia_smi.rounds import rounds_of
from gputui.recording.nvidia_smi.rows import RowParser
from gputui.recording.nvidia_smi.sample import Losses, Sample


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
        lines = text_lines(self._file, self._say)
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
            raise Failure(
                f"{extent.name} has no times. Give the seconds between its samples, such as -n 5."
            )
        sample_count = sum(1 for _ in LogReader(self._log, lambda _: None)._samples(Losses()))
        start = max(extent.path.stat().st_mtime - (sample_count - 1) * interval, interval)
        for arrival, sample in enumerate(samples):
            yield timing.Timed(start + arrival * interval, arrival, sample)

    def _tell(self, losses: Losses) -> None:
        if losses.lines:
            lines = counted(losses.lines, "torn or foreign line")
            self._say(f"has {lines}, skipped ({losses.first_reason})")
        if losses.unplaced_rows:
            rows = counted(losses.unplaced_rows, "row")
            self._say(f"has {rows} of an unknown GPU in torn rounds, skipped")
        if losses.untimed_samples:
            self._say(f"has {counted(losses.untimed_samples, 'sample')} with no time, skipped")
        if losses.steps_back:
            times = counted(losses.steps_back, "time")
            self._say(
                f"steps back in time {times}. If several jobs wrote to it, its figures mix theirs."
            )
        if losses.assumed_one_gpu:
            self._say("has neither times nor an index to tell GPUs apart, so it is read as one GPU")
