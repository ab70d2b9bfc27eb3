"""The bytes of one recording or log: a whole file, or its share of files that were joined."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

GZIP_MAGIC = b"\x1f\x8b"
GZIP_WBITS = 31
_BUFFER_BYTES = 32 * 1024


class Extent(NamedTuple):
    path: Path
    name: str  # for messages; a pipe's path is only that of its copy
    start: int = 0
    end: int | None = None  # None follows the file as it grows

    @classmethod
    def whole(cls, path: Path) -> Extent:
        return cls(path, str(path))

    def size(self) -> int:
        end = self.end or self.path.stat().st_size
        return end - self.start

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reopened(self), _BUFFER_BYTES)


def is_gzipped(file: io.BufferedReader) -> bool:
    return file.peek(2).startswith(GZIP_MAGIC)


class _Reopened(io.RawIOBase):
    """Holds no descriptor between reads, since a job may have more files than a process may open."""

    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        self._position = offset
        return offset

    def readinto(self, buffer: WriteableBuffer) -> int:
        extent, room = self._extent, memoryview(buffer)
        offset = extent.start + self._position
        if extent.end is not None:
            room = room[: max(extent.end - offset, 0)]
        with extent.path.open("rb", buffering=0) as file:
            file.seek(offset)
            count = file.readinto(room)
        self._position += count
        return count
