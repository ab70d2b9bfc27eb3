"""Stands between a batch script and its command, and must never be noticed by either.

This process only waits and passes signals on, and imports only the standard library. All
monitoring is in a child, which may hang or crash freely.
"""

from __future__ import annotations

import errno
import os
import resource
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from gputui.base.limits import exhaustion
from gputui.output.console import warn
from gputui.supervise.monitor import Monitor, Start
from gputui.supervise.signals import AWAITED, Forwarder

_PR_SET_CHILD_SUBREAPER = 36
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)


def supervise(command: list[str], watch: Callable[[Start], None], notifies: bool) -> int:
    """Runs the command, and `watch` in a process of its own. Ends as the command did."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    _adopt_orphans()
    start = Start.now()
    try:
        pid = os.fork()
    except OSError as error:
        _warn_unwatched(error)
        pid = 0  # with no room for a second process, the command takes our place
    if not pid:
        _become(command, mask)
    _fill_closed_streams()
    forwarder = Forwarder(pid)
    monitor = None
    try:
        monitor = Monitor(watch, start)
        forwarder.on_request_to_end = monitor.send_signal
    except (OSError, RuntimeError, MemoryError) as error:
        _warn_unwatched(error)
    status = _wait(pid, forwarder, monitor)
    if monitor:
        monitor.finish(status, forwarder.saw_sigterm, notifies)
    if os.WIFSIGNALED(status):
        _die_of(os.WTERMSIG(status))
    return os.WEXITSTATUS(status)


def _fill_closed_streams() -> None:
    """Otherwise one of our pipes would take the number of standard error."""
    with suppress(OSError):
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(descriptor)


def _warn_unwatched(error: BaseException) -> None:
    warn(f"not recording, and the command is not affected: {exhaustion(error) or error}")


def _adopt_orphans() -> None:
    """So that workers whose launcher has died stay our descendants."""
    with suppress(ImportError, OSError, MemoryError):
        import ctypes  # needs libffi, which LD_LIBRARY_PATH can break

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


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


def _wait(command: int, forwarder: Forwarder, monitor: Monitor | None) -> int:
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == command:
            return status
        if not pid:
            forwarder.pass_on_until_woken()
        elif monitor:
            monitor.note_reaped(pid)


def _die_of(number: int) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core file would overwrite the command's
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    os._exit(128 + number)
