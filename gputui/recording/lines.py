"""The lines of a recording, plain or gzipped. It may be cut, damaged or still growing."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from io import SEEK_CUR, BufferedReader, BytesIO

from gputui.base.errors import Failure
from gputui.base.units import MIB
from gputui.model import codec
from gputui.recording.extent import Extent, is_gzipped

GZIP_WBITS = 31
_CHUNK_BYTES = 8 * 1024
# A member larger than this is no batch, but a whole file that someone gzipped.
_HELD_BYTES = 8 * MIB


class Cut(Exception):
    pass


class Lines:
    def __init__(self, extent: Extent) -> None:
        self.position = 0  # in bytes, for progress
        self.resume_at = 0  # after the last whole member or line
        self._extent = extent
        self._lines_since_resume = 0

    def read(self) -> Iterator[bytes]:
        """The lines that earlier calls have not given.

        Raises Cut or zlib.error after the last good one.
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
                raise Cut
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
        inflater, text = zlib.decompressobj(GZIP_WBITS), b""
        while not inflater.eof:
            data = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
            fresh = inflater.decompress(data, MIB)
            if not data and not fresh:
                raise Cut
            self.position = file.tell()
            text += fresh
            holding = holding and len(text) <= _HELD_BYTES
            if not holding:
                *lines, text = text.split(b"\n")
                self._check_length(max([*lines, text], key=len))
                yield from lines
        file.seek(-len(inflater.unused_data), SEEK_CUR)
        yield from BytesIO(text)  # a third of the time of split()
