"""The parts of the format that the writer and the reader share. docs/formats.md describes it."""

from __future__ import annotations

import calendar
import os
import re
import time
from pathlib import Path
from typing import Annotated, NamedTuple, Optional

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from gputui.base.errors import Failure
from gputui.base.secrets import mask_command
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.snapshot import VERSION

FORMAT = "gputui-recording"
HEADER_START = re.compile(rb'\{ ?"format" ?: ?"%s"' % FORMAT.encode())
SUFFIX = ".jsonl.gz"
SUMMARY_SUFFIX = ".summary.json"
FILE_SECONDS = 3600
_FILE_NAME = re.compile(
    r"([^_]*)_([^_]*)_([12]\d{3})(0[1-9]|1[012])(\d\d)T(\d\d)(\d\d)(\d\d)Z_.*\.jsonl\.gz"
)


class Header(Struct, frozen=True):
    """The first line of a file."""

    format: str
    version: int
    kind: str = "record"  # or "run", whose samples hold only its own processes and GPUs
    writer: str = ""  # the same in all the files of one `record` or `run`
    job: Optional[str] = None
    command: Optional[str] = None
    user: Optional[str] = None
    array_job: Optional[str] = None  # as in 123_4, for an element that may die before it uses a GPU
    array_size: Optional[Annotated[int, Meta(ge=0, le=10**9)]] = None
    patience_seconds: Optional[Annotated[float, Meta(gt=0, le=10**9)]] = None

    def __post_init__(self) -> None:
        """Older recordings hold commands as they were typed."""
        force_setattr(self, "command", mask_command(self.command))

    @classmethod
    def new(
        cls, kind: str, job: str | None = None, command: str | None = None, user: str | None = None
    ) -> Header:
        return cls(FORMAT, VERSION, kind, os.urandom(3).hex(), job, command, user)

    @property
    def run_id(self) -> str | None:
        if self.kind != "run":
            return None
        return self.job or f"run-{self.writer}"


class EndingLine(Struct, frozen=True):
    """A run's header, repeated with these keys added.

    Readers that know no endings pass over it in silence.
    """

    ending: Optional[Ending] = None
    progress: Optional[Progress] = None  # by its log, which goes on after the last sample


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "-", text)[:64]


def name_prefix(host: str, header: Header) -> str:
    subject = "node"
    if header.kind == "run":
        subject = safe_name(header.job or "run")
    return f"{safe_name(host)}_{subject}_"


def file_name(host: str, header: Header, start: float, number: int) -> str:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start))
    return f"{name_prefix(host, header)}{stamp}_{header.writer}-{number}{SUFFIX}"


class FileName(NamedTuple):
    host: str
    subject: str  # a job's number, "run" outside a job, or "node"
    start: float

    @classmethod
    def parse(cls, name: str) -> FileName | None:
        """None unless `file_name` could have made it."""
        found = _FILE_NAME.fullmatch(name)
        if not found:
            return None
        host, subject, *stamp = found.groups()
        return cls(host, subject, calendar.timegm(tuple(map(int, stamp))))


def summary_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(SUFFIX) + SUMMARY_SUFFIX)


def default_folder() -> Path:
    if chosen := os.environ.get("GPUTUI_DIR"):
        return Path(chosen).expanduser()
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    if state.startswith("~"):
        raise Failure("there is no home folder for recordings. Set GPUTUI_DIR.")
    return Path(state, "gputui")
