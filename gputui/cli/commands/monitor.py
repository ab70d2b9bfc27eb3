"""Plain `gputui`: the live view, or printed snapshots."""

from __future__ import annotations

import os
from argparse import SUPPRESS, ArgumentParser
from functools import partial

from gputui import __version__
from gputui.base.errors import NoGpu
from gputui.cli import values
from gputui.cli.options.filters import add_filter_options
from gputui.cli.options.patience import add_patience_option
from gputui.cli.options.screen import ScreenOptions, add_screen_options
from gputui.cli.options.source import SourceOptions, add_source_options
from gputui.cli.subject import with_subject
from gputui.output import console
from gputui.sources.source import WARM_UP_SECONDS

# Text is for a glance, so it trades the precision of CPU use for speed.
_TEXT_WARM_UP_SECONDS = 0.05
_NEXT_STEPS = (
    "From a login node, reach a GPU node with `gputui --job ID`, `gputui --host NODE`, or srun or ssh. "
    "To try gputui with no GPU, add --demo."
)

EXAMPLES = (
    "gputui                       this node, or your job from a login node; ? lists the keys",
    "gputui -u                    only your processes",
    "gputui --job 8054170         a Slurm job on all its nodes",
    "gputui --host 'gpu[01-04]'   several hosts over ssh",
    "gputui --json --follow       a line of JSON every second",
    "gputui --demo                try it with no GPU",
)


class Options(SourceOptions, ScreenOptions):
    readonly: bool
    once: bool
    json: bool
    csv: str | None
    follow: bool
    count: int | None
    attached: bool
    given: str


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--version", action="version", version=f"gputui {__version__}")
    add_source_options(parser)
    add_patience_option(parser)
    add("--readonly", action="store_true", help="never send signals")
    add_screen_options(parser)
    add_filter_options(parser)
    printing = parser.add_argument_group("printing, in place of the live view")
    printing.add_argument("-1", "--once", action="store_true", help="a snapshot as text; the default with no terminal")
    forms = printing.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="a snapshot as one line for each host")
    forms.add_argument(
        "--csv", nargs="?", const="gpus", type=values.word, choices=["gpus", "processes"], help="a table (default gpus)"
    )
    printing.add_argument("--follow", action="store_true", help="keep printing")
    printing.add_argument("--count", metavar="N", type=values.count, help="print N samples")
    add("--attached", action="store_true", help=SUPPRESS)  # the far end of --job and --host
    add("--given", default="", help=SUPPRESS)


def main(options: Options) -> int:
    if options.attached:
        from gputui.cli.commands.attached import serve

        return serve(options, options.given)
    data = options.json or options.csv
    repeats = options.follow or (options.count or 1) > 1
    printing = data or options.once or options.follow or options.count
    live = not printing and os.isatty(0) and console.is_terminal(1)
    try:
        if live:
            from gputui.cli.live import pick, show

            return with_subject(
                options,
                lambda subject: show(subject, options, options.readonly),
                options.interval,
                choose=partial(pick, options=options),
            )
        from gputui.cli.printing import print_snapshots

        warm_up = WARM_UP_SECONDS if data or repeats else _TEXT_WARM_UP_SECONDS
        return with_subject(options, partial(print_snapshots, options), options.interval if repeats else None, warm_up)
    except NoGpu as no_gpu:
        raise NoGpu(f"{no_gpu} {_NEXT_STEPS}") from None
