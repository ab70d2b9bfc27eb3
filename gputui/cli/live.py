"""Opens the live view. Textual is imported only from here, and as late as can be."""

from __future__ import annotations

import gc
import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from gputui.base.errors import Failure
from gputui.cli.options.screen import LiveOptions, ScreenOptions
from gputui.cli.options.source import check_filters
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.model.query import Query
from gputui.model.table import TableSettings
from gputui.sources.profiler import Profiler
from gputui.tui import settings
from gputui.tui.feed import Feed
from gputui.tui.layout import first_frame
from gputui.tui.state import ViewState
from gputui.tui.terminal import alternate_screen

if TYPE_CHECKING:
    from gputui.tui.app import LiveView

_QUICK_SAMPLE_SECONDS = 0.5
_THREAD_TURN_SECONDS = 0.001  # a key must not wait long for a thread that is collecting


def load_textual() -> None:
    # Textual reads these as it is imported, and would take a stale COLUMNS for the terminal's size.
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    os.environ.setdefault("ESCDELAY", "50")
    os.environ.pop("COLUMNS", None)
    os.environ.pop("LINES", None)
    import gputui.tui.app  # noqa: F401


def saved_table_settings() -> tuple[TableSettings, str]:
    """And a warning, if there is one."""
    try:
        return settings.load(), ""
    except Failure as failure:
        return TableSettings(), str(failure)


def _may_start(feed: Feed, query: Query) -> bool:
    """Refuses a filter that the first sample, if that has come, shows to be wrong."""
    if not feed.source.hosts:
        with feed.lock:
            for snapshot in feed.pipeline.latest.values():
                check_filters(query, snapshot)
    return feed.source.failure is None


def _run_app(
    state: ViewState, options: ScreenOptions, live: LiveOptions | None, warning: str
) -> int:
    from gputui.tui.app import LiveView

    app = LiveView(state, options.look(), warning)
    notifier = None
    if live:
        notifier = live.notifier(app.warn)
        app.keep_watch(bell=not live.no_bell, notifier=notifier)
        app.after_first_frame = partial(_start_background_work, state.feed, state.query)
    try:
        return run(app, options.mouse)
    finally:
        if notifier:
            notifier.close()


def run(app: LiveView, mouse: bool) -> int:
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    app.run(mouse=mouse)
    if app.exhaustion:
        raise app.exhaustion
    return app.return_code or 0


def _start_background_work(feed: Feed, query: Query) -> None:
    def work() -> None:
        if not feed.source.label:  # it is real
            feed.backfill(query.jobs[0] if feed.source.title else None)
        mention_other_jobs(feed.source)

    threading.Thread(target=work, name="backfill", daemon=True).start()


def _first_frame_shown(state: ViewState, options: ScreenOptions) -> AbstractContextManager[None]:
    if state.source.recorded:  # Textual has been loaded
        return nullcontext()
    width, height = os.get_terminal_size()
    return alternate_screen.showing(first_frame(state, width, height), width, options.look())


def _start(state: ViewState, options: ScreenOptions, live: LiveOptions | None, warning: str) -> int:
    feed = state.feed
    if feed.source.recorded:
        load_textual()  # first, since reading at full speed would slow it
    feed.start(will_backfill=not feed.source.label)
    is_local = not feed.source.hosts
    if is_local:
        feed.settled.wait(_QUICK_SAMPLE_SECONDS)
    if not _may_start(feed, state.query):
        return 1
    has_sample = feed.settled.is_set()
    with _first_frame_shown(state, options):
        load_textual()  # a slow driver, or a link, starts meanwhile
        if not has_sample and not _may_start(feed, state.query):
            return 1
        return _run_app(state, options, live, warning)


def show(subject: Subject, options: ScreenOptions, live: LiveOptions | None = None) -> int:
    """`live` is None for a recording."""
    source, query = subject
    saved, warning = saved_table_settings()
    readonly = live is None or live.readonly
    profiler = None
    if live and not live.no_profile:
        profiler = Profiler(source, query, options.patience)
    feed = Feed(source, options.patience, profiler)
    state = ViewState(feed, query, options.table_settings(saved), readonly)
    gc.disable()  # until the app's first frame, since all that start-up allocates is kept
    try:
        status = _start(state, options, live, warning)
    finally:
        gc.enable()
        source.stop()
    if source.failure:
        raise source.failure
    return status
