"""What the recorder is given: what `run` was asked to do, and how things stood at the start."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.render.line import TerminalStyle


class Plan(NamedTuple):
    command: list[str]
    folder: Path
    named_folder: str | None  # as the user typed it
    shared: bool
    keep_seconds: float
    interval: float
    patience: float
    notify: str | None
    look: TerminalStyle
    profiles: bool = True


class Start(NamedTuple):
    """How things stood just before the command started."""

    pid: int  # of its parent
    time: float
    log_sizes: dict[int, int]  # of what it writes to, by inode
    node_oom_kills: int

    @classmethod
    def now(cls) -> Start:
        sizes = {}
        for descriptor in (1, 2):
            with suppress(OSError):
                status = os.fstat(descriptor)
                sizes[status.st_ino] = status.st_size
        return cls(os.getpid(), time.time(), sizes, node_oom_kills())


def node_oom_kills() -> int:
    with suppress(OSError), open("/proc/vmstat", "rb") as file:
        for line in file:
            if line.startswith(b"oom_kill "):
                return int(line.split()[1])
    return 0
