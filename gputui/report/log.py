"""`gputui report --log`: a job summed up from nothing but its own output."""

from __future__ import annotations

import codecs
import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase, BufferedReader
from typing import Optional

from msgspec import Struct

from gputui.base.errors import BadUsage, Failure
from gputui.base.text import clean
from gputui.base.units import MIB
from gputui.collect.logs.outcome import JobLog, LogEnds, failure_in, progress_in
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.snapshot import VERSION
from gputui.recording.extent import GZIP_MAGIC
from gputui.recording.format import HEADER_START

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as PowerShell saves what ssh prints
_UNPACKERS = {
    b"BZh9": "bzcat",
    b"\xfd7zXZ": "xzcat",
    b"\x28\xb5\x2f\xfd": "zstdcat",
    b"PK\x03\x04": "unzip -p",
}


class LogReport(Struct, frozen=True, kw_only=True):
    """Field names are the JSON keys."""

    version: int = VERSION
    logs: list[str]
    ending: Optional[Ending]
    progress: Optional[Progress]
    advice: list[str]


def report_on_logs(paths: Sequence[str]) -> LogReport:
    """They are one job's, such as its standard output and its standard error."""
    logs = list(map(_read, dict.fromkeys(paths)))
    failure = failure_in(logs)
    ending = failure.ending if failure else None
    return LogReport(
        logs=[log.path for log in logs],
        ending=ending,
        progress=progress_in(logs),
        advice=[ending.advice] if ending and ending.advice else [],
    )


def _read(path: str) -> JobLog:
    name = "stdin" if path == "-" else clean(path)
    try:
        with open(0 if path == "-" else os.path.expanduser(path), "rb") as file:
            if file.isatty():
                raise BadUsage(f"{name} is a terminal. Pipe a log into it, or name a file.")
            ends = _ends_of(file, name)
            written_at = os.fstat(file.fileno()).st_mtime if file.seekable() else 0
    except OSError as error:
        raise Failure(f"cannot read {name}: {error.strerror or error}.") from None
    except zlib.error:
        raise Failure(f"{name} is damaged. Try `zcat FILE | gputui report --log -`.") from None
    if HEADER_START.match(ends.head or ends.tail):
        raise BadUsage(f"{name} is a recording, and not a job's log. Leave out --log.")
    return JobLog(name, ends, written_at)


def _ends_of(file: BufferedReader, name: str) -> LogEnds:
    start = file.peek(8)
    for signature, unpacker in _UNPACKERS.items():
        if start.startswith(signature):
            raise Failure(f"{name} is compressed. Try `{unpacker} FILE | gputui report --log -`.")
    if start.startswith(GZIP_MAGIC):
        return LogEnds.of_stream(_chunks(gzip.GzipFile(fileobj=file)))
    if start.startswith(_UTF_16):
        text = codecs.iterdecode(_chunks(file), "utf-16", errors="replace")
        return LogEnds.of_stream(map(str.encode, text))
    if file.seekable():
        return LogEnds.of_file(file)
    return LogEnds.of_stream(_chunks(file))


def _chunks(file: BufferedIOBase) -> Iterator[bytes]:
    with suppress(EOFError):  # a killed job leaves its gzip without an end
        while chunk := file.read1(MIB):
            yield chunk
