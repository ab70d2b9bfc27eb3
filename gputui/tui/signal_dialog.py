"""Confirms a signal. Its targets are frozen when it opens, and only `y` sends."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial

from gputui.base.text import counted, shorten
from gputui.model.columns import Row
from gputui.model.requests import SIGNALS, Answer, SendSignal
from gputui.render.line import CRITICAL, DIM, PLAIN, WARNING, WORK, Line, highlighted
from gputui.tui.dialogs import around, draw_box
from gputui.tui.page import Key, Page, Press, movement_keys
from gputui.tui.view import View

_LEAST_WIDTH = 32  # for a PID, a user and the start of a command


def offer_signal(view: View, rows: Sequence[Row], on_sent: Callable[[], None] = lambda: None) -> None:
    if not view.can_signal:
        view.say(f"Signals are off: this is {'a ' + view.source.label.lower() if view.source.label else 'read-only'}.")
    elif rows:
        SignalDialog(view, rows, on_sent).open()


class SignalDialog(Page):
    floats = True

    def __init__(self, view: View, rows: Sequence[Row], on_sent: Callable[[], None]) -> None:
        super().__init__(view)
        # A process on two GPUs has two rows, and gets one signal.
        self._targets = list({(row.host, row.process.pid, row.process.start_ticks): row for row in rows}.values())
        self._on_sent = on_sent
        self._choice = 0
        self._legible = False
        self._opened_at = time.monotonic()
        self._failures: list[str] = []
        self._answers = 0

    @property
    def _signal(self) -> str:
        return list(SIGNALS)[self._choice]

    def keys(self) -> list[Key]:
        return [*movement_keys(self._move, lambda: len(SIGNALS)), Key("escape n", self.close)]

    def _move(self, by: int) -> None:
        self._choice = min(max(self._choice + by, 0), len(SIGNALS) - 1)

    def press(self, press: Press) -> bool:
        # A `y` that was typed before the dialog appeared answers nothing.
        if press.name == "y" and press.time > self._opened_at and self._legible:
            self._send()
        elif len(press.name) == 1 and press.name not in "xyq":
            self.close()  # someone is typing, into the wrong window perhaps
        return len(press.name) == 1 and press.name != "q"

    def _send(self) -> None:
        self.close()
        self._on_sent()
        self.view.say(f"Sending {self._signal}…")
        for row in self._targets:
            request = SendSignal(row.process.pid, row.process.start_ticks, self._signal)
            self.view.ask(row.host, request, partial(self._report, row))

    def _report(self, row: Row, answer: Answer) -> None:
        self._answers += 1
        if answer.error:
            self._failures.append(f"PID {row.process.pid}: {answer.error}")
        sent = self._answers - len(self._failures)
        if self._failures:
            others = f" Sent to {sent}." if sent else ""
            self.view.say(f"{self._signal} failed for {'; '.join(self._failures)}.{others}", CRITICAL)
        else:
            who = f"PID {row.process.pid}" if len(self._targets) == 1 else counted(sent, "process")
            self.view.say(f"Sent {self._signal} to {who}.", WORK)

    def _target_line(self, row: Row, width: int) -> Line:
        process, host = row.process, f"{row.host} " if self.view.source.hosts else ""
        text = f"  {host}PID {process.pid}  {process.user or 'unknown user'}  {process.short_command[:width]}"
        return [(shorten(text, width), WARNING)]

    def cover(self, frame: list[Line], width: int) -> None:
        self._legible = width >= _LEAST_WIDTH and len(frame) >= 3
        if not self._legible:
            frame[-2:] = [[(" too small", WARNING)], [(" to signal", WARNING)]][-len(frame) :]
            return
        room = len(frame) - 2
        most = max(room - 4, 1)
        targets = [self._target_line(row, width) for row in self._targets[:most]]
        if len(self._targets) > most > 1:
            targets[-1] = [(f"  and {len(self._targets) - most + 1} more", WARNING)]
        choices: list[Line] = [[(f"  {name:<5} ", PLAIN), (meaning, DIM)] for name, meaning in SIGNALS.items()]
        choices[self._choice] = highlighted(choices[self._choice], width)
        choices = around(choices, self._choice, room - len(targets)) if room > len(targets) else []
        keys = [Key("up", self.close, hint="signal", pair="↓"), Key("y", self._send, hint=f"send {self._signal}")]
        keys.append(Key("escape", self.close, hint="cancel"))
        title = f"Send {self._signal} to {counted(len(self._targets), 'process')}?"
        draw_box(frame, width, title, [*targets, *choices], keys)
