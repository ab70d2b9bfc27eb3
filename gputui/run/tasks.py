"""What a recorder knows of each command that it records. Under srun there are several."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NamedTuple, Optional

from msgspec import Struct

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.run.plan import Start

WELCOME = b"+"
REFUSAL = b"-"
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
    status: Optional[int] = None  # as wait() gives it; None if contact with the task was lost
    saw_sigterm: bool = False

    def ending(self) -> Ending | None:
        if self.status is None:
            return None
        if os.WIFSIGNALED(self.status):
            return Ending(signal=os.WTERMSIG(self.status))
        return Ending(exit_status=os.WEXITSTATUS(self.status))


KILLED = Exit(status=signal.SIGKILL.value)  # its parent can fail to report only by being killed


class Task(NamedTuple):
    about: Introduction
    exits: BinaryIO  # gives one line, when the command has ended
    stderr: int  # a descriptor that leads there; closing it lets the task go
    unreported: Exit = Exit()  # what it means if that line never comes


class Ended(NamedTuple):
    task: Task
    exit: Exit
    at: float  # monotonic

    @classmethod
    def wait_for(cls, task: Task) -> Ended:
        try:
            exit = codec.decode(task.exits.readline(), Exit)
        except (codec.Unreadable, OSError):
            exit = task.unreported
        return cls(task, exit, time.monotonic())


class Tasks:
    """Those that one recorder serves. Our standard error always leads to one that is still there."""

    def __init__(self, ended: Callable[[Ended], None]) -> None:
        """`ended` is called on another thread."""
        self._ended = ended
        self._tasks: list[Task] = []

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, task: Task) -> None:
        self._tasks.append(task)
        threading.Thread(target=self._await_exit, args=[task], name="task", daemon=True).start()

    def admit(self, task: Task) -> bool:
        """Two commands with one task number are not tasks of srun's, but were started side by side."""
        is_new = all(other.about.local_id != task.about.local_id for other in self._tasks)
        with suppress(OSError):
            os.write(task.stderr, WELCOME if is_new else REFUSAL)
        if is_new:
            self.add(task)
        else:
            _hang_up(task)
        return is_new

    def release(self, task: Task) -> None:
        self._tasks.remove(task)
        if self._tasks:
            os.dup2(self._tasks[0].stderr, 2)
        else:
            os.dup2(1, 2)  # nowhere
        _hang_up(task)

    def _await_exit(self, task: Task) -> None:
        self._ended(Ended.wait_for(task))


def _hang_up(task: Task) -> None:
    task.exits.close()
    os.close(task.stderr)
