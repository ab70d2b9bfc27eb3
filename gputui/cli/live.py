"""Opens the live view. Textual is imported here and nowhere else outside the view."""

from __future__ import annotations

import os
import sys
import threading
from argparse import Namespace
from collections.abc import Sequence

from gputui.cli.options import check_filters, look_of
from gputui.cli.subject import Subject, mention_other_jobs
from gputui.errors import Failure
from gputui.query import Order, Query
from gputui.sources.feed import Feed
from gputui.sources.source import Source

_FIRST_SAMPLE_SECONDS = 0.5


def _run(feed: Feed, query: Query, options: Namespace, jobs: Sequence[str] = ()) -> tuple[int, int | None]:
    # Textual reads these as it is imported, and would take a stale COLUMNS for the terminal's size.
    os.environ.update(TEXTUAL_DISABLE_KITTY_KEY="1", ESCDELAY=os.environ.get("ESCDELAY", "50"))
    for name in ("COLUMNS", "LINES", "TEXTUAL_DRIVER"):
        os.environ.pop(name, None)
    from gputui.tui.app import Monitor
    from gputui.tui.job_picker import JobPicker
    from gputui.tui.overview import Overview
    from gputui.tui.shell import Shell
    from gputui.tui.view import View

    if feed.source.recorded:
        feed.start()  # only now, since reading at full speed would slow the import
    if not jobs and not feed.source.hosts:
        feed.settled.wait(_FIRST_SAMPLE_SECONDS)
        with feed.lock:
            for host in () if feed.source.recorded else feed.watch.history.hosts.values():
                check_filters(query, host.snapshot)
    if feed.source.failure:
        raise feed.source.failure
    view = View(feed, query, Order(options.sort), getattr(options, "readonly", True))
    page = JobPicker(view, jobs) if jobs else Overview(view)
    page.open()
    app = Monitor(Shell(view, look_of(options)))
    sys.setswitchinterval(0.001)  # a key must not wait long for a thread that is collecting
    app.run(mouse=options.mouse)
    if feed.source.failure:
        raise feed.source.failure
    return app.return_code or 0, page.chosen if isinstance(page, JobPicker) else None


def show(subject: Subject, options: Namespace) -> int:
    feed = Feed(subject.source, options.patience)
    if not subject.source.recorded:
        feed.start()  # before Textual is imported, so that the driver starts meanwhile
    threading.Timer(1, mention_other_jobs, [subject.source]).start()
    try:
        return _run(feed, subject.query, options)[0]
    finally:
        subject.source.stop()


def pick(jobs: Sequence[str], options: Namespace) -> int:
    _, chosen = _run(Feed(Source(), options.patience), Query(), options, jobs)
    if chosen is None:
        raise Cancelled
    return chosen


class Cancelled(Failure):
    status = 0

    def __str__(self) -> str:
        return "no job was chosen."
