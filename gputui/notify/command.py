"""Runs the user's command for one event."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress

from gputui.model import codec
from gputui.model.ending import Ending
from gputui.notify.event import Event

_MESSAGE_CHARACTERS = 2000
_COMPLAINT_BYTES = 64 * 1024  # all that a pipe holds


def run_command(command: str, event: Event, timeout: float) -> str | None:
    """What went wrong, if anything. The event never becomes part of the command line."""
    try:
        reading, writing = os.pipe()
        with open(reading, "rb", buffering=0) as complaints, open(writing, "wb") as stderr:
            status = _run(command, event, stderr.fileno(), timeout)
            os.set_blocking(reading, False)
            complaint = complaints.read(_COMPLAINT_BYTES) or b""
    except subprocess.TimeoutExpired:
        return f"was stopped after {timeout:.0f} s"
    except OSError as error:
        return f"could not start: {error.strerror}"
    if status == 0:
        return None
    problem = f"failed with status {status}"
    if status < 0:
        problem = Ending(signal=-status).phrase
    last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
    if last_line:
        problem += f": {last_line[:200]}"
    return problem


def _run(command: str, event: Event, stderr: int, timeout: float) -> int:
    message = event.message[:_MESSAGE_CHARACTERS].encode()
    process = subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        env={**os.environb, b"GPUTUI_MESSAGE": message},
        start_new_session=True,  # so that neither `kill 0` nor a prompt reaches the job or the screen
    )
    try:
        process.communicate(codec.encode(event), timeout)
    except subprocess.TimeoutExpired:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        raise
    return process.returncode
