"""Finds where each recording begins in a file that was joined with `cat`."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from itertools import islice

from gputui.base.units import MIB
from gputui.recording.extent import GZIP_MAGIC, Extent, is_gzipped
from gputui.recording.format import HEADER_START
from gputui.recording.lines import GZIP_WBITS

_MEMBER_START = re.compile(GZIP_MAGIC + b"\x08")
_OVERLAP_BYTES = 256  # more than any match is long
_PROBED_BYTES = 1024
_LONGEST_HEADER_BYTES = 64 * 1024


def _offsets(pattern: re.Pattern[bytes], file: BufferedIOBase) -> Iterator[int]:
    tail, tail_offset = b"", 0
    while chunk := file.read(MIB):
        data = tail + chunk
        for found in pattern.finditer(data):
            if found.end() > len(tail):
                yield tail_offset + found.start()
        tail = data[-_OVERLAP_BYTES:]
        tail_offset += len(data) - len(tail)


def _inflated(packed: bytes, most: int) -> bytes:
    try:
        return zlib.decompressobj(GZIP_WBITS).decompress(packed, most)
    except zlib.error:
        return b""


def _header_offsets(extent: Extent) -> Iterator[int]:
    """A header is a gzip member of its own, so it is found without unpacking the rest, and after damage too."""
    file = extent.open()
    if not is_gzipped(file):
        yield from _offsets(HEADER_START, file)
        return
    probe = extent.open()
    for offset in _offsets(_MEMBER_START, file):
        probe.seek(offset)
        if HEADER_START.match(_inflated(probe.read(_PROBED_BYTES), _OVERLAP_BYTES)):
            yield offset


def split(whole: Extent) -> list[Extent]:
    starts = sorted({0, *_header_offsets(whole)})
    ends = [*starts[1:], None]
    return [whole._replace(start=start, end=end) for start, end in zip(starts, ends)]


def needs_unpacking(whole: Extent) -> bool:
    """True for recordings that were joined as text and then gzipped as one."""
    file = whole.open()
    if not is_gzipped(file):
        return False
    first_member = _inflated(file.read(_LONGEST_HEADER_BYTES), _LONGEST_HEADER_BYTES)
    if HEADER_START.match(first_member) and first_member.count(b"\n") == 1:
        return False  # as gputui wrote it
    file.seek(0)
    with suppress(EOFError, zlib.error, gzip.BadGzipFile):
        return any(islice(_offsets(HEADER_START, gzip.GzipFile(fileobj=file)), 2))
    return False
