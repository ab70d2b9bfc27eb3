"""The child that does the monitoring, as its parent sees it.

What it says comes through a pipe, so that it never holds the job's own streams. It learns how the
command ended from one line on its standard input.
"""

from __future__ import annotations

import json
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from gputui.base.limits import exhaustion
from gputui.output.console import warn

_SUMMARY_SECONDS = 1.0
_FAILURE_SECONDS = 3.0  # the log and the scheduler are asked why
_NOTIFY_SECONDS = 11.0  # just over the command's own time-out
_MOST_DESCRIPTORS = 4096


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


class Monitor:
    def __init__(self, watch: Callable[[Start], None], start: Start) -> None:
        its_input, self._input = os.pipe()
        self._messages, its_errors = os.pipe()
        self._pid: int | None = os.fork()
        if not self._pid:
            _run_child(watch, start, its_input, its_errors)
        os.close(its_input)
        os.close(its_errors)
        self._relay = threading.Thread(target=self._pass_messages_on, daemon=True)
        try:
            self._relay.start()
        except RuntimeError:
            os.kill(self._pid, signal.SIGKILL)
            raise

    def _pass_messages_on(self) -> None:
        while text := os.read(self._messages, 65536):
            with suppress(OSError):
                while text:
                    select.select([], [2], [])  # the command may have made it non-blocking
                    text = text[os.write(2, text) :]

    def send_signal(self, number: int) -> None:
        """Where it tracks processes by cgroup, Slurm signals only the first of each task."""
        if self._pid:
            os.kill(self._pid, number)

    def note_reaped(self, pid: int) -> None:
        if pid == self._pid:
            self._pid = None

    def finish(self, status: int, saw_sigterm: bool, notifies: bool) -> None:
        """The child may live on: it records for the other tasks, or waits for the disk."""
        with suppress(OSError):
            message = json.dumps({"status": status, "saw_sigterm": saw_sigterm})
            os.write(self._input, message.encode() + b"\n")
        seconds = _SUMMARY_SECONDS
        if status or saw_sigterm:
            seconds = _FAILURE_SECONDS
        if notifies:
            seconds += _NOTIFY_SECONDS
        self._relay.join(seconds)
        if self._relay.is_alive() and select.select([], [2], [], 0)[1]:
            gave_up = f"stopped waiting for the recorder after {seconds:.0f} s"
            warn(f"{gave_up}, so its summary may be missing.")


def _run_child(watch: Callable[[Start], None], start: Start, stdin: int, stderr: int) -> NoReturn:
    try:
        os.dup2(stdin, 0)
        os.dup2(stderr, 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.closerange(3, _MOST_DESCRIPTORS)
        watch(start)
    except BaseException as error:
        warn(f"not recording, and the command is not affected: {exhaustion(error) or error}")
    finally:
        os._exit(0)
