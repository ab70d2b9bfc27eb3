"""The tasks that one recorder serves. Our standard error always leads to one that is still there."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from gputui.supervise import sharing
from gputui.supervise.tasks import Ended, Task


class Roster:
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
            os.write(task.voice, sharing.WELCOME if is_new else sharing.REFUSAL)
        if is_new:
            self.add(task)
        else:
            _hang_up(task)
        return is_new

    def release(self, task: Task) -> None:
        self._tasks.remove(task)
        if self._tasks:
            os.dup2(self._tasks[0].voice, 2)
        else:
            os.dup2(1, 2)  # nowhere
        _hang_up(task)

    def _await_exit(self, task: Task) -> None:
        self._ended(Ended.wait_for(task))


def _hang_up(task: Task) -> None:
    task.exits.close()
    os.close(task.voice)
