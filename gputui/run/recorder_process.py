"""The child that records, as its parent sees it.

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
from typing import NoReturn

from gputui.base.limits import exhaustion
from gputui.output.console import warn
from gputui.run.signals import SAME_MOMENT_SECONDS, SignalProbe

_SUMMARY_SECONDS = 1.0
_FAILURE_SECONDS = 3.0  # the log and the scheduler are asked why
_NOTIFY_SECONDS = 11.0  # just over the command's own time-out


class RecorderProcess:
    def __init__(self, watch: Callable[[], None], command: int) -> None:
        parent = os.getpid()
        its_input, self._input = os.pipe()
        self._messages, its_errors = os.pipe()
        self._pid: int | None = os.fork()
        if not self._pid:
            _run_child(watch, parent, command, its_input, its_errors)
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


def warn_unrecorded(error: BaseException) -> None:
    warn(f"not recording, and the command is not affected: {exhaustion(error) or error}")


def close_all_but_streams() -> None:
    highest = 1024
    with suppress(OSError):
        highest = max(map(int, os.listdir("/proc/self/fd")))
    os.closerange(3, highest + 1)


def _run_child(
    watch: Callable[[], None], parent: int, command: int, stdin: int, stderr: int
) -> NoReturn:
    try:
        os.dup2(stdin, 0)
        os.dup2(stderr, 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        close_all_but_streams()
        if os.getpgrp() == parent:
            probe = SignalProbe(in_our_group=True)
            arguments = [probe, parent, command]
            threading.Thread(target=_pass_on_group_kill, args=arguments, daemon=True).start()
        os.setsid()  # so that it is left to record a SIGKILL to the process group
        watch()
    except BaseException as error:
        warn_unrecorded(error)
    finally:
        os._exit(0)


def _pass_on_group_kill(probe: SignalProbe, parent: int, command: int) -> None:
    """As the parent does with other signals, for a command that has made a process group."""
    if probe.pid is None:
        return
    _, status = os.waitpid(probe.pid, 0)
    time.sleep(SAME_MOMENT_SECONDS)
    if os.WIFSIGNALED(status) and os.getppid() != parent:
        with suppress(OSError):  # most commands make none
            os.killpg(command, signal.SIGKILL)
