"""Every command's options. The same flag means the same thing in all of them."""

from __future__ import annotations

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from gputui import __version__
from gputui.cli import values
from gputui.errors import BadUsage
from gputui.fields import COLUMNS
from gputui.findings.thresholds import PATIENCE_SECONDS

MYSELF = "\0"  # what a bare -u stands for; no argument can hold it


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadUsage(
            message.removeprefix("argument ") + ("" if message.endswith(".") else f". See `{self.prog} --help`.")
        )


def _filters(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("filters, each a comma-separated list").add_argument
    add(
        "-u",
        "--user",
        metavar="NAMES",
        nargs="?",
        const=[MYSELF],
        type=values.users,
        action="extend",
        help="names or uids; alone, it means you",
    )
    add("-p", "--pid", metavar="PIDS", type=values.pids, action="extend", help="process ids")
    add("-j", "--job", metavar="IDS", type=values.jobs, action="extend", help="job ids, such as 8054170 or 123_4")
    add("-i", "--id", metavar="GPUS", type=values.gpus, action="extend", help="GPU indices, UUIDs or bus ids")


def _interval(parser: ArgumentParser, default: float) -> None:
    parser.add_argument(
        "-n",
        "--interval",
        metavar="SECONDS",
        type=values.interval,
        default=default,
        help=f"between samples (default {default:g})",
    )


def _sources(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", metavar="HOSTS", action="append", help="watch these over ssh, such as 'gpu[01-04],box'")
    add("--remote-command", metavar="COMMAND", help="how to start gputui on other hosts")
    add("--demo", action="store_true", help="use a simulated node")


def _patience(parser: ArgumentParser, default: float | None = PATIENCE_SECONDS) -> None:
    usual = "2m" if default else "a third of --for"
    parser.add_argument(
        "--patience",
        metavar="DURATION",
        type=values.duration,
        default=default,
        help=f"how long a condition must last to be a finding (default {usual})",
    )


def _look(parser: ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII only")
    parser.add_argument("--no-color", action="store_true", help="no colours, as with NO_COLOR")


def _screen(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sort", metavar="COLUMN", type=values.column, help=", ".join(column.name for column in COLUMNS)
    )
    parser.add_argument("--mouse", action="store_true", help="clicks and the wheel, in place of text selection")
    _look(parser)


def _files(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", metavar="FOLDER", help="for the files (default $GPUTUI_DIR, or ~/.local/state/gputui)")
    parser.add_argument("--shared", action="store_true", help="let other users read the files")
    _interval(parser, 5)


def _recording(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", nargs="?", help="a folder or one file (default: where `run` and `record` write)")
    add("--dir", help=SUPPRESS)  # PATH, under the name that `run` and `record` give it
    add("--last", action="store_true", help="the newest job or run")
    add("--since", metavar="TIME", type=values.moment, help="such as 2h, 03:00, yesterday or '2026-01-31 17:36'")
    add("--until", metavar="TIME", type=values.moment, help="likewise")
    add("--demo", action="store_true", help="use a simulated recording")
    _patience(parser)
    _filters(parser)


def _monitor(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--version", action="version", version=f"gputui {__version__}")
    _interval(parser, 1)
    _sources(parser)
    _patience(parser)
    add("--readonly", action="store_true", help="never send signals")
    _screen(parser)
    _filters(parser)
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


def _check(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=values.duration,
        default=30.0,
        help="how long to watch (default 30s)",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    _interval(parser, 1)
    _sources(parser)
    _patience(parser, None)
    _look(parser)
    _filters(parser)


def _free(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("count", metavar="COUNT", nargs="?", type=values.count, default=1, help="how many (default 1)")
    add("--memory", metavar="SIZE", type=values.size, help="needed on each, such as 20G; then a GPU in use may do")
    add("-i", "--id", metavar="GPUS", type=values.gpus, action="extend", help="choose only among these")
    add("--demo", action="store_true", help="use a simulated node")


def _run(parser: ArgumentParser) -> None:
    _files(parser)
    _patience(parser)
    _look(parser)
    parser.add_argument("command", metavar="-- COMMAND", nargs=REMAINDER, help="the command and its arguments")


def _record(parser: ArgumentParser) -> None:
    parser.add_argument("--for", dest="seconds", metavar="DURATION", type=values.duration, help="stop after this long")
    parser.add_argument(
        "--keep",
        metavar="DURATION",
        type=values.retention,
        default=30 * 86400.0,
        help="delete its own older files (default 30d)",
    )
    _files(parser)
    _sources(parser)
    _filters(parser)


def _replay(parser: ArgumentParser) -> None:
    _recording(parser)
    _screen(parser)


def _report(parser: ArgumentParser) -> None:
    _recording(parser)
    parser.add_argument("--all", action="store_true", help="report on every GPU, whatever ran on it")
    parser.add_argument("--every", metavar="DURATION", type=values.duration, help="a row for each interval and GPU")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    forms.add_argument("--csv", action="store_true", help="print CSV")
    _look(parser)


def _completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", type=values.word, choices=["bash", "zsh"])


class Command(NamedTuple):
    summary: str
    configure: Callable[[ArgumentParser], None]
    examples: tuple[str, ...]


COMMANDS = {
    "check": Command(
        "watch for a while, then say what is wrong; exits with 3 on a warning",
        _check,
        ("gputui check", "gputui check --for 2m --job 8054170"),
    ),
    "free": Command(
        "print the UUIDs of free GPUs; exits with 3 if there are too few",
        _free,
        ("gpus=$(gputui free 2) && CUDA_VISIBLE_DEVICES=$gpus python train.py", "gputui free --memory 20G"),
    ),
    "run": Command("run a command, and record how it uses its GPUs", _run, ("gputui run -- python train.py",)),
    "record": Command("record the node until stopped", _record, ("gputui record --for 8h -u",)),
    "replay": Command(
        "the live view, on a recording", _replay, ("gputui replay --last", "gputui replay --job 8054170 --since 03:00")
    ),
    "report": Command(
        "list recorded jobs, or report on one: peak memory, and which GPU to ask for",
        _report,
        ("gputui report --last", "gputui report --since yesterday", "gputui report --job 8054170 --every 10m"),
    ),
    "completion": Command(
        "print a completion script for bash or zsh", _completion, ('eval "$(gputui completion bash)"',)
    ),
}
MONITOR = Command(
    "Watch NVIDIA GPUs and the processes on them, and learn whether a job uses them well.",
    _monitor,
    (
        "gputui                       this node, or your job from a login node; ? lists the keys",
        "gputui -u                    only your processes",
        "gputui --job 8054170         a Slurm job on all its nodes",
        "gputui --host 'gpu[01-04]'   several hosts over ssh",
        "gputui --json --follow       a line of JSON every second",
        "gputui --demo                try it with no GPU",
    ),
)


def build(name: str | None) -> ArgumentParser:
    command = COMMANDS[name] if name else MONITOR
    description = command.summary
    if not name:
        description += "\n\ncommands, each with its own --help:\n"
        description += "\n".join(f"  {word:<11} {other.summary}" for word, other in COMMANDS.items())
    parser = _Parser(
        prog=f"gputui {name}" if name else "gputui",
        usage=None if name else "gputui [COMMAND] [options]",
        description=description,
        epilog="examples:\n" + "\n".join(f"  {example}" for example in command.examples),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation that works today would break with the next flag
    )
    command.configure(parser)
    return parser


def parse(arguments: list[str]) -> tuple[str, Namespace]:
    """The module of the command, and its options."""
    if arguments and arguments[0] in COMMANDS:
        return arguments[0], build(arguments[0]).parse_args(arguments[1:])
    parser = build(None)
    options, rest = parser.parse_known_args(arguments)
    if rest and rest[0] in COMMANDS:
        place = arguments.index(rest[0])
        return parse([rest[0], *arguments[:place], *arguments[place + 1 :]])
    if rest and not rest[0].startswith("-"):
        raise BadUsage(f"'{rest[0]}' is not a command. Choose from {', '.join(COMMANDS)}.")
    if rest:
        parser.error(f"'{rest[0]}' is not an option")
    return "attached" if options.attached else "monitor", options
