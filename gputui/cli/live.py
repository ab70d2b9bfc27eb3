"""Opens the live view. Textual is imported only from here, and as late as can be."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence

from gputui.cli.options.filters import check_filters
from gputui.cli.options.screen import ScreenOptions
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.model.order import Order
from gputui.model.query import Query
from gputui.sources.source import Source
from gputui.tui.feed import Feed
from gputui.tui.job_picker import JobPicker
from gputui.tui.overview import Overview
from gputui.tui.page import Page
from gputui.tui.shell import Shell
from gputui.tui.view import View

_FIRST_SAMPLE_SECONDS = 0.5


def _load_textual() -> None:
    # Textual reads these as it is imported, and would take a stale COLUMNS for the terminal's size.
    os.environ.update(TEXTUAL_DISABLE_KITTY_KEY="1", ESCDELAY=os.environ.get("ESCDELAY", "50"))
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    import gputui.tui.app  # noqa: F401


def _run(page: Page, options: ScreenOptions) -> int:
    from gputui.tui.app import Monitor

    page.open()
    app = Monitor(Shell(page.view, options.look()))
    sys.setswitchinterval(0.001)  # a key must not wait long for a thread that is collecting
    app.run(mouse=options.mouse)
    return app.return_code or 0


def show(subject: Subject, options: ScreenOptions, readonly: bool = True) -> int:
    source, query = subject
    feed = Feed(source, options.patience)
    if source.recorded:  # reading it at full speed would slow the import
        _load_textual()
        feed.start()
    else:  # a driver or a link starts meanwhile
        feed.start()
        _load_textual()
    try:
        if not source.hosts and feed.settled.wait(_FIRST_SAMPLE_SECONDS):
            with feed.lock:
                for host in feed.analysis.history.hosts.values():
                    check_filters(query, host.snapshot)
        threading.Timer(1, mention_other_jobs, [source]).start()
        view = View(feed, query, Order(options.sort), readonly)
        status = 1 if source.failure else _run(Overview(view), options)
    finally:
        source.stop()
    if source.failure:
        raise source.failure
    return status


def pick(jobs: Sequence[str], options: ScreenOptions) -> int:
    _load_textual()
    picker = JobPicker(View(Feed(Source(), options.patience), Query(), Order()), jobs)
    status = _run(picker, options)
    if picker.chosen is None:
        raise SystemExit(status)
    return picker.chosen
