"""Fills in the time before the view was opened. It runs on its own thread, behind the first frame."""

from __future__ import annotations

import time

from gputui.model.snapshot import Snapshot
from gputui.tui.feed import Feed

_LONGEST_WAIT_SECONDS = 15
_POLL_SECONDS = 0.2


def load_earlier(feed: Feed, job: str | None) -> None:
    first_samples = _first_samples(feed)
    feed.load_prelude()
    from gputui.recording.recent import recent_snapshots

    feed.recall(recent_snapshots(first_samples, job))


def _first_samples(feed: Feed) -> list[Snapshot]:
    """Of each host that answers in time, the first that names its GPUs."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        first: dict[str, Snapshot] = {}
        for snapshot in feed.live_so_far():
            if any(gpu.uuid for gpu in snapshot.gpus):
                first.setdefault(snapshot.host, snapshot)
        if len(first) >= max(len(feed.source.hosts), 1) or time.monotonic() > deadline:
            return list(first.values())
        time.sleep(_POLL_SECONDS)
