"""Reads one file: a recording, or saved `--json --follow` output. It may be cut, damaged or still growing."""

from __future__ import annotations

import codecs
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from gputui.base.clock import Steady
from gputui.base.errors import Failure
from gputui.base.units import MIB
from gputui.model import codec
from gputui.model.snapshot import Snapshot
from gputui.recording.format import FORMAT, Header

_GZIP = b"\x1f\x8b"
_HEADER = re.compile(rf'\s*{{\s*"format"\s*:\s*"{FORMAT}"'.encode())
_CHUNK_BYTES = 16 * 1024
_HELD_BYTES = 8 * MIB  # a member larger than this is no batch, but a whole file that someone gzipped
_PREAMBLE_LINES = 20  # what a shell or a job script may have printed first


class _Cut(Exception):
    pass


class Reader:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path = path
        self.header: Header | None = None
        self.position = 0  # bytes of the file, for progress
        self._warn = warn
        self._resume_at = 0  # after the last whole member or line
        self._lines_since_resume = 0
        self._recognized = False
        self._bad_lines = 0
        self._first_error = ""  # about the first of them
        self._clocks: dict[str, Steady] = defaultdict(Steady)

    def read(self) -> Iterator[Snapshot]:
        """The snapshots that earlier calls have not given."""
        try:
            with self.path.open("rb") as file:
                gzipped = file.read(2) == _GZIP
                file.seek(self._resume_at)
                for line in self._gzipped_lines(file) if gzipped else self._plain_lines(file):
                    if snapshot := self._parse(line):
                        yield snapshot
        except _Cut:
            self._warn(f"{self.path} is cut short; using what comes before the cut")
        except zlib.error:
            self._warn(f"{self.path} is damaged after byte {self._resume_at:,}; using what comes before")
        except OSError as error:
            raise Failure(f"cannot read {self.path}: {error.strerror}") from None
        else:
            if not self._recognized:
                raise self._refusal(self._first_error or "it is empty")

    def _refusal(self, reason: str) -> Failure:
        return Failure(f"{self.path} is not a gputui recording: {reason}")

    def _check_length(self, line: bytes) -> None:
        if len(line) > codec.MAX_LINE_BYTES:
            raise Failure(f"{self.path}: {codec.LINE_TOO_LONG}")

    def _plain_lines(self, file: BinaryIO) -> Iterator[bytes]:
        while line := file.readline(codec.MAX_LINE_BYTES + 1):
            self._check_length(line)
            self.position = file.tell()
            if line.endswith(b"\n"):
                self._resume_at = self.position
            elif self._recognized and not line.rstrip().endswith(b"}") and line.strip():
                raise _Cut
            yield line

    def _gzipped_lines(self, file: BinaryIO) -> Iterator[bytes]:
        while file.read(1):
            file.seek(self._resume_at)
            # A batch is held back until its checksum is known. A file's first member is never a batch.
            for number, line in enumerate(self._member(file, _HELD_BYTES if self._resume_at else 0)):
                if number >= self._lines_since_resume:
                    self._lines_since_resume += 1
                    yield line
            self._resume_at, self._lines_since_resume = file.tell(), 0

    def _member(self, file: BinaryIO, hold_bytes: int) -> Iterator[bytes]:
        inflater, text = zlib.decompressobj(wbits=31), b""
        while not inflater.eof:
            data = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
            fresh = inflater.decompress(data, MIB)
            if not data and not fresh:
                raise _Cut
            self.position = file.tell()
            text += fresh
            if len(text) > hold_bytes:
                *lines, text = text.split(b"\n")
                hold_bytes = 0
                self._check_length(max([*lines, text], key=len))
                yield from lines
        file.seek(-len(inflater.unused_data), 1)
        yield from text.split(b"\n")

    def _parse(self, line: bytes) -> Snapshot | None:
        if not self._recognized:
            line = line.removeprefix(codecs.BOM_UTF8)
        if not line or line.isspace():
            return None
        try:
            if _HEADER.match(line):
                header = codec.decode_versioned(line, Header)
                self.header, self._recognized = self.header or header, True
                return None
            snapshot = codec.decode_snapshot(line)
        except codec.TooNew as error:
            raise Failure(f"{self.path}: {error}") from None
        except codec.Unreadable as error:
            self._bad_lines += 1
            self._first_error = self._first_error or str(error)
            if self._recognized or line.startswith(b'{"version"'):
                self._warn(f"{self.path} has lines that are not samples; skipping them")
            if not self._recognized and self._bad_lines > _PREAMBLE_LINES:
                raise self._refusal(self._first_error) from None
            return None
        self._recognized = True
        moment = self._clocks[snapshot.host](snapshot.time)
        return snapshot if moment == snapshot.time else replace(snapshot, time=moment)
