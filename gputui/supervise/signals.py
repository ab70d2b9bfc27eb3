"""Passes on the signals that were sent to us alone.

Slurm and the terminal signal every process, the command included, and passing those on would
deliver them twice. Nothing in a signal tells the two kinds apart, so a witness does: a signal that
it got at the same moment went to everyone.
"""

from __future__ import annotations

import math
import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Job control reaches the whole process group by itself, and has to stop this process too.
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
FORWARDED = signal.valid_signals() - _JOB_CONTROL - {signal.SIGKILL, signal.SIGCHLD}
AWAITED = {*FORWARDED, signal.SIGCHLD}
REQUESTS_TO_END = (signal.SIGTERM, signal.SIGHUP)
_SAME_MOMENT_SECONDS = 0.05  # Slurm signals a job's processes one by one
_ANSWER_SECONDS = 2.0


class _Witness:
    """Our end of witness.py. If that cannot start, or has died, it has seen nothing."""

    def __init__(self) -> None:
        self._is_present = False
        with suppress(OSError):
            self._start()

    def _start(self) -> None:
        its_input, self._questions = os.pipe()
        self._reports, its_output = os.pipe()
        streams = [
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        # Its name and arguments must not mention us, or `pkill -f gputui` would pass for Slurm.
        # So its text goes in the environment, and not its path on the command line.
        python = os.path.realpath(sys.executable)
        program = Path(__file__).with_name("witness.py").read_text()
        arguments = [python, "-I", "-S", "-c", "import os; exec(os.environ['PROGRAM'])"]
        arguments += map(str, map(int, FORWARDED))
        environment = {**os.environ, "PROGRAM": program}
        try:
            os.posix_spawn(
                python,
                arguments,
                environment,
                file_actions=streams,
                setsigmask=FORWARDED,
            )
        finally:
            os.close(its_input)
            os.close(its_output)
        self._is_present = True

    def reported(self, timeout: float = 0) -> bytes:
        """The numbers of the signals that it has got since the last call."""
        if not self._is_present or not select.select([self._reports], [], [], timeout)[0]:
            return b""
        numbers = os.read(self._reports, 65536)
        self._is_present = bool(numbers)
        return numbers

    def all_so_far(self) -> bytes:
        """Waits for it to catch up, which takes a while on a busy node."""
        if not self._is_present:
            return b""
        with suppress(OSError):
            os.write(self._questions, b"?")
        numbers = b""
        while 0 not in numbers:
            more = self.reported(_ANSWER_SECONDS)
            if not more:
                self._is_present = False
                break
            numbers += more
        return numbers


class _Held(NamedTuple):
    number: int
    received_at: float


class Forwarder:
    """Holds each signal for a moment, and keeps their order and spacing."""

    def __init__(self, command: int) -> None:
        self.saw_sigterm = False
        self.on_request_to_end: Callable[[int], None] = lambda _: None
        self._command = command
        self._witness = _Witness()
        self._held: deque[_Held] = deque()
        self._witnessed_at: dict[int, float] = {}

    def pass_on_until_woken(self) -> None:
        """Returns after any signal, since a child may have ended."""
        if self._held:
            first = signal.sigtimedwait(AWAITED, max(self._seconds_until_due(), 0))
        else:
            first = signal.sigwaitinfo(AWAITED)
        self._take_in(self._witness.reported(), first)
        if self._held and self._seconds_until_due() <= 0:
            self._take_in(self._witness.all_so_far(), None)
            self._release(self._held.popleft())

    def _seconds_until_due(self) -> float:
        return self._held[0].received_at + _SAME_MOMENT_SECONDS - time.monotonic()

    def _take_in(self, witnessed: bytes, first: signal.struct_siginfo | None) -> None:
        """Both get one time, so that a delay of our own cannot part a signal from its report."""
        received = [first] if first else []
        while another := signal.sigtimedwait(FORWARDED, 0):
            received.append(another)
        now = time.monotonic()
        self._witnessed_at.update(dict.fromkeys(witnessed, now))
        for details in received:
            is_our_own = details.si_pid == os.getpid()  # SIGPIPE, from writing to a closed pipe
            if details.si_signo != signal.SIGCHLD and not is_our_own:
                self._held.append(_Held(details.si_signo, now))
            if details.si_signo == signal.SIGTERM:
                self.saw_sigterm = True
            if details.si_signo in REQUESTS_TO_END:
                self.on_request_to_end(details.si_signo)

    def _release(self, held: _Held) -> None:
        witnessed_at = self._witnessed_at.get(held.number, -math.inf)
        went_to_all = witnessed_at >= held.received_at - _SAME_MOMENT_SECONDS
        with suppress(OSError):  # sudo, for one, cannot be signalled
            # A command such as `timeout` leaves our process group, and hears nothing sent to that.
            if not went_to_all or os.getpgid(self._command) != os.getpgrp():
                os.kill(self._command, held.number)
