"""Passes on the signals that were meant for the command and did not reach it, and stops when it does.

Slurm and the terminal signal many processes, the command among them, and passing those on would
deliver them twice. Nothing in a signal says who else got it, so two idle processes do: one in our
process group, and one outside it.
"""

from __future__ import annotations

import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

FORWARDED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}
AWAITED = {*FORWARDED, signal.SIGCHLD}
REQUESTS_TO_END = (signal.SIGTERM, signal.SIGHUP)
SAME_MOMENT_SECONDS = 0.05  # Slurm signals a job's processes one by one
_JOB_CONTROL = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT)
_IDLE_SECONDS = 2.0
_WAKER_SECONDS = 0.1


class SignalProbe:
    """An idle `cat` that blocks every signal, so that /proc lists those that it was sent.

    It is no fork of ours, or `pkill gputui` would pass for Slurm. If it cannot start, it sees nothing.
    """

    def __init__(self, in_our_group: bool) -> None:
        self.pid: int | None = None
        self._group = os.getpgrp() if in_our_group else 0
        self._seen_at: dict[int, float] = {}
        self._input, self._lifeline = os.pipe()  # it ends when we do
        self._start()

    def _start(self) -> None:
        streams = [
            (os.POSIX_SPAWN_DUP2, self._input, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        self.pid = None
        with suppress(OSError):
            self.pid = os.posix_spawnp(
                "cat", ["cat"], {}, file_actions=streams, setpgroup=self._group, setsigmask=AWAITED
            )

    def take_signals(self) -> set[int]:
        """Those since the last call. Only a new process has none waiting, so it is replaced."""
        old = self.pid
        if old is None or not _pending_in(old):
            return set()
        self._start()
        numbers = _pending_in(old)  # again, for any that came before the new one was there
        os.kill(old, signal.SIGKILL)
        return numbers

    def note(self, numbers: set[int], now: float) -> None:
        self._seen_at.update(dict.fromkeys(numbers, now))

    def also_got(self, held: _Held) -> bool:
        seen_at = self._seen_at.get(held.number, -math.inf)
        return seen_at >= held.received_at - SAME_MOMENT_SECONDS


def _status_of(pid: int, field: bytes) -> bytes:
    """Empty if the process has gone."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
            name, _, value = line.partition(b":")
            if name == field:
                return value.strip()
    return b""


def _pending_in(probe: int) -> set[int]:
    if _status_of(probe, b"PPid") != b"%d" % os.getpid():
        return set()  # it was killed, and its number may be another's by now
    mask = int(_status_of(probe, b"ShdPnd") or b"0", 16)
    return {number for number in FORWARDED if mask & 1 << (number - 1)}


class _Held(NamedTuple):
    number: int
    received_at: float


class Forwarder:
    """Holds each signal for a moment, and keeps their order and spacing."""

    def __init__(self, command: int) -> None:
        self.saw_sigterm = False
        self.on_request_to_end: Callable[[int], None] = lambda _: None
        self._command = command
        self._inside = SignalProbe(in_our_group=True)
        self._outside = SignalProbe(in_our_group=False)
        self._held: deque[_Held] = deque()
        self._waker: int | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._held or FORWARDED & signal.sigpending())

    def pass_on_until_woken(self) -> None:
        """Returns after any signal, since a child may have ended, and every few seconds."""
        timeout = _IDLE_SECONDS
        if self._held:
            timeout = max(self._seconds_until_due(), 0)
        first = signal.sigtimedwait(AWAITED, timeout)
        is_due = self._is_due()
        self._take_in(first, asks_probes=is_due or first is None)
        if is_due and self._is_due():
            self._release(self._held.popleft())

    def _is_due(self) -> bool:
        return bool(self._held) and self._seconds_until_due() <= 0

    def _seconds_until_due(self) -> float:
        return self._held[0].received_at + SAME_MOMENT_SECONDS - time.monotonic()

    def _take_in(self, first: signal.struct_siginfo | None, asks_probes: bool) -> None:
        """All get one time, so that a delay of our own cannot part a signal from a probe's copy."""
        probed = {}
        if asks_probes:  # not at once: the sender may still be going through a list of processes
            probed = {probe: probe.take_signals() for probe in (self._inside, self._outside)}
        received = [first] if first else []
        while another := signal.sigtimedwait(FORWARDED, 0):
            received.append(another)
        now = time.monotonic()
        for probe, numbers in probed.items():
            probe.note(numbers, now)
        for details in received:
            is_our_own = details.si_pid in (os.getpid(), self._waker)  # such as SIGPIPE
            if details.si_signo != signal.SIGCHLD and not is_our_own:
                self._hold(_Held(details.si_signo, now))

    def _hold(self, new: _Held) -> None:
        if (
            new.number in _JOB_CONTROL
        ):  # as in the kernel, to stop and to continue cancel each other
            self._held = deque(held for held in self._held if held.number not in _JOB_CONTROL)
        self._held.append(new)
        if new.number == signal.SIGTERM:
            self.saw_sigterm = True
        if new.number in REQUESTS_TO_END:
            self.on_request_to_end(new.number)

    def _release(self, held: _Held) -> None:
        if self._outside.also_got(held):
            return  # it went to every process
        with suppress(OSError):  # sudo, for one, cannot be signalled
            if not self._inside.also_got(held):
                os.kill(self._command, held.number)
            elif os.getpgrp() == os.getpid() and os.getpgid(self._command) == self._command:
                # `timeout` makes a process group. Without us, that would have been this one.
                os.killpg(self._command, held.number)

    def stop_with_command(self, number: int) -> None:
        """So that the shell sees a stopped job. Returns when either of us is continued."""
        us = os.getpid()
        try:
            self._waker = os.fork()
        except OSError:
            return  # with nobody to wake us, we might never see the command end
        if not self._waker:
            _wake_when_continued(us, self._command)
        take_default_action(number)
        os.kill(self._waker, signal.SIGKILL)


def _wake_when_continued(parent: int, command: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        while os.getppid() == parent:
            time.sleep(_WAKER_SECONDS)
            if not _status_of(command, b"State").lower().startswith(b"t"):
                os.kill(parent, signal.SIGCONT)
    finally:
        os._exit(0)


def take_default_action(number: int) -> None:
    """Has this signal stop or end us."""
    with suppress(OSError):  # SIGKILL and SIGSTOP have no other
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})
