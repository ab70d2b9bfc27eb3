"""Where pages go. Nothing but a page is ever written over."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from gputui.base.errors import BadUsage, Failure
from gputui.output.html.markup import GENERATOR
from gputui.recording.format import safe_name

INDEX = "index.html"
_SUFFIXES = (".html", ".htm")
_HEAD_BYTES = 200


def is_named_like_a_page(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def page_names(ids: Iterable[str]) -> list[str]:
    """Distinct even where a disk ignores case."""
    names: dict[str, str] = {}
    for job in ids:
        stem = "job-" + safe_name(job)
        name, number = f"{stem}.html", 1
        while name.lower() in names:
            number += 1
            name = f"{stem}_{number}.html"
        names[name.lower()] = name
    return list(names.values())


def check_replaceable(path: Path) -> None:
    try:
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    if head and GENERATOR.encode() not in head:
        advice = "Give another name, or remove it."
        raise BadUsage(f"--html: {path} exists and is not one of gputui's pages. {advice}")


def write(path: Path, html: bytes) -> None:
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        path.write_bytes(html)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
