"""The far end of a link: prints snapshots, answers requests, and leaves when the viewer is gone.

Both ends state PROTOCOL: the viewer on the agent's command line, and the agent in its first line.
"""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from gputui.base.errors import Failure
from gputui.base.units import MIB
from gputui.model import codec
from gputui.model.requests import Answer, Answered, Asked
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source

# Raise it with any change to the agent's options or to model/requests.py.
PROTOCOL = 2
HEARTBEAT_SECONDS = 3.0
# srun passes on neither end-of-file nor a broken pipe once its own process group has been killed.
_ORPHANED_SECONDS = 10
_LONGEST_REQUEST_BYTES = MIB


class Greeting(Struct, frozen=True):
    protocol: int


def what_to_upgrade(on_viewer: int, on_host: int) -> str:
    if on_host < on_viewer:
        problem = f"its gputui is too old (protocol {on_host}, and the viewer has {on_viewer})"
        return f"{problem}. Upgrade it, or name a newer one with --remote-command"
    problem = f"its gputui is newer (protocol {on_host}, and the viewer has {on_viewer})"
    return f"{problem}. Upgrade the gputui that you are watching from"


class Agent:
    def __init__(self, source: Source, viewers_protocol: int) -> None:
        self._source = source
        self._output = threading.Lock()
        self._write(codec.encode(Greeting(PROTOCOL)))
        if viewers_protocol != PROTOCOL:
            raise Failure(what_to_upgrade(viewers_protocol, PROTOCOL))
        threading.Thread(target=self._listen, name="viewer", daemon=True).start()

    def send(self, snapshot: Snapshot) -> None:
        self._write(codec.encode(snapshot))

    def _write(self, line: bytes) -> None:
        with self._output:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()

    def _listen(self) -> None:
        try:
            for line in _input_lines():
                self._serve(line)
        finally:
            os._exit(0)  # every other thread may be blocked, on the driver or on a full pipe

    def _serve(self, line: bytes) -> None:
        try:
            asked = codec.decode(line, Asked)
        except codec.Unreadable:
            return
        self._source.ask("", asked.request, partial(self._reply, asked.ticket))

    def _reply(self, ticket: int, answer: Answer) -> None:
        line = codec.encode(Answered(ticket, answer))
        if len(line) > codec.MAX_LINE_BYTES:  # the viewer would hang up
            line = codec.encode(Answered(ticket, Answer(error="the answer is too long to send")))
        self._write(line)


def _input_lines() -> Iterator[bytes]:
    """Until the input ends or the heartbeats, which are empty lines, stop."""
    unfinished = b""
    while select.select([0], [], [], _ORPHANED_SECONDS)[0]:
        chunk = os.read(0, 65536)
        if not chunk:
            return
        *lines, unfinished = (unfinished[-_LONGEST_REQUEST_BYTES:] + chunk).split(b"\n")
        yield from filter(None, lines)
