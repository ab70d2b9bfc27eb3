"""Lets the tasks of a job step that see the same GPUs share one recorder.

They meet at a socket in Linux's abstract namespace, which is no file and no port, and goes when
its owner does. Whoever binds it records. The others introduce themselves, print what the recorder
says, and tell it when their command has ended.
"""

from __future__ import annotations

import hashlib
import os
import select
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gputui.model import codec
from gputui.run.signals import REQUESTS_TO_END
from gputui.run.tasks import KILLED, REFUSAL, WELCOME, Introduction, Task

_UCRED = struct.Struct("iII")
_ATTEMPTS = 40
_RETRY_SECONDS = 0.05


class _Credentials(NamedTuple):
    pid: int
    uid: int
    gid: int


class Finished(Exception):
    """Another task's recorder has seen our command to its end."""


def address_for(*common: object) -> bytes:
    """The same for tasks that agree in all of these."""
    identity = (os.getuid(), os.readlink("/proc/self/ns/pid"), common)
    return b"\0gputui-" + hashlib.sha256(ascii(identity).encode()).hexdigest().encode()


def lead_or_follow(address: bytes, about: Introduction) -> socket.socket | None:
    """Returns when it falls to us to record: with the socket that others will call at, or alone.

    That may be hours later, if the recorder is killed. Otherwise it raises Finished.
    """
    for _ in range(_ATTEMPTS):
        with suppress(OSError):
            return _listen(address)
        with suppress(OSError), socket.socket(socket.AF_UNIX) as recorder:
            recorder.connect(address)
            if not _is_own_user(recorder):
                return None
            recorder.sendall(codec.encode(about))
            answer = recorder.recv(1)
            if answer == REFUSAL:
                return None
            if answer == WELCOME:
                _follow(recorder)
        time.sleep(_RETRY_SECONDS)
    return None


def _listen(address: bytes) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        return listener.dup()


def _credentials_of(peer: socket.socket) -> _Credentials:
    packed = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    return _Credentials(*_UCRED.unpack(packed))


def _is_own_user(peer: socket.socket) -> bool:
    return _credentials_of(peer).uid == os.geteuid()


def _follow(recorder: socket.socket) -> None:
    """Returns if the recorder goes before our command does."""
    recorder_pid = _credentials_of(recorder).pid

    def tell_recorder(number: int, _: object) -> None:
        with suppress(OSError):
            os.kill(recorder_pid, number)

    for number in REQUESTS_TO_END:  # its own task may have ended long ago
        signal.signal(number, tell_recorder)
    while 0 not in select.select([0, recorder.fileno()], [], [])[0]:
        if not _pass_on_message(recorder):
            return
    with suppress(OSError):
        recorder.sendall(os.read(0, 4096) or codec.encode(KILLED))
        while _pass_on_message(recorder):
            pass
    raise Finished


def _pass_on_message(recorder: socket.socket) -> bool:
    text = recorder.recv(65536)
    os.write(2, text)
    return bool(text)


def admit_others(listener: socket.socket, arrived: Callable[[Task], None]) -> None:
    """`arrived` is called on another thread, and has to answer with WELCOME or REFUSAL."""

    def keep_admitting() -> None:
        with suppress(OSError):  # the listener was shut
            while True:
                caller, _ = listener.accept()
                with caller, suppress(OSError, codec.Unreadable):
                    if _is_own_user(caller):
                        arrived(_task_of(caller))

    threading.Thread(target=keep_admitting, name="admit", daemon=True).start()


def _task_of(caller: socket.socket) -> Task:
    lines = open(os.dup(caller.fileno()), "rb")  # noqa: SIM115 (the task owns it)
    about = codec.decode(lines.readline(), Introduction)
    return Task(about, lines, os.dup(caller.fileno()))


def stop_admitting(listener: socket.socket) -> None:
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
    listener.close()
