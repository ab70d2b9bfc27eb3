"""Reads one recording, or the saved output of `--json --follow`."""

from __future__ import annotations

import codecs
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from gputui.base.clock import Steady
from gputui.base.errors import Failure
from gputui.model import codec
from gputui.model.ending import Ending
from gputui.model.snapshot import Snapshot
from gputui.recording.extent import Extent
from gputui.recording.format import HEADER_START, EndingLine, Header
from gputui.recording.lines import Cut, Lines

_PREAMBLE_LINES = 20  # what a shell or a job script may have printed first
# The first line of indented JSON, and the jq filter that undoes it.
_INDENTED = {b"{": ".", b"[": "'.[]'"}


class Reader:
    def __init__(self, extent: Extent | Path, warn: Callable[[str], None]) -> None:
        if isinstance(extent, Path):
            extent = Extent.whole(extent)
        self.header: Header | None = None
        self.ending: Ending | None = None
        self._name = extent.name
        self._start = extent.start
        self._lines = Lines(extent)
        self._warn = warn
        self._recognized = False
        self._bad_lines = 0
        self._complaint = ""  # about the first of them that is JSON
        self._clocks: dict[str, Steady] = defaultdict(Steady)

    @property
    def position(self) -> int:
        return self._lines.position

    def read(self) -> Iterator[Snapshot]:
        """The snapshots that earlier calls have not given."""
        try:
            for line in self._lines.read():
                if snapshot := self._parse(line):
                    yield snapshot
        except Cut:
            self._warn(f"{self._name} is cut short; using what comes before the cut")
        except zlib.error:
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
        return Failure(
            f"{self._name} is not a gputui recording, nor a log of `nvidia-smi -l` "
            "or of `nvidia-smi --query-gpu=… --format=csv`."
        )

    def _parse(self, line: bytes) -> Snapshot | None:
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line or line.isspace():
            return None
        try:
            if HEADER_START.match(line):
                self._begin(codec.decode_versioned(line, Header))
                self.ending = codec.decode(line, EndingLine).ending or self.ending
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
