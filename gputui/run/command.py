"""Stands between a batch script and its command, and must never be noticed by either.

This process only waits and passes signals on, and imports only the standard library. All
monitoring is in a child, which may hang or crash freely.

Becoming the command would need no forwarding. But only a parent is sure to learn the exit status,
and can hold back the shell's prompt, or the end of a Slurm step, until the summary is out.
"""

from __future__ import annotations

import errno
import os
import resource
import signal
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from gputui.output.console import warn
from gputui.run.plan import Start
from gputui.run.recorder_process import (
    RecorderProcess,
    close_all_but_streams,
    warn_unrecorded,
)
from gputui.run.signals import AWAITED, Forwarder, take_default_action

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_ARGUMENTS_IN_STAT = slice(45, 47)  # arg_start and arg_end, among the fields after the name
_ANY_CHANGE = os.WNOHANG | os.WUNTRACED | os.WCONTINUED


def run_command(command: list[str], watch: Callable[[Start], None], notifies: bool) -> int:
    """Runs the command, and `watch` in a process of its own. Ends as the command did."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    start = Start.now()
    pid = _start(command, mask)
    try:
        _let_go_of_descriptors()
        _shorten_own_command_line()
        status = _supervise(pid, partial(watch, start), notifies)
    except Exception as error:  # our death would be the command's too
        warn_unrecorded(error)
        _, status = os.waitpid(pid, 0)
    if not os.WIFSIGNALED(status):
        return os.WEXITSTATUS(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core file would overwrite the command's
    take_default_action(os.WTERMSIG(status))
    return 128 + os.WTERMSIG(status)


def _start(command: list[str], mask: Iterable[int]) -> int:
    parent = os.getpid()
    try:
        import ctypes  # needs libffi, which LD_LIBRARY_PATH can break

        prctl = ctypes.CDLL(None).prctl
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # workers stay ours if their launcher dies
        pid = os.fork()
    except (ImportError, OSError, MemoryError) as error:
        warn_unrecorded(error)
        _become(command, mask)
    if not pid:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)  # which we cannot catch and pass on
        if os.getppid() != parent:
            os._exit(1)
        _become(command, mask)
    return pid


def _inherited_environment() -> dict[bytes, bytes]:
    """As it was before Python started, which adds LC_CTYPE to it in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = file.read().split(b"\0")
    except OSError:
        return dict(os.environb)
    environment = {}
    for entry in entries:
        name, _, value = entry.partition(b"=")
        if name:
            environment[name] = value
    return environment


def _become(command: list[str], mask: Iterable[int]) -> NoReturn:
    for number in _PYTHON_IGNORES:
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    environment = _inherited_environment()
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line, which a shell would run
            os.execve("/bin/sh", ["sh", "-c", '"$@"', "sh", *command], environment)
        warn(f"cannot run {command[0]}: {error.strerror}")
        os._exit(127 if error.errno == errno.ENOENT else 126)


def _let_go_of_descriptors() -> None:
    """Whoever is at the other end has to see the command close them. We need only standard error."""
    # One that is closed has to be filled, or a pipe of ours would take its number.
    while (nowhere := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.dup2(nowhere, 0)
    if not stat.S_ISREG(os.fstat(1).st_mode):
        # The search for a log goes up through a process's parents. O_PATH shows the way, and is not open.
        with suppress(OSError):
            nowhere = os.open("/proc/self/fd/1", os.O_PATH)
        os.dup2(nowhere, 1)
    close_all_but_streams()


def _shorten_own_command_line() -> None:
    """Or `pkill -f train.py` would signal the command twice, and with -9 end the recorder too."""
    with suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b") ")[2].split()
        start, end = map(int, fields[_ARGUMENTS_IN_STAT])
        memory.seek(start)
        memory.write(b"gputui\0run"[: end - start].ljust(end - start, b"\0"))


def _is_deleted(descriptor: int) -> bool:
    """Unlike fstat, this cannot wait for a file server."""
    with suppress(OSError):
        return os.readlink(f"/proc/self/fd/{descriptor}").endswith(" (deleted)")
    return False


def _let_go_of_deleted(descriptors: Iterable[int]) -> None:
    for descriptor in filter(_is_deleted, descriptors):
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)


def _supervise(command: int, watch: Callable[[], None], notifies: bool) -> int:
    """Returns the command's status, as wait() gives it."""
    forwarder = Forwarder(command)
    try:
        recorder = RecorderProcess(watch, command)
    except (OSError, RuntimeError, MemoryError) as error:
        warn_unrecorded(error)
        return _wait(command, forwarder, lambda _: None)
    forwarder.on_request_to_end = recorder.send_signal
    status = _wait(command, forwarder, recorder.note_reaped)
    recorder.finish(status, forwarder.saw_sigterm, notifies)
    return status


def _wait(command: int, forwarder: Forwarder, reaped: Callable[[int], None]) -> int:
    # A file that never had a name is a temporary one, which our caller is going to read.
    logs = [descriptor for descriptor in (1, 2) if not _is_deleted(descriptor)]
    stopped_by = 0
    while True:
        pid, status = os.waitpid(-1, _ANY_CHANGE)
        has_ended = os.WIFEXITED(status) or os.WIFSIGNALED(status)
        if pid == command and has_ended:
            return status
        if pid == command:
            stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0
        elif pid and has_ended:
            reaped(pid)
        elif not pid and stopped_by and not forwarder.is_busy:
            forwarder.stop_with_command(stopped_by)
            stopped_by = 0
        elif not pid:
            forwarder.pass_on_until_woken()
            _let_go_of_deleted(logs)
