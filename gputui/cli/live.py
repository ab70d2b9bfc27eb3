"""Opens the live view. Textual is imported only from here, and as late as can be."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Sequence

from gputui.base.errors import Failure
from gputui.cli.options.filters import check_filters
from gputui.cli.options.screen import LiveOptions, ScreenOptions
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.model.arrangement import Arrangement
from gputui.model.query import Query
from gputui.tui import settings
from gputui.tui.feed import Feed
from gputui.tui.state import ViewState

_FIRST_SAMPLE_SECONDS = 0.5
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
    """While a plain message is still possible, if the first sample comes in time."""
    if not feed.source.hosts and feed.settled.wait(_FIRST_SAMPLE_SECONDS):
        with feed.lock:
            for host in feed.analysis.history.hosts.values():
                check_filters(query, host.snapshot)


def _run_app(feed: Feed, query: Query, options: ScreenOptions, live: LiveOptions | None) -> int:
    from gputui.tui.app import Monitor

    saved, warning = _saved_arrangement()
    state = ViewState(feed, query, options.arrangement(saved), readonly=live is None or live.readonly)
    app = Monitor(state, options.look(), warning)
    notifier = None
    if live:
        notifier = live.notifier(app.warn)
        app.keep_watch(bell=not live.no_bell, notifier=notifier)
        app.after_first_frame = lambda: _start_background_work(feed, query)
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


def show(subject: Subject, options: ScreenOptions, live: LiveOptions | None = None) -> int:
    """`live` is None for a recording."""
    source, query = subject
    feed = Feed(source, options.patience)
    gc.disable()  # until the first frame, since all that start-up allocates is kept
    if source.recorded:  # reading it at full speed would slow the import
        _load_textual()
        feed.start()
    else:  # a driver or a link starts meanwhile
        feed.start(will_recall=not source.label)
        _load_textual()
    try:
        _check_filters(feed, query)
        status = 1 if source.failure else _run_app(feed, query, options, live)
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
