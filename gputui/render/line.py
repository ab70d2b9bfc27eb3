"""A line is a list of spans, and a span is literal text with a style. There is no markup."""

from __future__ import annotations

import locale
import os
import re
import sys
from collections.abc import Iterable
from itertools import zip_longest
from operator import itemgetter
from typing import NamedTuple

from gputui.base.text import crop, width_of, wrap

# A style is its SGR parameters. Only the terminal's own eight colours are used, so any theme works.
PLAIN, BOLD, DIM, REVERSE = "", "1", "2", "7"
WORK, MEMORY, POWER, ACCENT = "32", "34", "35", "36"
SPINNING = "33"
WARNING, CRITICAL = "1;33", "1;31"

Span = tuple[str, str]
Line = list[Span]
SPACE: Span = (" ", PLAIN)

_GRAPH_GLYPHS = frozenset("▁▂▃▄▅▆▇▓")
_ASCII = str.maketrans(
    "▓▁▂▃▄▅▆▇⣀⣤⣶⣿─━╸│┤╭╮╰╯├└●✓…–·×°▲▼←→↑↓›•±\ufffd",
    "#_.,-=+*_.::-=-||++++|`*+~-.x ^v<>^v>*+?",
)
# The fonts of Linux's own console have little more than the IBM PC had.
_CONSOLE = str.maketrans("▓▁▂▃▄▅▆▇⣀⣤⣶⣿━╸╭╮╰╯●✓…–›×", "█__▄▄▄▒▒_░░░═─┌┐└┘•√~->x")


class TerminalStyle(NamedTuple):
    """What the terminal can show."""

    ascii: bool = False
    color: bool = True
    console: bool = False

    @classmethod
    def of_terminal(cls, ascii: bool, no_color: bool) -> TerminalStyle:
        charset = locale.nl_langinfo(locale.CODESET)
        if sys.flags.utf8_mode:
            # Python turns to UTF-8 in the C locale, and in one that the node lacks.
            charset = os.environ.get("LC_ALL") or os.environ.get("LANG") or "C.UTF-8"
        ascii = ascii or "utf" not in charset.lower()
        return cls(
            ascii,
            not no_color and not os.environ.get("NO_COLOR"),
            os.environ.get("TERM") == "linux",
        )

    def apply(self, line: Line) -> Line:
        if self.ascii:
            line = [(to_ascii(text), style) for text, style in line]
        elif self.console:
            line = [(text.translate(_CONSOLE), style) for text, style in line]
        if not self.color:
            line = [(text, _colorless(style)) for text, style in line]
        return line


def to_ascii(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", lambda found: "?" * width_of(found[0]), text.translate(_ASCII))


def _colorless(style: str) -> str:
    return ";".join(part for part in style.split(";") if len(part) == 1)


def text_of(line: Line) -> str:
    return "".join(map(itemgetter(0), line))


def line_width(line: Line) -> int:
    return width_of(text_of(line))


def escaped(line: Line) -> str:
    pieces = []
    for text, style in line:
        if style:
            text = f"\x1b[{style}m{text}\x1b[m"
        pieces.append(text)
    return "".join(pieces)


def sized(line: Line, width: int, fill: Span = SPACE) -> Line:
    """Exactly `width` cells, cut or padded."""
    spare = width - line_width(line)
    if spare == 0:
        return line
    if spare > 0:
        filler, style = fill
        return [*line, (filler * spare, style)]
    kept: Line = []
    for text, style in line:
        cells = width_of(text)
        if cells >= width:
            return [*kept, (crop(text, width), style)]
        kept.append((text, style))
        width -= cells
    return kept


def spread(left: Line, right: Line, width: int, fill: Span = SPACE) -> Line:
    """`left` at one edge and `right` at the other. The left is cut if they do not both fit."""
    room = width - line_width(right)
    if room < 0:
        return sized(right, width)
    return sized(left, room, fill) + right


def highlighted(line: Line, width: int) -> Line:
    """But for a graph, which would read upside down in reverse video."""
    if _GRAPH_GLYPHS.isdisjoint(text := text_of(line)):
        return [(crop(text, width), REVERSE)]
    marked = [(text, REVERSE if _GRAPH_GLYPHS.isdisjoint(text) else style) for text, style in line]
    return sized(marked, width, (" ", REVERSE))


def side_by_side(blocks: Iterable[list[Line]], width: int, gap: int = 0) -> list[Line]:
    """Each block gets `width` cells."""
    lines = []
    for parts in zip_longest(*blocks):
        line: Line = []
        for part in parts:
            if line and gap:
                line.append((" " * gap, PLAIN))
            line += sized(part or [], width)
        lines.append(line)
    return lines


def paragraph(text: str, width: int, lead: Line | None = None, style: str = PLAIN) -> list[Line]:
    """Wrapped text that hangs after `lead`."""
    lead = lead or [SPACE]
    indent = line_width(lead)
    lines = []
    for piece in wrap(text, width - indent - 1):
        lines.append([*lead, (piece, style)])
        lead = [(" " * indent, PLAIN)]
    return lines
