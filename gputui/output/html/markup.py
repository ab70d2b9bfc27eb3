"""Pages are built as trees, so that outside text can only ever be text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Union
from xml.etree.ElementTree import Element, tostring

from gputui import __version__
from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.model.command import told_apart

Content = Union[Element, str]
GENERATOR = '<meta name="generator" content="gputui'
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COMMAND_LINE = 48  # characters, on a wide screen
_LONGEST_COMMAND = 300
_LONGEST_HINT = 1000


def tag(name: str, *contents: Content, **attributes: object) -> Element:
    """The name may end in classes, as in `p.faint`. An attribute's `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name)
    if classes:
        element.set("class", " ".join(classes))
    for key, value in attributes.items():
        element.set(key.strip("_").replace("_", "-"), str(value))
    for content in contents:
        append(element, content)
    return element


def append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif len(parent):
        parent[-1].tail = (parent[-1].tail or "") + content
    else:
        parent.text = (parent.text or "") + content


def folded(blocks: list[Element], open_count: int, noun: str) -> list[Element]:
    """The first few, and the rest behind a line that opens them."""
    rest = blocks[open_count:]
    if not rest:
        return blocks
    return [*blocks[:open_count], tag("details", tag("summary", counted(len(rest), noun)), *rest)]


class Heading(NamedTuple):
    title: str
    kind: str = "figure"  # or "word", "badges", or "long" for text that wraps


def table(headings: Sequence[Heading], rows: Sequence[Sequence[Content | None]]) -> Element:
    """A column with no value is left out.

    Each cell carries its title, since a phone shows a row as a card.
    """
    head = tag("tr")
    lines = [tag("tr") for _ in rows]
    for heading, cells in zip(headings, zip(*rows)):
        if set(cells) <= {None, units.UNKNOWN}:
            continue
        head.append(tag(f"th.{heading.kind}", heading.title))
        for line, cell in zip(lines, cells):
            shown = units.UNKNOWN if cell is None else cell
            line.append(tag(f"td.{heading.kind}", shown, data_title=heading.title))
    return tag("div.table", tag("table", tag("thead", head), tag("tbody", *lines)))


def command_cells(commands: Sequence[str | None]) -> list[Content | None]:
    """The part in which they differ. Pointing at one shows all of it."""
    shown = told_apart(filter(None, commands), _COMMAND_LINE)
    cells: list[Content | None] = []
    for command in commands:
        text = command and shorten(shown[command], _LONGEST_COMMAND)
        if command and text and text != command:
            cells.append(tag("span", text, title=shorten(command, _LONGEST_HINT)))
        else:
            cells.append(text)
    return cells


def document(title: str, contents: Iterable[Element]) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name_="generator", content=f"gputui {__version__}"),
        tag("meta", name_="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Path(__file__).with_name("style.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", tag("main", *contents)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n".encode()
