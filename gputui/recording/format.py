"""The parts of the format that the writer and the reader share. docs/recording.md describes it."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path
from typing import Optional

from msgspec import Struct

from gputui.base.errors import Failure
from gputui.model.snapshot import VERSION

FORMAT = "gputui-recording"
HEADER_START = re.compile(rb'\{ ?"format" ?: ?"%s"' % FORMAT.encode())
SUFFIX = ".jsonl.gz"
SUMMARY_SUFFIX = ".summary.json"
FILE_SECONDS = 3600


class Header(Struct, frozen=True):
    """The first line of a file."""

    format: str
    version: int
    kind: str = "record"  # or "run", whose samples hold only its own processes and GPUs
    writer: str = ""  # the same in all the files of one `record` or `run`
    job: Optional[str] = None
    command: Optional[str] = None
    user: Optional[str] = None

    @classmethod
    def new(cls, kind: str, job: str | None = None, command: str | None = None, user: str | None = None) -> Header:
        return cls(FORMAT, VERSION, kind, os.urandom(3).hex(), job, command, user)

    @property
    def run_id(self) -> str | None:
        return (self.job or f"run-{self.writer}") if self.kind == "run" else None


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "-", text)[:64]


def name_prefix(host: str, header: Header) -> str:
    return f"{_safe(host)}_{_safe(header.job or 'run') if header.kind == 'run' else 'node'}_"


def file_name(host: str, header: Header, start: float, number: int) -> str:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start))
    return f"{name_prefix(host, header)}{stamp}_{header.writer}-{number}{SUFFIX}"


def summary_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(SUFFIX) + SUMMARY_SUFFIX)


def default_folder() -> Path:
    if chosen := os.environ.get("GPUTUI_DIR"):
        return Path(chosen).expanduser()
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    if state.startswith("~"):
        raise Failure("there is no home folder for recordings. Set GPUTUI_DIR.")
    return Path(state, "gputui")
