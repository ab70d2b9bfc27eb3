"""One attempt to hear from one host, from starting ssh or srun until it ends."""

from __future__ import annotations

import asyncio
import math
import os
import re
import signal
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from gputui.base.errors import BadUsage
from gputui.base.text import clean
from gputui.model import codec
from gputui.model.gpu import NO_PERMISSION
from gputui.model.requests import Answer, Answered, Asked, Request
from gputui.model.snapshot import Snapshot
from gputui.slurm import commands
from gputui.sources.remote.agent import PROTOCOL, Greeting, what_to_upgrade
from gputui.sources.source import Emit, Reply

# Also how far asyncio reads ahead, so that a flood stays in the pipe and out of our memory.
_CHUNK_BYTES = 65536
_ERRORS_KEPT = 2000  # characters
_EXIT_SECONDS = 2.0
_MOST_NOISE_LINES = 1000
_ANSWER_SECONDS = 15.0  # unless the request declares its own timeout_seconds
_NO_ANSWER = Answer(error="the host did not answer")
_LEAST_GAP = 1 / 5  # of the interval, between two samples
_MOST_XIDS = 64  # on one GPU in one sample
# A login script may have printed something without ending its line.
_MESSAGE_START = re.compile(rb'{"(version|ticket|protocol)":')
_NOT_INSTALLED = 127
_INSTALL = (
    "gputui is not installed there. Install it (pip install . in a clone), or give --remote-command"
)
# srun ends with the second after any failed look-up, a time-out included.
_UNTELLING = re.compile(r"srun: error: \S+: task \d|srun: Check SLURM_JOB_ID")


class LineTooLong(Exception):
    pass


