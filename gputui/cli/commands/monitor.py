"""Plain `gputui`: the live view, or printed snapshots."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser
from functools import partial
from typing import TYPE_CHECKING

from gputui import __version__
from gputui.base.errors import BadUsage, SeveralJobs
from gputui.cli import values
from gputui.cli.options.common import add_patience_option
from gputui.cli.options.screen import add_live_options
from gputui.cli.options.source import add_filter_options, add_source_options
from gputui.cli.printing import MonitorOptions, print_snapshots
from gputui.cli.subject import with_subject
from gputui.model.table import Order
from gputui.sources.source import WARM_UP_SECONDS

if TYPE_CHECKING:
    from gputui.slurm.my_jobs import MyJobs

# Text is for a glance, so it trades the precision of CPU use for speed.
_TEXT_WARM_UP_SECONDS = 0.05

EXAMPLES = (
    "gputui                       this node, or your jobs from a login node; ? lists the keys",
    "gputui -u                    only your processes",
    "gputui --job 8054170         a Slurm job on all its nodes",
    "gputui --host 'gpu[01-04]'   several hosts over ssh",
    "gputui --json --follow       a line of JSON every second",
    "gputui --demo                try it with no GPU",
)


Options = MonitorOptions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--version", action="version", version=f"gputui {__version__}")
    add_source_options(parser)
    add_patience_option(parser)
    add_live_options(parser)
    add_filter_options(parser)
    printing = parser.add_argument_group("printing, in place of the live view")
    printing.add_argument(
        "-1",
        "--once",
        action="store_true",
        help="a snapshot as text; the default with no terminal",
    )
    forms = printing.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="a snapshot as one line for each host")
    forms.add_argument(
        "--csv",
        nargs="?",
        const="gpus",
        type=values.word,
        choices=["gpus", "processes"],
        help="a table (default gpus)",
    )
    forms.add_argument("--prometheus", action="store_true", help="a snapshot for Prometheus")
    printing.add_argument("--follow", action="store_true", help="keep printing")
    printing.add_argument("--count", metavar="N", type=values.count, help="print N samples")
    # For the far end of --job and --host.
    parser.add_argument("--attached", action="store_true", help=SUPPRESS)
    parser.add_argument("--protocol", type=int, default=1, help=SUPPRESS)
    parser.add_argument("--given", default="", help=SUPPRESS)


def main(options: Options) -> int:
    if options.attached:
        from gputui.cli.commands.attached import serve

        return serve(options, options.given, options.protocol)
    if options.is_live:
        return _show(options)
    return _print(options)


def _show(options: Options) -> int:
    from gputui.cli.live import show

    use = partial(show, options=options, live=options)
    use_all = partial(_show_list, options)
    try:
        return with_subject(options, use, options.interval, waits=True, use_all=use_all)
    except SeveralJobs:  # the elements of an array
        from gputui.cli.job_lists import find_list, show_list

        return show_list(find_list(options), options, Order(), options.table_settings)


def _show_list(options: Options, my_jobs: MyJobs) -> int | None:
    """On a login node. Someone whose one job runs gets that job, unless they want to hear of new ones."""
    from gputui.cli.job_lists import list_of, show_list

    if len(my_jobs.queued) == len(my_jobs.running) == 1 and not options.notify:
        return None
    return show_list(list_of(my_jobs, options), options, Order(), options.table_settings)


def _print(options: Options) -> int:
    if options.prometheus and options.repeats:
        advice = "To keep a file current, use `gputui record --textfile FILE`."
        raise BadUsage(f"--prometheus prints one snapshot. {advice}")
    use = partial(print_snapshots, options)
    if options.repeats:
        return with_subject(options, use, options.interval, WARM_UP_SECONDS, waits=options.follow)
    if options.prints_data:
        return with_subject(options, use, None, WARM_UP_SECONDS)
    return with_subject(options, use, None, _TEXT_WARM_UP_SECONDS)
