"""Confirms a signal. Its targets are frozen when it opens, and only `y` sends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rich.text import Text
from textual.widget import Widget
from textual.widgets import OptionList, Static

from gputui.base.text import counted, shorten
from gputui.model.columns import Row
from gputui.model.requests import SIGNALS, Answer, SendSignal
from gputui.render.line import CRITICAL, WARNING, WORK, Line
from gputui.render.listing import ENDED
from gputui.tui.dialogs.dialog import Confirmation, ListDialog
from gputui.tui.screens.page import Page
from gputui.tui.terminal.strips import rich_text

_LINES_BESIDE_TARGETS = 6


async def offer_signal(
    page: Page, rows: Sequence[Row], on_sent: Callable[[], None] = lambda: None
) -> None:
    targets = {}
    for row in rows:
        if row.process.state != ENDED:
            # A process on two GPUs has two rows, and gets one signal.
            targets[row.host, row.process.pid, row.process.start_ticks] = row
    if targets:
        await page.app.push_screen(SignalDialog(page, list(targets.values()), on_sent))
    elif rows:
        page.say(f"PID {rows[0].process.pid} is no longer on the GPU.")


class SignalDialog(Confirmation, ListDialog):
    OPENING_KEYS = "x "

    def __init__(self, page: Page, targets: list[Row], on_sent: Callable[[], None]) -> None:
        choices = []
        for name, meaning in SIGNALS.items():
            choices.append(Text.assemble(f"  {name:<5} ", (meaning, "dim")))
        super().__init__(OptionList(*choices))
        self.options.highlighted = 0
        self._page = page
        self._targets = targets
        self._on_sent = on_sent
        self._target_list = Static()

    @property
    def _signal(self) -> str:
        return list(SIGNALS)[self.options.highlighted or 0]

    def heading(self) -> str:
        if not self.is_legible:
            return "too small"
        return f"Send {self._signal} to {counted(len(self._targets), 'process')}?"

    def hints(self) -> dict[str, str]:
        if not self.is_legible:
            return {"cancel": ""}
        return {"move(1)": "other signals", "confirm": f"send {self._signal}", "cancel": ""}

    def compose_preface(self) -> Iterable[Widget]:
        return [self._target_list]

    def redraw(self, preface_lines: int = 0) -> None:
        width, height = self.app.size
        most = max(height - _LINES_BESIDE_TARGETS, 1)
        lines = [self._target_line(row, width) for row in self._targets[:most]]
        if len(self._targets) > most > 1:
            lines[-1] = [(f"  and {len(self._targets) - most + 1} more", WARNING)]
        self._target_list.update(rich_text(lines))
        super().redraw(len(lines))

    def _target_line(self, row: Row, width: int) -> Line:
        process = row.process
        text = f"PID {process.pid}  {process.user or 'unknown user'}  {process.title[:width]}"
        if self._page.state.source.hosts:
            text = f"{row.host} {text}"
        return [(shorten(f"  {text}", width), WARNING)]

    def confirmed(self) -> None:
        self._on_sent()
        page = self._page
        page.say(f"Sending {self._signal}…")
        outcome = _SignalReplies(page, self._signal, len(self._targets))
        for row in self._targets:
            request = SendSignal(row.process.pid, row.process.start_ticks, self._signal)
            page.state.ask(row.host, request, partial(outcome.add, row.process.pid))


class _SignalReplies:
    """Tells how it went, as the answers come in."""

    def __init__(self, page: Page, signal: str, targets: int) -> None:
        self._page = page
        self._signal = signal
        self._targets = targets
        self._sent = 0
        self._failures: list[str] = []

    def add(self, pid: int, answer: Answer) -> None:
        if answer.error:
            self._failures.append(f"PID {pid}: {answer.error}")
        else:
            self._sent += 1
        if self._failures:
            text = f"{self._signal} failed for {'; '.join(self._failures)}."
            if self._sent:
                text += f" Sent to {self._sent}."
            self._page.say(text, CRITICAL)
        elif self._targets == 1:
            self._page.say(f"Sent {self._signal} to PID {pid}.", WORK)
        else:
            self._page.say(f"Sent {self._signal} to {counted(self._sent, 'process')}.", WORK)
