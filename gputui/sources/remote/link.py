"""One attempt to hear from one host, from starting ssh or srun until it ends."""

from __future__ import annotations

import asyncio
import re
import time

from gputui.base.text import clean
from gputui.model import codec
from gputui.sources.remote import protocol
from gputui.sources.remote.child import Child, LineTooLong
from gputui.sources.remote.pacer import Pacer
from gputui.sources.remote.tickets import Tickets
from gputui.sources.source import Emit

_MOST_NOISE_LINES = 1000
_SNAPSHOT_START = b'{"version":'
_ANSWER_START = b'{"ticket":'
_NOT_INSTALLED = 127
_INSTALL = (
    "gputui is not installed there. Install it (pip install . in a clone), or give --remote-command"
)
_UPGRADE = "its gputui is a different version, which cannot be watched from here. Upgrade it"
# srun ends with the second after any failed look-up, a time-out included.
_UNTELLING = re.compile(r"srun: error: \S+: task \d|srun: Check SLURM_JOB_ID")


class Link:
    def __init__(self, command: list[str], interval: float, deliver: Emit) -> None:
        self.heard = asyncio.Event()  # a sample, that is
        self.heard_at = time.monotonic()  # or when it began
        self.nonsense: str | None = None
        self.tickets = Tickets(self.send)
        self.command = command
        self._pacer = Pacer(interval, deliver)
        self._child: Child | None = None

    async def run(self) -> str:
        """Returns why it ended. Cancel it to hang up."""
        try:
            child = self._child = await Child.start(self.command)
        except OSError as error:
            return f"cannot run {self.command[0]}: {error.strerror}"
        try:
            child.send(codec.encode(protocol.PROBE))
            if reason := await self._listen(child):
                return reason
            status = await child.exit_status()
            return self._explain(status, child.errors)
        finally:
            self._child = None
            self._pacer.flush()
            self.tickets.fail_all()
            await child.stop()

    @property
    def is_open(self) -> bool:
        return self._child is not None and self.heard.is_set()

    def send(self, line: bytes) -> None:
        if self._child:
            self._child.send(line)

    async def _listen(self, child: Child) -> str | None:
        """Returns why we gave up on the other end, or None if its output ended."""
        noise = 0
        try:
            async for line in child.lines():
                if self._take(line):
                    noise = 0
                    continue
                noise += 1
                if noise > _MOST_NOISE_LINES:
                    return self.nonsense or "it sends far too much"
                # A flood must leave time for the other hosts.
                await asyncio.sleep(0.002 + len(line) / 1e7)
        except LineTooLong:
            return codec.LINE_TOO_LONG
        except codec.TooNew as error:
            return str(error)
        return None

    def _take(self, line: bytes) -> bool:
        """False for noise."""
        line = _without_banner(line)
        try:
            if line.startswith(_ANSWER_START):
                return self.tickets.take(line)
            snapshot = codec.decode_snapshot(line)
        except codec.TooNew:
            raise
        except codec.Unreadable as error:
            self.nonsense = f"it sends lines that are not gputui's ({error})"
            return False
        self.heard_at = time.monotonic()
        self.nonsense = None
        self.heard.set()
        return self._pacer.add(snapshot)

    def _explain(self, status: int | None, errors: str) -> str:
        if status == _NOT_INSTALLED:
            return _INSTALL
        if "--attached" in errors:
            return _UPGRADE
        ours = theirs = ""
        for line in map(str.strip, errors.splitlines()):
            if line.startswith("gputui: "):
                ours = line.removeprefix("gputui: ")
            elif line and not _UNTELLING.match(line):
                theirs = line
        return clean(ours or theirs or self.nonsense or "the connection ended")[:300]


def _without_banner(line: bytes) -> bytes:
    """A login script may have printed something without ending its line."""
    if line.startswith(b"{"):
        return line
    start = max(line.find(_SNAPSHOT_START), line.find(_ANSWER_START), 0)
    return line[start:]
