"""Making outside text safe, and fitting text to terminal cells.

Rich is imported late, and only for text that is not one cell to a character, since it is slow to load.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

ELLIPSIS = "…"
# Terminals disagree on how wide an emoji is when a variation selector follows it.
_REPLACED = {**dict.fromkeys(range(0xFE00, 0xFE10), ""), **dict.fromkeys(b"\t\n\r", " ")}
_UNEVEN = re.compile("[^\x20-\u02ff\u2010-\u2027\u2190-\u22ff\u2500-\u25fc\u2713\u2800-\u28ff]")
_LEAST_FOR_BOTH_ENDS = 5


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
    if width < 1:
        return ""
    return crop(text, width - 1) + ELLIPSIS


def shorten_middle(text: str, width: int) -> str:
    """Keeps both ends, since paths and names often differ only at the end."""
    if len(text) <= width or width < _LEAST_FOR_BOTH_ENDS:
        return shorten(text, width)
    tail = (width - 1) // 2
    return shorten(text[: width - 1 - tail] + ELLIPSIS + text[-tail:], width)


def shorten_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """A short form of each name, no two of them alike, wherever the names differ."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        alike[shorten_middle(name, width)].append(name)
    short_forms = {}
    used = Counter[str]()
    for usual_form, group in alike.items():
        shared = len(os.path.commonprefix(group))  # noqa: RUF071
        for name in group:
            form = usual_form
            if len(group) > 1:
                form = _around(name, shared, width)
            used[form] += 1
            if used[form] > 1:  # they differ in more places than there is room for
                number = f"~{used[form]}"
                form = crop(form, width - len(number)) + number
            short_forms[name] = form
    return short_forms


def _around(name: str, place: int, width: int) -> str:
    """The start of a name, and then the part from `place` on."""
    head = min(place, (width - 2) // 2)
    if head == place:
        return shorten(name, width)
    return shorten(name[:head] + ELLIPSIS + name[place:], width)


def fit(text: str, width: int, right: bool = False) -> str:
    """Exactly `width` cells, shortened or padded."""
    if len(text) <= width and text.isascii():
        return text.rjust(width) if right else text.ljust(width)
    text = shorten(text, width)
    padding = " " * (width - width_of(text))
    return padding + text if right else text + padding


def wrap(text: str, width: int) -> list[str]:
    width = max(width, 2)
    if text.isascii() and len(text) <= width:
        return [text.rstrip()]
    import textwrap

    lines = textwrap.wrap(text, width, break_on_hyphens=False) or [""]
    if one_cell_each(text):
        return lines
    from rich.cells import chop_cells

    pieces = []
    for line in lines:
        pieces += chop_cells(line, width)
    return pieces


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("s"):
        return f"{count:,} {noun}es"
    return f"{count:,} {noun}s"


def listed(items: Iterable[object], most: int = 8) -> str:
    words = list(map(str, items))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def without_domain(host: str) -> str:
    return host.partition(".")[0]
