"""What `run` was asked to do."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gputui.render.line import Look


class Plan(NamedTuple):
    command: list[str]
    folder: Path
    named_folder: str | None  # as the user typed it
    shared: bool
    keep_seconds: float
    interval: float
    patience: float
    notify: str | None
    look: Look
