"""Textual's terminal driver, with input that survives a dropped link and bytes that are not UTF-8."""

from __future__ import annotations

import os
import re
import select
import sys
from codecs import getincrementaldecoder
from typing import Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Size

from gputui.tui.terminal import alternate_screen

HUNG_UP = 129
# After an ESC, only time tells the key from the start of a sequence.
_ESCAPE_POLL_SECONDS = 0.02
_ESCAPE_POLLS = 25
# After tmux reattaches, a terminal may report the mouse in the oldest form,
# whose three bytes would pass for keys.
_OLD_MOUSE_REPORT = re.compile(rb"\x1b\[M...", re.DOTALL)
_SAVE_TITLE = "\x1b[22;2t"
_RESTORE_TITLE = "\x1b]2;\x07\x1b[23;2t"  # a terminal that saved none is left with none


class TerminalDriver(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = sys.__stdout__  # Textual draws on standard error, which people redirect
        self._wake_reader, self._wake_writer = os.pipe()
        self._title: str | None = None

    def write(self, data: str) -> None:
        if data != alternate_screen.ENTER or not alternate_screen.take_over():
            super().write(data)

    def show_title(self, title: str) -> None:
        if self._title is None:
            self.write(_SAVE_TITLE)
        if title != self._title:
            self.write(f"\x1b]2;{title}\x07")
        self._title = title

    def stop_application_mode(self) -> None:
        if self._title is not None:
            self.write(_RESTORE_TITLE)
            self._title = None
        super().stop_application_mode()

    def disable_input(self) -> None:
        os.write(self._wake_writer, b"!")
        super().disable_input()
        os.read(self._wake_reader, 64)

    def resume_application_mode(self) -> None:
        if self._key_thread and self._key_thread.is_alive():
            # SIGSTOP gave no chance to leave application mode, so only the picture needs restoring.
            size = Size(*self._get_terminal_size())
            self.send_message(events.Resize(size, size))
        else:
            super().resume_application_mode()

    def run_input_thread(self) -> None:
        """Sleeps until there is input, where Textual's wakes ten times a second."""
        parser = XTermParser()
        decode = getincrementaldecoder("utf-8")("ignore").decode
        polls_left = 0
        while True:
            timeout = _ESCAPE_POLL_SECONDS if polls_left else None
            ready, _, _ = select.select([self.fileno, self._wake_reader], [], [], timeout)
            if self._wake_reader in ready:
                return
            polls_left = max(polls_left - 1, 0)
            if ready:
                data = self._read_or_leave()
                if b"\x1b" in data:
                    polls_left = _ESCAPE_POLLS
                if text := decode(_OLD_MOUSE_REPORT.sub(b"", data)):
                    for message in parser.feed(text):
                        self.process_message(message)
            for message in parser.tick():
                self.process_message(message)

    def _read_or_leave(self) -> bytes:
        try:
            data = os.read(self.fileno, 4096)
        except OSError:
            data = b""
        if not data:
            os._exit(HUNG_UP)  # there is no terminal left to restore
        return data.replace(b"\n", b"\r")  # an Enter that was typed before we started
