"""Pages are built as trees, so that outside text can only ever be text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Union
from xml.etree.ElementTree import Element, tostring

from gputui import __version__
from gputui.base import units

Content = Union[Element, str]
GENERATOR = '<meta name="generator" content="gputui'
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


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


class Heading(NamedTuple):
    title: str
    kind: str = "figure"  # or "word", "badges", or "long" for text that wraps


def table(headings: Sequence[Heading], rows: Iterable[Sequence[Content | None]]) -> Element:
    """Each cell carries its title, since a phone shows a row as a card."""
    head = tag("tr")
    for heading in headings:
        head.append(tag(f"th.{heading.kind}", heading.title))
    body = tag("tbody")
    for row in rows:
        line = tag("tr")
        for heading, cell in zip(headings, row):
            if cell is None:
                cell = units.UNKNOWN
            line.append(tag(f"td.{heading.kind}", cell, data_title=heading.title))
        body.append(line)
    return tag("div.table", tag("table", tag("thead", head), body))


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
