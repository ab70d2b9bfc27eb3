"""Making outside text safe, and fitting text to terminal cells."""

from __future__ import annotations

import re
from collections.abc import Iterable

ELLIPSIS = "…"
# Terminals disagree on how wide an emoji is when a variation selector follows it.
_REPLACED = {**dict.fromkeys(range(0xFE00, 0xFE10), ""), **dict.fromkeys(b"\t\n\r", " ")}
_UNEVEN = re.compile("[^\x20-\u02ff\u2010-\u2027\u2190-\u22ff\u2500-\u25fc]")


def clean(text: str) -> str:
    """The one gate for outside text: whatever a terminal could act on becomes a visible mark."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if c.isprintable() else "\ufffd" for c in text.translate(_REPLACED))


def one_cell_each(text: str) -> bool:
    return text.isascii() or not _UNEVEN.search(text)


def width_of(text: str) -> int:
    if one_cell_each(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def crop(text: str, width: int) -> str:
    """Exactly `width` cells, cut or padded."""
    width = max(width, 0)
    if one_cell_each(text):
        return text[:width].ljust(width)
    from rich.cells import set_cell_size

    return set_cell_size(text, width)


def shorten(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    return crop(text, width - 1) + ELLIPSIS if width > 0 else ""


def shorten_middle(text: str, width: int) -> str:
    """Keeps both ends, since the names of a group's accounts often differ only at the end."""
    if len(text) <= width or width < 5:
        return shorten(text, width)
    tail = (width - 1) // 2
    return shorten(text[: width - 1 - tail] + ELLIPSIS + text[-tail:], width)


def fit(text: str, width: int, right: bool = False) -> str:
    if len(text) <= width and text.isascii():
        return text.rjust(width) if right else text.ljust(width)
    text = shorten(text, width)
    padding = " " * (width - width_of(text))
    return padding + text if right else text + padding


def wrap(text: str, width: int) -> list[str]:
    import textwrap

    width = max(width, 2)
    lines = textwrap.wrap(text, width, break_on_hyphens=False) or [""]
    if one_cell_each(text):
        return lines
    from rich.cells import chop_cells

    return [piece for line in lines for piece in chop_cells(line, width)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
