"""Sends a signal to exactly the process that was named."""

from __future__ import annotations

import os
import signal
from contextlib import ExitStack

from gputui.collect.proc.stat import is_alive
from gputui.model.requests import SIGNALS, SendSignal


def send(request: SendSignal) -> str | None:
    """Returns why it failed, if it did."""
    if request.signal not in SIGNALS:
        return f"{request.signal} is not a signal that gputui sends"
    if request.start_ticks is None:
        return "its identity cannot be confirmed from here"
    number = signal.Signals["SIG" + request.signal]
    with ExitStack() as cleanup:
        try:
            # A pidfd pins the process, so that its PID cannot be reused between the check and the signal.
            pinned = os.pidfd_open(request.pid)
            cleanup.callback(os.close, pinned)
        except (OSError, AttributeError):  # before Linux 5.3, or a Python built without it
            pinned = None
        if not is_alive(request.pid, request.start_ticks):
            return "it has ended"
        try:
            if pinned is None:
                os.kill(request.pid, number)
            else:
                signal.pidfd_send_signal(pinned, number)
        except ProcessLookupError:
            return "it has ended"
        except PermissionError:
            return "permission denied: it belongs to another user"
    return None
