"""The live view under Textual's Pilot, fed by hand."""

import asyncio
import functools
from contextlib import asynccontextmanager

from gputui.model.order import Order
from gputui.model.query import Query
from gputui.model.requests import Answer, SendSignal
from gputui.render.line import REVERSE, Look, text_of
from gputui.sources.source import Source
from gputui.tui.app import Monitor
from gputui.tui.feed import Feed
from gputui.tui.overview import Overview
from gputui.tui.shell import Shell
from gputui.tui.view import View


class Scripted(Source):
    can_inspect = can_signal = True

    def __init__(self):
        super().__init__()
        self.signals = []
        self.answer = Answer()

    def ask(self, host, request, reply):
        if isinstance(request, SendSignal):
            self.signals.append((request.pid, request.signal))
        reply(self.answer)


def shell_of(snapshots, source=None, look=None, readonly=False):
    feed = Feed(source or Scripted(), patience=120)
    for snapshot in snapshots:
        feed.add(snapshot)
    view = View(feed, Query(), Order(), readonly)
    Overview(view).open()
    return Shell(view, look or Look())


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.view = self.app.shell.view
        self.source = self.view.source

    @property
    def lines(self):
        return [strip.text for strip in self.app.canvas.render_lines(self.app.size.region)]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def cursor(self):
        return next(text_of(line) for line in self.app.canvas.frame if line[0][1] == REVERSE and len(line) == 1)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()

    async def add(self, *snapshots):
        for snapshot in snapshots:
            self.view.feed.add(snapshot)
        self.view.post(self.view.take_new_data)
        await self.pilot.pause()


@asynccontextmanager
async def screen_of(snapshots, size=(80, 24), **options):
    async with Monitor(shell_of(snapshots, **options)).run_test(size=size) as pilot:
        await pilot.pause()
        yield Screen(pilot)


def piloted(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run
