"""The live view under Textual's Pilot, fed by hand. What it shows is read from what the painter was given."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from textual import events
from textual.binding import Binding
from textual.keys import key_to_character

from gputui.model.query import Query
from gputui.model.requests import Answer, SendSignal
from gputui.model.table import TableSettings
from gputui.render.line import REVERSE, TerminalStyle, text_of
from gputui.sources.source import Source
from gputui.tui.app import LiveView
from gputui.tui.feed import Feed
from gputui.tui.state import ViewState


class Scripted(Source):
    can_inspect = can_signal = True

    def __init__(self):
        super().__init__()
        self.requests = []
        self.answer = Answer()

    @property
    def signals(self):
        return [(request.pid, request.signal) for request in self.requests if isinstance(request, SendSignal)]

    def ask(self, host, request, reply):
        self.requests.append(request)
        reply(self.answer)


def state_of(snapshots, source=None, readonly=False, query=None, table_settings=None):
    feed = Feed(source or Scripted(), patience=120)
    for snapshot in snapshots:
        feed.add(snapshot)
    return ViewState(feed, query or Query(), table_settings or TableSettings(), readonly)


def key_event(name):
    if len(name) == 1:
        return events.Key(_key_name(name), name)
    return events.Key(name, key_to_character(name))


def _key_name(character):
    return "comma" if character == "," else next(iter(Binding.make_bindings([(character.strip() or "space", "")]))).key


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.state = self.app.state
        self.source = self.state.source

    @property
    def styled(self):
        return [self.app.line_at(y) for y in sorted(self.app.rows)]

    @property
    def lines(self):
        return [text_of(line) for line in self.styled]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def cursor(self):
        return next(text_of(line) for line in self.styled if line and line[0][1] == line[-1][1] == REVERSE)

    def line_with(self, text):
        return next(line for line in self.styled if text in text_of(line))

    async def settle(self):
        """Until every message is handled and the frame is painted."""
        for _ in range(3):
            await self._refreshed()
        await self.pilot.pause(0)
        # A page under a dialog is painted by a timer of its own, which no public call waits for.
        for _ in range(40):  # a widget that is out of sight stays dirty
            if not any(screen._dirty_widgets for screen in self.app._background_screens):
                break
            await asyncio.sleep(0.005)
        if len(self.app.screen_stack) > 1:
            await self._refreshed()

    async def _refreshed(self):
        done = asyncio.Event()
        self.app.call_later(self.app.call_after_refresh, done.set)
        await asyncio.wait([asyncio.ensure_future(done.wait())], timeout=5 * self.app.is_running)

    async def press(self, *keys):
        """Each after the screen has answered the one before."""
        for name in keys:
            await self.type_ahead(name)

    async def type_ahead(self, *keys):
        """All at once, as over a link that was stuck."""
        for name in keys:
            self.app.post_message(key_event(name))
        await self.settle()

    async def add(self, *snapshots):
        for snapshot in snapshots:
            self.state.feed.add(snapshot)
        self.state.post(self.app.take_samples)
        await self.settle()

    async def wait_for(self, text, timeout=20):
        deadline = time.monotonic() + timeout
        while text not in self.text:
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.02)


@asynccontextmanager
async def screen_of(snapshots, size=(80, 24), look=None, warning="", **options):
    app = LiveView(state_of(snapshots, **options), look or TerminalStyle(), warning)
    async with app.run_test(size=size) as pilot:
        screen = Screen(pilot)
        await screen.settle()
        yield screen
        # Quit as a user does. Left to itself, run_test takes widgets down while samples still arrive.
        if app.return_code is None:
            app.exit()


def piloted(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run
