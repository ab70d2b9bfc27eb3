"""--patience."""

from __future__ import annotations

from argparse import ArgumentParser

from gputui.base import units
from gputui.cli import values
from gputui.model.thresholds import PATIENCE_SECONDS

PATIENCE_HELP = "how long a condition must last to be a finding"


class PatienceOptions:
    patience: float


def add_patience_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--patience",
        metavar="DURATION",
        type=values.duration,
        default=PATIENCE_SECONDS,
        help=f"{PATIENCE_HELP} (default {units.duration(PATIENCE_SECONDS)})",
    )
