"""Textual's terminal driver, with input that survives a dropped link and bytes that are not UTF-8."""

from __future__ import annotations

import os
import re
import select
import sys
from codecs import getincrementaldecoder
from contextlib import suppress
from typing import Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Size
from textual.message import Message

HUNG_UP = 129
_ESCAPE_POLL_SECONDS = 0.02
# After tmux reattaches, a terminal may report the mouse in the oldest form, whose three bytes would pass for keys.
_OLD_MOUSE_REPORT = re.compile(rb"\x1b\[M...", re.DOTALL)


class Terminal(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = sys.__stdout__  # Textual draws on standard error, which people redirect
        self._wake_reader, self._wake_writer = os.pipe()

    def disable_input(self) -> None:
        os.write(self._wake_writer, b"!")
        super().disable_input()
        os.read(self._wake_reader, 64)

    def resume_application_mode(self) -> None:
        if self._key_thread and self._key_thread.is_alive():
            # SIGSTOP gave no chance to leave application mode, so there is only the picture to restore.
            size = Size(*self._get_terminal_size())
            self.send_message(events.Resize(size, size))
        else:
            super().resume_application_mode()

    def run_input_thread(self) -> None:
        """Sleeps until there is input, where Textual's wakes ten times a second."""
        parser, decode = XTermParser(), getincrementaldecoder("utf-8")("ignore").decode
        polls = 0
        while True:
            ready, _, _ = select.select(
                [self.fileno, self._wake_reader], [], [], _ESCAPE_POLL_SECONDS if polls else None
            )
            if self._wake_reader in ready:
                return
            messages: list[Message] = []
            polls = max(polls - 1, 0)
            if ready:
                data = b""
                with suppress(OSError):
                    data = os.read(self.fileno, 4096)
                if not data:
                    os._exit(HUNG_UP)  # there is no terminal left to restore
                polls = 25 if b"\x1b" in data else polls
                if text := decode(_OLD_MOUSE_REPORT.sub(b"", data)):
                    messages += parser.feed(text)
            for message in [*messages, *parser.tick()]:
                self.process_message(message)
