"""A program in a real pseudo-terminal, with its screen read back through pyte."""

from __future__ import annotations

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
import pyte

ANSWERS = {b"\x1b[6n": "\x1b[1;1R", b"\x1b[c": "\x1b[?62c"}  # cursor position, device attributes
NOT_FOR_PYTE = re.compile(rb"\x1b\[[<>=][0-9;]*u|\x1b\[\?[0-9]+\$p")  # it would print their last letter


class Terminal:
    """`settings` are environment variables laid over a plain UTF-8 xterm. There is no alternate screen."""

    def __init__(
        self, argv: list[str], env: dict[str, str], columns: int = 160, rows: int = 50, **settings: str
    ) -> None:
        self.screen = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.output = bytearray()
        self._parsed = 0
        self._home = tempfile.TemporaryDirectory()
        self.fd, child_end = os.openpty()
        self.resize(columns, rows)
        env = {k: v for k, v in env.items() if k not in ("COLUMNS", "LINES", "COLORTERM", "NO_COLOR", "LC_ALL")}
        home = {"XDG_CONFIG_HOME": self._home.name, "XDG_STATE_HOME": self._home.name}
        env.update({"TERM": "xterm-256color", "LANG": "C.UTF-8", **home, **settings})
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], env=env, stdin=child_end, stdout=child_end, stderr=child_end
        )
        os.close(child_end)

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.hang_up()
        self._home.cleanup()

    def hang_up(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    def resize(self, columns: int, rows: int) -> None:
        self.text()
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def send(self, keys: str) -> None:
        os.write(self.fd, os.fsencode(keys))

    def read(self, timeout: float) -> bool:
        """Take one chunk of output, if one comes in time."""
        if not select.select([self.fd], [], [], max(timeout, 0))[0]:
            return False
        try:
            chunk = os.read(self.fd, 1 << 16)
        except OSError:  # the program has closed its end
            time.sleep(min(max(timeout, 0), 0.05))
            return False
        self.output += chunk
        for request, answer in ANSWERS.items():
            if request in chunk:
                self.send(answer * chunk.count(request))
        return True

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def text(self, upto: int | None = None) -> str:
        """The screen after all output so far, or after its first `upto` bytes."""
        fresh = bytes(self.output[self._parsed : upto])
        self._parsed += len(fresh)
        self._stream.feed(NOT_FOR_PYTE.sub(b"", fresh))
        return "\n".join(self.screen.display)

    def wait_for(self, condition: Callable[[str], object], timeout: float = 10) -> bool:
        deadline = time.monotonic() + timeout
        while not condition(self.text()):
            if time.monotonic() > deadline:
                return False
            self.drain(0.05)
        return True

    def usage(self) -> tuple[float, int]:
        """CPU seconds so far and resident bytes, child processes included."""
        top = psutil.Process(self.process.pid)
        family = [top, *top.children(recursive=True)]
        # A process's CPU clock, as clock_getcpuclockid(3) names it: finer than the ticks in /proc.
        cpu = sum(time.clock_gettime(~p.pid << 3 | 2) + sum(p.cpu_times()[2:4]) for p in family)
        return cpu, sum(p.memory_info().rss for p in family)


class _Screen(pyte.Screen):
    def select_graphic_rendition(self, *attributes: int, private: bool = False) -> None:
        if not private:
            super().select_graphic_rendition(*attributes)
