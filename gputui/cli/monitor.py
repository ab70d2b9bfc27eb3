"""Plain `gputui`: the live view, or printed snapshots."""

from __future__ import annotations

import os
from argparse import Namespace
from functools import partial

from gputui.cli.subject import with_subject
from gputui.errors import NoGpu
from gputui.output import console
from gputui.sources.source import WARM_UP_SECONDS

# Text is for a glance, so it trades the precision of CPU use for speed.
_TEXT_WARM_UP_SECONDS = 0.05
_NEXT_STEPS = (
    "From a login node, reach a GPU node with `gputui --job ID`, `gputui --host NODE`, or srun or ssh. "
    "To try gputui with no GPU, add --demo."
)


def main(options: Namespace) -> int:
    data = options.json or options.csv
    repeats = options.follow or (options.count or 1) > 1
    printing = data or options.once or options.follow or options.count
    options.live = not printing and os.isatty(0) and console.is_terminal(1)
    try:
        if options.live:
            from gputui.cli.live import show

            return with_subject(options, lambda subject: show(subject, options), options.interval)
        from gputui.cli.snapshots import print_snapshots

        warm_up = WARM_UP_SECONDS if data or repeats else _TEXT_WARM_UP_SECONDS
        return with_subject(options, partial(print_snapshots, options), options.interval if repeats else None, warm_up)
    except NoGpu as no_gpu:
        raise NoGpu(f"{no_gpu} {_NEXT_STEPS}") from None