class LinkProcess:
    """An ssh or srun that we started, and its three pipes."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.errors = ""  # the end of its standard error
        self._process = process
        self._input = process.stdin
        self._output = process.stdout
        self._reading_errors = asyncio.ensure_future(self._keep_errors(process.stderr))

    @classmethod
    async def start(cls, command: list[str]) -> LinkProcess:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=_CHUNK_BYTES,
            start_new_session=True,  # so there is no terminal on which to ask for a password
            env={**commands.environment(), "SSH_ASKPASS_REQUIRE": "never"},
        )
        return cls(process)

    def send(self, line: bytes) -> None:
        is_backed_up = self._input.transport.get_write_buffer_size() > _CHUNK_BYTES
        if not self._input.is_closing() and not is_backed_up:
            self._input.write(line)

    async def lines(self) -> AsyncIterator[bytes]:
        pieces: list[bytes] = []
        length = 0
        while chunk := await self._output.read(_CHUNK_BYTES):
            *endings, rest = chunk.split(b"\n")
            for ending in endings:
                line = b"".join([*pieces, ending])
                pieces, length = [], 0
                yield line
            pieces.append(rest)
            length += len(rest)
            if length > codec.MAX_LINE_BYTES:
                pieces.clear()  # or the traceback would hold on to them
                raise LineTooLong

    async def exit_status(self) -> int | None:
        """Waits a moment for it, and for the last of its errors."""
        exited = asyncio.ensure_future(self._process.wait())
        await asyncio.wait([self._reading_errors, exited], timeout=_EXIT_SECONDS)
        exited.cancel()
        return self._process.returncode

    async def stop(self) -> None:
        self._input.close()  # the other end leaves when its input ends
        try:
            if self._process.returncode is None:
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGTERM)  # ends our step, never the job
                await self.exit_status()
        finally:
            self._reading_errors.cancel()
            # This kills what is left and closes the pipes. asyncio has no public way to it.
            self._process._transport.close()  # type: ignore[attr-defined]

    async def _keep_errors(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(_CHUNK_BYTES):
            self.errors = (self.errors + os.fsdecode(chunk))[-_ERRORS_KEPT:]
            await asyncio.sleep(0.02)  # a flood must leave time for the other hosts


class _HangUp(Exception):
    """With the reason."""


class Link:
    def __init__(self, command: list[str], interval: float, deliver: Emit, least_gpus: int) -> None:
        """It hangs up if its first sample has fewer than `least_gpus`."""
        self.heard = asyncio.Event()  # a sample, that is
        self.heard_at = time.monotonic()  # or when it began
        self.nonsense: str | None = None
        self.is_greeted = False  # so gputui runs there
        self.too_few_gpus: int | None = None  # how many it had, if that is why it ended
        self.command = command
        self._least_gpus = least_gpus
        self._pacer = Pacer(interval, deliver)
        self._process: LinkProcess | None = None
        self._tickets = count()
        self._pending: dict[int, Reply] = {}

    async def run(self) -> str:
        """Returns why it ended. Cancel it to hang up."""
        try:
            process = self._process = await LinkProcess.start(self.command)
        except OSError as error:
            return f"cannot run {self.command[0]}: {error.strerror}"
        try:
            if reason := await self._listen(process):
                return reason
            status = await process.exit_status()
            return self._explain(status, process.errors)
        finally:
            self._process = None
            self._pacer.flush()
            for ticket in list(self._pending):
                self._answer(ticket, _NO_ANSWER)
            await process.stop()

    @property
    def is_open(self) -> bool:
        return self._process is not None and self.heard.is_set()

    def send(self, line: bytes) -> None:
        if self._process:
            self._process.send(line)

    def ask(self, request: Request, reply: Reply) -> None:
        """Each request gets exactly one reply."""
        ticket = next(self._tickets)
        self._pending[ticket] = reply
        self.send(codec.encode(Asked(ticket, request)))
        timeout = getattr(request, "timeout_seconds", _ANSWER_SECONDS)
        asyncio.get_running_loop().call_later(timeout, self._answer, ticket, _NO_ANSWER)

    def _answer(self, ticket: int, answer: Answer) -> bool:
        """False if nobody waits for it."""
        reply = self._pending.pop(ticket, None)
        if reply:
            reply(answer)
        return reply is not None

    async def _listen(self, process: LinkProcess) -> str | None:
        """Returns why we gave up on the other end, or None if its output ended."""
        noise = 0
        try:
            async for line in process.lines():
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
        except (codec.TooNew, _HangUp) as error:
            return str(error)
        return None

    def _take(self, line: bytes) -> bool:
        """False for noise."""
        kind = None
        if start := _MESSAGE_START.search(line):
            kind, line = start[1], line[start.start() :]
        try:
            if kind == b"protocol":
                return self._take_greeting(codec.decode(line, Greeting))
            if kind == b"ticket":
                answered = codec.decode(line, Answered)
                return self._answer(answered.ticket, answered.answer)
            snapshot = codec.decode_snapshot(line)
        except codec.TooNew:
            raise
        except codec.Unreadable as error:
            self.nonsense = f"it sends lines that are not gputui's ({error})"
            return False
        if not self.heard.is_set() and (seen := usable_gpu_count(snapshot)) < self._least_gpus:
            self.too_few_gpus = seen
            raise _HangUp("it shows too few GPUs")
        self.heard_at = time.monotonic()
        self.nonsense = None
        self.heard.set()
        return self._pacer.add(snapshot)

    def _take_greeting(self, greeting: Greeting) -> bool:
        if greeting.protocol != PROTOCOL:
            raise _HangUp(what_to_upgrade(PROTOCOL, greeting.protocol))
        is_first, self.is_greeted = not self.is_greeted, True
        return is_first

    def _explain(self, status: int | None, errors: str) -> str:
        if status == _NOT_INSTALLED:
            return _INSTALL
        if status == BadUsage.status and "--protocol" in errors:
            return what_to_upgrade(PROTOCOL, 1)  # which is not stated, since it had no number
        ours = theirs = ""
        for line in map(str.strip, errors.splitlines()):
            if line.startswith("gputui: "):
                ours = line.removeprefix("gputui: ")
            elif line and not _UNTELLING.match(line):
                theirs = line
        return clean(ours or theirs or self.nonsense or "the connection ended")[:300]


def usable_gpu_count(snapshot: Snapshot) -> int:
    """As Slurm counts them, with each MIG slice as one."""
    allowed = [gpu for gpu in snapshot.gpus if gpu.error != NO_PERMISSION]
    return sum(len(gpu.instances) or 1 for gpu in allowed)


class Pacer:
    """Thins samples that arrive bunched, as after a hiccup, without losing a fault.

    A sample that comes too soon is held, and gives way to a later one, which takes its Xids.
    """

    def __init__(self, interval: float, deliver: Emit) -> None:
        self._gap = interval * _LEAST_GAP
        self._deliver = deliver
        self._due = -math.inf
        self._held: Snapshot | None = None

    def add(self, snapshot: Snapshot) -> bool:
        """False if it came too soon."""
        if self._held:
            self._held = _with_xids_of(self._held, snapshot)
            return False
        self._held = snapshot
        wait = self._due - time.monotonic()
        if wait > 0:
            asyncio.get_running_loop().call_later(wait, self.flush)
            return False
        self.flush()
        return True

    def flush(self) -> None:
        snapshot, self._held = self._held, None
        if snapshot:
            self._due = time.monotonic() + self._gap
            self._deliver(snapshot)


def _with_xids_of(earlier: Snapshot, later: Snapshot) -> Snapshot:
    raised = {gpu.index: gpu.xids for gpu in earlier.gpus if gpu.xids}
    if not raised:
        return later
    gpus = []
    for gpu in later.gpus:
        xids = raised.pop(gpu.index, ()) + gpu.xids
        distinct = tuple(dict.fromkeys(xids))
        gpus.append(replace(gpu, xids=distinct[:_MOST_XIDS]))
    if raised:  # on a GPU that the later sample lacks
        return earlier
    return replace(later, gpus=tuple(gpus))
