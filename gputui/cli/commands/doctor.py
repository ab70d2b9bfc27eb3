"""`gputui doctor`: a page for a bug report."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.base.errors import NEGATIVE_ANSWER
from gputui.model import codec
from gputui.output import console

EXAMPLES = ("gputui doctor > doctor.txt",)


class Options:
    json: bool


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(options: Options) -> int:
    from gputui.doctor.examine import examine
    from gputui.doctor.text import diagnosis_text

    diagnosis, failure = examine()
    if options.json:
        console.write(codec.encode(diagnosis))
    else:
        console.write(diagnosis_text(diagnosis).encode())
    if diagnosis.differences:
        return NEGATIVE_ANSWER
    if failure:
        raise failure
    return 0
