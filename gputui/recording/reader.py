"""Reads one recording, or the saved output of `--json --follow`."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import SEEK_CUR, BufferedReader, BytesIO
from pathlib import Path

from msgspec.structs import replace
from zlib_ng import zlib_ng

from gputui.base.clock import Instant, Steady
from gputui.base.errors import Failure
from gputui.base.units import MIB
from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.recording.extent import GZIP_WBITS, Extent, is_gzipped
from gputui.recording.format import HEADER_START, EndingLine, Header
from gputui.recording.spool import Spool

_SAMPLE_START = b'{"version":1,"time":"'  # times in UTC sort as their text does
_CHUNK_BYTES = 8 * 1024
# A member larger than this is no batch, but a whole file that someone gzipped.
_HELD_BYTES = 8 * MIB
_PREAMBLE_LINES = 20  # what a shell or a job script may have printed first
# The first line of indented JSON, and the jq filter that undoes it.
_INDENTED = {b"{": ".", b"[": "'.[]'"}


def neither_recording_nor_log(name: str) -> Failure:
    return Failure(
        f"{name} is not a gputui recording, nor a log of `nvidia-smi -l`, `nvidia-smi dmon` "
        "or `nvidia-smi --query-gpu=… --format=csv`. For a job's own log, use `gputui report --log`."
    )


class _Cut(Exception):
    pass


class _RecordingLines:
    """Plain or gzipped. The file may be cut, damaged or still growing."""

    def __init__(self, extent: Extent) -> None:
        self.position = 0  # in bytes, for progress
        self.resume_at = 0  # after the last whole member or line
        self._extent = extent
        self._lines_since_resume = 0

    def read(self) -> Iterator[bytes]:
        """The lines that earlier calls have not given.

        Raises _Cut or zlib_ng.error after the last good one.
        """
        with self._extent.open() as file:
            gzipped = is_gzipped(file)
            file.seek(self.resume_at)
            if gzipped:
                yield from self._gzipped(file)
            else:
                yield from self._plain(file)

    def _check_length(self, line: bytes) -> None:
        if len(line) > codec.MAX_LINE_BYTES:
            raise Failure(f"{self._extent.name}: {codec.LINE_TOO_LONG}")

    def _plain(self, file: BufferedReader) -> Iterator[bytes]:
        while line := file.readline(codec.MAX_LINE_BYTES + 1):
            self._check_length(line)
            self.position = file.tell()
            if line.endswith(b"\n"):
                self.resume_at = self.position
            elif line.startswith(b"{") and not line.rstrip().endswith(b"}"):
                raise _Cut
            yield line

    def _gzipped(self, file: BufferedReader) -> Iterator[bytes]:
        while file.peek(1):
            for number, line in enumerate(self._member(file)):
                if number >= self._lines_since_resume:
                    self._lines_since_resume += 1
                    yield line
            self.resume_at, self._lines_since_resume = file.tell(), 0

    def _member(self, file: BufferedReader) -> Iterator[bytes]:
        # A batch is held back until its checksum is known. The first member is never a batch.
        holding = self.resume_at > 0
        inflater, text = zlib_ng.decompressobj(GZIP_WBITS), b""
        while not inflater.eof:
            data = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
            fresh = inflater.decompress(data, MIB)
            if not data and not fresh:
                raise _Cut
            self.position = file.tell()
            text += fresh
            holding = holding and len(text) <= _HELD_BYTES
            if not holding:
                *lines, text = text.split(b"\n")
                self._check_length(max([*lines, text], key=len))
                yield from lines
        file.seek(-len(inflater.unused_data), SEEK_CUR)
        yield from BytesIO(text)  # a third of the time of split()


class Reader:
    def __init__(self, extent: Extent | Path, warn: Callable[[str], None]) -> None:
        if isinstance(extent, Path):
            extent = Extent.whole(extent)
        self.header: Header | None = None
        self.ending: Ending | None = None
        self.last_progress: Progress | None = None
        self._name = extent.name
        self._start = extent.start
        self._lines = _RecordingLines(extent)
        self._warn = warn
        self._recognized = False
        self._bad_lines = 0
        self._complaint = ""  # about the first of them that is JSON
        self._clocks: dict[str, Steady] = defaultdict(Steady)

    @property
    def position(self) -> int:
        return self._lines.position

    def read(self, since: float = 0) -> Iterator[Snapshot]:
        """The snapshots that earlier calls have not given. Those before `since` are not even decoded."""
        first_wanted = _SAMPLE_START + Instant(since).iso().encode()
        try:
            for line in self._lines.read():
                if since and _SAMPLE_START < line < first_wanted:
                    continue
                if snapshot := self._parse(line):
                    yield snapshot
        except _Cut:
            self._warn(f"{self._name} is cut short; using what comes before the cut")
        except zlib_ng.error:  # type: ignore[misc]  # its stub says that it is no class
            good_bytes = self._start + self._lines.resume_at
            self._warn(
                f"{self._name} is damaged after byte {good_bytes:,}; using what comes before"
            )
        except OSError as error:
            raise Failure(f"cannot read {self._name}: {error.strerror}") from None
        else:
            if not self._recognized:
                raise self._refusal()

    def _refusal(self) -> Failure:
        if not self._bad_lines:
            return Failure(f"{self._name} is not a gputui recording: it is empty")
        if self._complaint:
            return Failure(f"{self._name} is not a gputui recording: {self._complaint}")
        return neither_recording_nor_log(self._name)

    def _parse(self, line: bytes) -> Snapshot | None:
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line or line.isspace():
            return None
        try:
            if HEADER_START.match(line):
                self._begin(codec.decode_versioned(line, Header))
                last = codec.decode(line, EndingLine)
                self.ending = last.ending or self.ending
                self.last_progress = last.progress or self.last_progress
                return None
            snapshot = codec.decode_snapshot(line)
        except codec.TooNew as error:
            raise Failure(f"{self._name}: {error}") from None
        except codec.Unreadable as error:
            self._skip(line, str(error))
            return None
        self._recognized = True
        moment = self._clocks[snapshot.host](snapshot.time)
        if moment == snapshot.time:
            return snapshot
        return replace(snapshot, time=moment)

    def _begin(self, header: Header) -> None:
        # Joined recordings are split before they are read. What slips through must not pass for
        # this one's.
        if self.header not in (None, header):
            raise Failure(
                f"{self._name} goes on with another recording. Try `zcat -f FILE | gputui report -`."
            )
        self.header, self._recognized = header, True

    def _skip(self, line: bytes, reason: str) -> None:
        if not self._recognized and (jq_filter := _INDENTED.get(line.rstrip())):
            raise Failure(
                f"{self._name} is pretty-printed JSON, and gputui reads one sample to a line. "
                f"Try `jq -c {jq_filter} FILE | gputui report -`."
            )
        self._bad_lines += 1
        if line.startswith(b"{"):
            self._complaint = self._complaint or reason
        if self._recognized or line.startswith(b'{"version"'):
            self._warn(f"{self._name} has lines that are not samples; skipping them")
        if not self._recognized and self._bad_lines > _PREAMBLE_LINES:
            raise self._refusal()


class SpoolReader:
    """Gives snapshots that were read earlier, as if they were a file of that size."""

    def __init__(
        self, snapshots: Spool[Snapshot], size: int, header: Header | None, ending: Ending | None
    ) -> None:
        self.header = header
        self.ending = ending
        self.last_progress: Progress | None = None
        self.position = 0
        self._snapshots = snapshots
        self._size = size

    def read(self) -> Iterator[Snapshot]:
        for number, snapshot in enumerate(self._snapshots, 1):
            self.position = self._size * number // self._snapshots.count
            yield snapshot
