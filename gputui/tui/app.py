"""The live view as a Textual app: it turns new samples and keys into frames."""

from __future__ import annotations

import asyncio
import gc
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.actions import ActionParseResult
from textual.app import SystemCommand
from textual.binding import BindingType
from textual.dom import DOMNode
from textual.screen import Screen

from gputui.base.errors import Failure
from gputui.render.line import WARNING, TerminalStyle
from gputui.tui import settings
from gputui.tui.alerts import Alerts, News
from gputui.tui.keys import APP_KEYS
from gputui.tui.screens.overview import Overview
from gputui.tui.screens.page import Page
from gputui.tui.state import ViewState
from gputui.tui.terminal.app import TerminalApp, caught_up

if TYPE_CHECKING:
    from gputui.notify.notifier import Notifier

_ANIMATION_SECONDS = 0.25
# The least time between two frames of new data.
_ONE_HOST_SECONDS = 0.09
_MANY_HOSTS_SECONDS = 0.9


class LiveView(TerminalApp[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*APP_KEYS]

    def __init__(self, state: ViewState, look: TerminalStyle, warning: str = "") -> None:
        """`warning` is shown for the first seconds."""
        super().__init__(look)
        self.state = state
        self.after_first_frame: Callable[[], None] = lambda: None
        self._alerts: Alerts | None = None
        self._rings = False
        self._notifier: Notifier | None = None
        self._warning = warning
        self._data_pending = False
        self._take_data_soon: Callable[[], object] = lambda: None
        self._data_drawn_at = 0.0
        self._animating = False

    def keep_watch(self, bell: bool, notifier: Notifier | None) -> None:
        """Has it tell the user of warnings, and of jobs that end."""
        self._rings = bell
        self._notifier = notifier
        if bell or notifier:
            self._alerts = Alerts(self.state.feed, self.state.query)

    def warn(self, text: str) -> None:
        """From any thread."""
        self.state.post(lambda: self.page.say(text, WARNING))

    def get_default_screen(self) -> Screen[None]:
        return Overview(self.state)

    @property
    def page(self) -> Page:
        """The full screen that is on show, perhaps under a dialog."""
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, Page))

    def on_mount(self) -> None:
        self.state.post = partial(self.call_later, self.change)
        # Textual's messages would add a twentieth to the cost of a sample.
        loop = asyncio.get_running_loop()
        self._take_data_soon = partial(
            loop.call_soon_threadsafe, self._take_data, context=copy_context()
        )
        self.state.feed.on_change = self.data_changed
        if self._warning:
            self.warn(self._warning)
        self._take_data()

    def on_ready(self) -> None:
        gc.freeze()  # what start-up allocated lives for good, and need not be scanned again
        gc.enable()
        self.after_first_frame()

    def on_resize(self) -> None:
        self.call_later(self.change, lambda: None)

    def change(self, action: Callable[[], object]) -> None:
        """Every change goes through here, and is followed by a frame."""
        if not self.screen_stack or self.return_code is not None:
            return
        with self.reporting_errors(), self.state.feed.lock:
            action()
            if self.page.is_mounted:
                with self.one_frame():
                    self.page.redraw()
        if self.needs_animation and not self._animating:
            self._animating = True
            self._after(_ANIMATION_SECONDS, self._animate_once)

    async def run_action(
        self,
        action: str | ActionParseResult,
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        handled = True
        with self.reporting_errors():
            handled = await super().run_action(action, default_namespace, namespaces)
        self.change(lambda: None)
        return handled

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded and self.screen_stack:
            self.page.hush()
            if not self.page.was_drawn:  # the key was typed ahead, and needs rows to act on
                await caught_up(self.page)
                self.change(lambda: None)
        await super().on_event(event)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_later(seconds, self.call_later, action)

    def data_changed(self) -> None:
        """On the source's thread."""
        if not self._data_pending:
            self._data_pending = True
            with suppress(RuntimeError):  # the app has ended
                self._take_data_soon()

    def _take_data(self) -> None:
        pause = _MANY_HOSTS_SECONDS if len(self.state.history.hosts) > 1 else _ONE_HOST_SECONDS
        too_early = self._data_drawn_at + pause - time.monotonic()
        if too_early > 0:
            self._after(too_early, self._take_data)
            return
        self._data_pending = False
        self._data_drawn_at = time.monotonic()
        if failure := self.state.source.failure:
            self.source_failed(failure)
        else:
            self.change(self.take_samples)

    def source_failed(self, failure: Exception) -> None:
        """Whoever started the app tells of it."""
        self.exit()

    def take_samples(self) -> None:
        self.state.take_new_data()
        if self._alerts:
            self._tell(self._alerts.news())

    def _tell(self, news: News) -> None:
        if self._notifier:
            self._notifier.tell(news.warnings)
        if self._rings:
            self.show_title(news.title)
            if news.rings:
                self.bell()

    @property
    def needs_animation(self) -> bool:
        state = self.state
        if state.playhead.playing:
            return True
        return state.source.progress is not None or not state.history.hosts

    def _animate_once(self) -> None:
        self._animating = False
        self.change(self.state.playhead.advance)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette" or not self.screen.is_modal

    async def toggle(self, kind: type[Page]) -> None:
        """Each kind of screen is on the stack at most once."""
        if isinstance(self.screen, kind):
            self.pop_screen()
            return
        if any(isinstance(screen, kind) for screen in self.screen_stack):
            while not isinstance(self.screen, kind):
                self.pop_screen()
            return
        await self.push_screen(kind(self.state))

    async def action_toggle_findings(self) -> None:
        from gputui.tui.screens.findings import Findings

        await self.toggle(Findings)

    async def action_toggle_help(self) -> None:
        from gputui.tui.screens.help import Help

        await self.toggle(Help)

    async def action_command_palette(self) -> None:  # type: ignore[override]
        from gputui.tui.dialogs.dialog import Palette

        await self.push_screen(Palette())

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Every action that has a key on this screen, and the one that has none."""
        save = partial(self.run_action, "save_settings")
        yield SystemCommand("Save the columns, order and grouping", "", save)
        yield from self.commands_of_keys(screen)

    def commands_of_keys(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        actions = {}
        for node, binding, _, meaning in screen.active_bindings.values():
            if meaning and binding.action != "command_palette":
                actions[binding.action] = (node, binding, meaning)
        for action, (node, binding, meaning) in actions.items():
            title = f"{meaning[0].upper()}{meaning[1:]}  ({self.get_key_display(binding)})"
            yield SystemCommand(title, "", partial(self.run_action, action, node))

    def action_save_settings(self) -> None:
        try:
            self.page.say(f"Saved in {settings.save(self.state.table_settings)}.")
        except Failure as failure:
            self.page.say(str(failure), WARNING)
