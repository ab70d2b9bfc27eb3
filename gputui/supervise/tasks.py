"""What a recorder knows of each command that it records. Under srun there are several."""

from __future__ import annotations

import os
import time
from typing import BinaryIO, NamedTuple, Optional

from msgspec import Struct

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.supervise.monitor import Start

_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "SLURM_STEP_GPUS",
    "SLURM_JOB_GPUS",
    "SLURM_LOCALID",
)


class Introduction(Struct, frozen=True):
    pid: int  # of the command's parent
    started_at: float
    log_sizes: dict[int, int]
    oom_kills: Optional[int]
    environment: dict[str, str]

    @classmethod
    def of_own_task(cls, start: Start, oom_kills: int | None) -> Introduction:
        environment = {}
        for name in _VARIABLES:
            if name in os.environ:
                environment[name] = os.environb[name.encode()].decode(errors="replace")
        return cls(start.pid, start.time, start.log_sizes, oom_kills, environment)

    @property
    def local_id(self) -> str:
        return self.environment.get("SLURM_LOCALID", "0")


class Exit(Struct, frozen=True):
    status: Optional[int] = None  # as wait() gives it; None if the command's parent was killed
    saw_sigterm: bool = False

    @classmethod
    def read(cls, file: BinaryIO) -> Exit:
        """Waits for it."""
        try:
            return codec.decode(file.readline(), Exit)
        except (codec.Unreadable, OSError):
            return cls()

    def ending(self) -> Ending | None:
        if self.status is None:
            return None
        if os.WIFSIGNALED(self.status):
            return Ending(signal=os.WTERMSIG(self.status))
        return Ending(exit_status=os.WEXITSTATUS(self.status))


class Task(NamedTuple):
    about: Introduction
    exits: BinaryIO  # gives one line, when the command has ended
    voice: int  # a descriptor that leads to the task's standard error; closing it lets the task go


class Ended(NamedTuple):
    task: Task
    exit: Exit
    at: float  # monotonic

    @classmethod
    def wait_for(cls, task: Task) -> Ended:
        return cls(task, Exit.read(task.exits), time.monotonic())
