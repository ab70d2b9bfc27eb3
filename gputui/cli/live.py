"""Opens the live view. Textual is imported only from here, and as late as can be."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Sequence
from functools import partial

from gputui.base.errors import Failure
from gputui.cli.options.filters import check_filters
from gputui.cli.options.screen import LiveOptions, ScreenOptions
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.model.arrangement import Arrangement
from gputui.model.query import Query
from gputui.tui import settings
from gputui.tui.feed import Feed
from gputui.tui.first_frame import first_frame_shown
from gputui.tui.state import ViewState

_QUICK_SAMPLE_SECONDS = 0.3
_FIRST_SAMPLE_SECONDS = 0.2
_THREAD_TURN_SECONDS = 0.001  # a key must not wait long for a thread that is collecting


def _load_textual() -> None:
    # Textual reads these as it is imported, and would take a stale COLUMNS for the terminal's size.
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    os.environ.setdefault("ESCDELAY", "50")
    os.environ.pop("COLUMNS", None)
    os.environ.pop("LINES", None)
    import gputui.tui.app  # noqa: F401


def _saved_arrangement() -> tuple[Arrangement, str]:
    """And a warning, if there is one."""
    try:
        return settings.load(), ""
    except Failure as failure:
        return Arrangement(), str(failure)


def _check_filters(feed: Feed, query: Query) -> None:
    """Against the first sample, if that has come."""
    if not feed.source.hosts:
        with feed.lock:
            for host in feed.analysis.history.hosts.values():
                check_filters(query, host.snapshot)


def _run_app(state: ViewState, options: ScreenOptions, live: LiveOptions | None, warning: str) -> int:
    from gputui.tui.app import Monitor

    app = Monitor(state, options.look(), warning)
    notifier = None
    if live:
        notifier = live.notifier(app.warn)
        app.keep_watch(bell=not live.no_bell, notifier=notifier)
        app.after_first_frame = partial(_start_background_work, state.feed, state.query)
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    app.run(mouse=options.mouse)
    if notifier:
        notifier.close()
    if app.exhaustion:
        raise app.exhaustion
    return app.return_code or 0


def _start_background_work(feed: Feed, query: Query) -> None:
    from gputui.tui.earlier import load_earlier

    def work() -> None:
        if not feed.source.label:  # it is real
            load_earlier(feed, query.jobs[0] if feed.source.title else None)
        mention_other_jobs(feed.source)

    threading.Thread(target=work, name="earlier", daemon=True).start()


def _start(state: ViewState, options: ScreenOptions, live: LiveOptions | None, warning: str) -> int:
    feed = state.feed
    if feed.source.recorded:
        _load_textual()  # first, since reading at full speed would slow it
    feed.start(will_recall=not feed.source.label)
    # A quick driver gets its frame ahead of Textual. A slow one, or a link, starts while that loads.
    if not feed.source.hosts and not feed.settled.wait(_QUICK_SAMPLE_SECONDS):
        _load_textual()
        feed.settled.wait(_FIRST_SAMPLE_SECONDS)
    if feed.source.failure:
        return 1
    _check_filters(feed, state.query)
    with first_frame_shown(state, options.look()):
        _load_textual()
        return _run_app(state, options, live, warning)


def show(subject: Subject, options: ScreenOptions, live: LiveOptions | None = None) -> int:
    """`live` is None for a recording."""
    source, query = subject
    saved, warning = _saved_arrangement()
    readonly = live is None or live.readonly
    state = ViewState(Feed(source, options.patience), query, options.arrangement(saved), readonly)
    gc.disable()  # until the app's first frame, since all that start-up allocates is kept
    try:
        status = _start(state, options, live, warning)
    finally:
        gc.enable()
        source.stop()
    if source.failure:
        raise source.failure
    return status


def pick(jobs: Sequence[str], options: ScreenOptions) -> int:
    _load_textual()
    from gputui.tui.job_picker import JobPicker

    picker = JobPicker(jobs, options.look())
    place = picker.run(mouse=options.mouse)
    if place is None:
        raise SystemExit(picker.return_code)
    return place
