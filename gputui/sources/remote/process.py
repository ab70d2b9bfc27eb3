"""An ssh or srun that we started, and its three pipes."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import suppress

from gputui.model import codec
from gputui.slurm import commands

# Also how far asyncio reads ahead, so that a flood stays in the pipe and out of our memory.
_CHUNK_BYTES = 65536
_ERRORS_KEPT = 2000  # characters
_EXIT_SECONDS = 2.0


class LineTooLong(Exception):
    pass


class LinkProcess:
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
