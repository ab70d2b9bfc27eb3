"""Runs an iterator in a second process, so that making its items and using them take a core each."""

from __future__ import annotations

import fcntl
import os
import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NoReturn, TypeVar

from gputui.base.errors import Failure
from gputui.base.units import MIB

Item = TypeVar("Item")

_SET_PIPE_SIZE = 1031  # fcntl names it only from Python 3.10 on


def in_a_second_process(items: Iterator[Item]) -> Iterator[Item]:
    """The same items and errors, which must be picklable. What else `items` changes may be lost.

    Where a second process would not help or cannot be had, they are made in this one.
    """
    # A lock that another thread holds at the fork would stay locked in the copy.
    if len(os.sched_getaffinity(0)) < 2 or threading.active_count() > 1:
        yield from items
        return
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as receiver, open(write_end, "wb") as sender:
        with suppress(OSError):  # with a smaller pipe, the two merely wait more for each other
            fcntl.fcntl(write_end, _SET_PIPE_SIZE, MIB)
        try:
            pid = os.fork()
        except OSError:
            yield from items
            return
        if pid == 0:
            receiver.close()  # so that it ends on a broken pipe if its parent is killed
            _send(items, sender)
        sender.close()
        try:
            yield from _received(receiver)
        except BaseException:
            _abandon(pid)
            raise
    with suppress(ChildProcessError):  # where SIGCHLD is ignored
        os.waitpid(pid, 0)


def _send(items: Iterator[object], sender: IO[bytes]) -> NoReturn:
    try:
        while True:
            sender.write(pickle.dumps(next(items), pickle.HIGHEST_PROTOCOL))
            sender.flush()
    except Exception as error:  # which is StopIteration if all went well
        sender.write(pickle.dumps(error))
        sender.flush()
    finally:
        os._exit(0)  # the files and buffers that it inherited are its parent's to clean up


def _received(receiver: IO[bytes]) -> Iterator[Item]:
    while True:
        try:
            message = pickle.load(receiver)
        except (EOFError, pickle.UnpicklingError):
            raise Failure(
                "gputui's second process was killed, perhaps for lack of memory"
            ) from None
        if isinstance(message, StopIteration):
            return
        if isinstance(message, Exception):
            raise message
        yield message


def _abandon(pid: int) -> None:
    """It is not waited for, since it may hang in a file system that does not answer."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
