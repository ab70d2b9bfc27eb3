"""Stands between a batch script and its command, and must never be noticed by either.

This process only waits and passes signals on. All monitoring is in a child, which may hang or crash freely.
"""

from __future__ import annotations

import ctypes
import errno
import os
import resource
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from gputui.output.console import warn

# Job control reaches the whole process group by itself, and has to stop this process too.
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
FORWARDED = signal.valid_signals() - _JOB_CONTROL - {signal.SIGKILL, signal.SIGCHLD}
_SUMMARY_SECONDS = 1.0
_BROADCAST_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)


def _inherited_environment() -> dict[bytes, bytes]:
    """As it was before Python started, which adds LC_CTYPE to it in the C locale."""
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        return {name: value for name, _, value in (item.partition(b"=") for item in file.read().split(b"\0")) if name}
    return dict(os.environb)


def _spawn(command: list[str], mask: set[int]) -> int:
    if pid := os.fork():
        return pid
    for number in _PYTHON_IGNORES:
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        os.execvpe(command[0], command, _inherited_environment())
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line, which a shell would run
            os.execve("/bin/sh", ["sh", "-c", '"$@"', "sh", *command], _inherited_environment())
        warn(f"cannot run {command[0]}: {error.strerror}")
        os._exit(127 if error.errno == errno.ENOENT else 126)


class _Witness:
    """A bystander in our process group.

    Slurm and the terminal signal every process, the command included. If the witness got the signal too, passing
    it on would deliver it twice.
    """

    def __init__(self) -> None:
        self._pid: int | None = None
        self._input, self._keeps_it_alive = os.pipe()
        self._start()

    def _start(self) -> None:
        self._pid = None
        streams = [
            (os.POSIX_SPAWN_DUP2, self._input, 0),
            (os.POSIX_SPAWN_DUP2, self._input, 1),
            (os.POSIX_SPAWN_CLOSE, 2),
        ]
        with suppress(OSError):
            self._pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=streams, setsigmask=FORWARDED)

    def got(self, number: int) -> bool:
        deadline = time.monotonic() + _BROADCAST_SECONDS
        while self._pid and time.monotonic() < deadline:
            with suppress(OSError, StopIteration), open(f"/proc/{self._pid}/status") as status:
                pending = next(int(line.split()[1], 16) for line in status if line.startswith("ShdPnd:"))
                if pending >> (number - 1) & 1:
                    os.kill(self._pid, signal.SIGKILL)  # a pending signal cannot be cleared
                    self._start()
                    return True
            time.sleep(0.005)
        return False

    def reaped(self, pid: int) -> None:
        self._pid = None if pid == self._pid else self._pid


class _Recorder:
    """The monitoring child. What it says comes through a pipe, so that it never holds the job's own streams."""

    def __init__(self, record: Callable[[], None]) -> None:
        ending, self._end = os.pipe()
        self._messages, voice = os.pipe()
        self.pid: int | None = os.fork()
        if not self.pid:
            try:
                nothing = os.open(os.devnull, os.O_RDWR)
                for source, target in ((ending, 0), (nothing, 1), (voice, 2)):
                    os.dup2(source, target)
                os.closerange(3, 4096)
                record()
            finally:
                os._exit(0)
        os.close(ending)
        os.close(voice)
        self._relay = threading.Thread(target=self._pass_messages_on, daemon=True)
        self._relay.start()

    def _pass_messages_on(self) -> None:
        while text := os.read(self._messages, 65536):
            with suppress(OSError):
                select.select([], [2], [])
                sys.stderr.buffer.write(text)
                sys.stderr.flush()

    def finish(self) -> None:
        os.close(self._end)
        self._relay.join(_SUMMARY_SECONDS)
        if self.pid and self._relay.is_alive():
            os.kill(self.pid, signal.SIGKILL)


def _wait(command: int, recorder: _Recorder | None) -> int:
    witness = _Witness()
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == command:
            return status
        if pid:
            witness.reaped(pid)
            if recorder and pid == recorder.pid:
                recorder.pid = None
            continue
        received = signal.sigwaitinfo({*FORWARDED, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            continue
        # A command such as `timeout` leaves our process group, and then hears nothing that is sent to it.
        if not witness.got(received.si_signo) or os.getpgid(command) != os.getpgrp():
            os.kill(command, received.si_signo)


def supervise(arguments: list[str], record: Callable[[], None]) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED, signal.SIGCHLD})
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphaned workers stay our descendants
    command = _spawn(arguments, set(mask))
    recorder = None
    with suppress(OSError, RuntimeError):
        recorder = _Recorder(record)
    status = _wait(command, recorder)
    if recorder:
        recorder.finish()
    if os.WIFSIGNALED(status):
        _die_of(os.WTERMSIG(status))
    return os.WEXITSTATUS(status)


def _die_of(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core file would overwrite the command's
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    os._exit(128 + number)
