"""One attempt to hear from one host, from starting ssh or srun until it ends."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from gputui.base.text import clean
from gputui.model import codec
from gputui.model.requests import Answer, Answered, Asked, Request
from gputui.model.snapshot import Snapshot
from gputui.sources.remote.routes import NOT_INSTALLED
from gputui.sources.slurm import scheduler
from gputui.sources.source import Reply

_MOST_NOISE_LINES = 1000
_ANSWER_SECONDS = 15
_INSTALL = "gputui is not installed there. Install it (pip install . in a clone), or give --remote-command"


class Link:
    def __init__(self, command: list[str], interval: float, deliver: Callable[[Snapshot], None]) -> None:
        self.heard = asyncio.Event()
        self.heard_at = time.monotonic()
        self.errors = ""  # the end of its standard error
        self.nonsense: str | None = None
        self._command = command
        self._interval = interval
        self._deliver = deliver
        self._process: asyncio.subprocess.Process | None = None
        self._tickets = count()
        self._replies: dict[int, Reply] = {}

    async def run(self) -> str:
        """Returns why it ended."""
        pipe = asyncio.subprocess.PIPE
        try:
            # With a session of its own there is no terminal on which to ask for a password.
            process = self._process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=codec.MAX_LINE_BYTES,
                start_new_session=True,
                env={**scheduler.environment(), "SSH_ASKPASS_REQUIRE": "never"},
            )
        except OSError as error:
            return f"cannot run {self._command[0]}: {error.strerror}"
        assert process.stdout and process.stderr
        errors = asyncio.ensure_future(self._keep_errors(process.stderr))
        try:
            reason = await self._listen(process.stdout)
            if not reason:
                await asyncio.wait([errors, asyncio.ensure_future(process.wait())], timeout=2)
            return reason or self._explain(process.returncode)
        finally:
            self.close()
            errors.cancel()
            for ticket in list(self._replies):
                self._give_up(ticket)

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        assert process.stdin
        process.stdin.close()  # the other end leaves when its input ends
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)  # ends srun's own step, never the job
        with suppress(RuntimeError):
            asyncio.get_running_loop().call_later(2, process._transport.close)  # type: ignore[attr-defined]

    def send(self, line: bytes) -> None:
        stdin = self._process and self._process.stdin
        if stdin and not stdin.is_closing() and stdin.transport.get_write_buffer_size() < 65536:
            stdin.write(line)

    def ask(self, request: Request, reply: Reply) -> None:
        ticket = next(self._tickets)
        self._replies[ticket] = reply
        self.send(codec.encode(Asked(ticket, request)))
        asyncio.get_running_loop().call_later(_ANSWER_SECONDS, self._give_up, ticket)

    def _give_up(self, ticket: int) -> None:
        if reply := self._replies.pop(ticket, None):
            reply(Answer(error="the host did not answer"))

    async def _keep_errors(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(65536):
            self.errors = (self.errors + os.fsdecode(chunk))[-2000:]
            await asyncio.sleep(0.02)

    async def _listen(self, stream: asyncio.StreamReader) -> str | None:
        noise = 0
        while noise < _MOST_NOISE_LINES:
            try:
                line = await stream.readline()
            except ValueError:
                return codec.LINE_TOO_LONG
            if not line:
                return None
            # A login script may have printed something without ending its line.
            line = line[max(line.find(b'{"version":'), 0) :] if line[:1] != b"{" else line
            try:
                useful = self._take(line)
            except codec.TooNew as error:
                return str(error)
            except codec.Unreadable as error:
                useful, self.nonsense = False, f"it sends lines that are not gputui's ({error})"
            noise = 0 if useful else noise + 1
            if not useful:
                await asyncio.sleep(0.002 + len(line) / 1e7)  # a flood must leave time for the other hosts
        return self.nonsense or "it sends far too much"

    def _take(self, line: bytes) -> bool:
        if line.startswith(b'{"ticket":'):
            answered = codec.decode(line, Answered)
            if reply := self._replies.pop(answered.ticket, None):
                reply(answered.answer)
            return reply is not None
        if self.heard.is_set() and time.monotonic() - self.heard_at < self._interval / 5:
            return False
        snapshot = codec.decode_snapshot(line)
        self.heard_at, self.nonsense = time.monotonic(), None
        self.heard.set()
        self._deliver(snapshot)
        return True

    def _explain(self, status: int | None) -> str:
        if status == NOT_INSTALLED:
            return _INSTALL
        if "--attached" in self.errors:
            return "its gputui is a different version, which cannot be watched from here. Upgrade it"
        lines = [line.strip() for line in self.errors.splitlines() if line.strip()]
        ours = [line.removeprefix("gputui: ") for line in lines if line.startswith("gputui: ")]
        telling = [line for line in lines if not re.match(r"srun: error: \S+: task \d", line)]
        return clean((ours or telling or [self.nonsense or "the connection ended"])[-1])[:300]
