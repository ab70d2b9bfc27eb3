"""Finds where each recording begins in a file that was joined with `cat`."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase

from gputui.base.units import MIB
from gputui.recording.extent import GZIP_MAGIC, GZIP_WBITS, Extent, is_gzipped
from gputui.recording.format import HEADER_START

_MEMBER_START = re.compile(GZIP_MAGIC + b"\x08")
_OVERLAP_BYTES = 256  # more than any match is long
_LONGEST_HEADER_BYTES = 8 * 1024


def _offsets(pattern: re.Pattern[bytes], file: BufferedIOBase) -> Iterator[int]:
    tail, tail_offset = b"", 0
    while chunk := file.read(MIB):
        data = tail + chunk
        for found in pattern.finditer(data):
            if found.end() > len(tail):
                yield tail_offset + found.start()
        tail = data[-_OVERLAP_BYTES:]
        tail_offset += len(data) - len(tail)


def _inflated(packed: bytes) -> bytes:
    try:
        return zlib.decompressobj(GZIP_WBITS).decompress(packed, _LONGEST_HEADER_BYTES)
    except zlib.error:
        return b""


def _begins_recording(text: bytes) -> bool:
    line = text.partition(b"\n")[0]
    return HEADER_START.match(line) is not None and b'"ending":' not in line


def _header_offsets(extent: Extent) -> Iterator[int]:
    """A header is a gzip member of its own, so it is found without unpacking the rest, and after damage too."""
    file, probe = extent.open(), extent.open()
    gzipped = is_gzipped(file)
    for offset in _offsets(_MEMBER_START if gzipped else HEADER_START, file):
        probe.seek(offset)
        text = probe.read(_LONGEST_HEADER_BYTES)
        if gzipped:
            text = _inflated(text)
        if _begins_recording(text):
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
    first_member = _inflated(file.read(_LONGEST_HEADER_BYTES))
    if HEADER_START.match(first_member) and first_member.count(b"\n") == 1:
        return False  # as gputui wrote it
    file.seek(0)
    with suppress(EOFError, zlib.error, gzip.BadGzipFile):
        return any(offset > 0 for offset in _offsets(HEADER_START, gzip.GzipFile(fileobj=file)))
    return False
