"""A line is a list of spans, and a span is literal text with a style. There is no markup."""

from __future__ import annotations

import locale
import os
import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from gputui.base.text import crop, width_of, wrap

# A style is its SGR parameters. Only the terminal's own eight colours are used, so every theme works.
PLAIN, BOLD, DIM, REVERSE = "", "1", "2", "7"
WORK, MEMORY, POWER, ACCENT = "32", "34", "35", "36"
SPINNING = "33"
WARNING, CRITICAL = "1;33", "1;31"

Span = tuple[str, str]
Line = list[Span]

_ASCII = str.maketrans("░▁▂▃▄▅▆▇█─━│╭╮╰╯├└●✓…–·°▲▼←→↑↓›•\ufffd", ":_.,-=+*#-=|++++|`*+~-| ^v<>^v>*?")


class Look(NamedTuple):
    """What the terminal can show."""

    ascii: bool = False
    color: bool = True

    @classmethod
    def of_terminal(cls, ascii: bool, no_color: bool) -> Look:
        # Python turns to UTF-8 in the C locale, and in one that the node lacks. Then only the name tells.
        name = os.environ.get("LC_ALL") or os.environ.get("LANG") or "C.UTF-8"
        charset = name if sys.flags.utf8_mode else locale.nl_langinfo(locale.CODESET)
        return cls(ascii or "utf" not in charset.lower(), not no_color and not os.environ.get("NO_COLOR"))

    def apply(self, line: Line) -> Line:
        if self.ascii:
            line = [(to_ascii(text), style) for text, style in line]
        return line if self.color else [(text, _colorless(style)) for text, style in line]


def to_ascii(text: str) -> str:
    text = text.translate(_ASCII)
    return text if text.isascii() else "".join(c if c.isascii() else "?" * width_of(c) for c in text)


@cache
def _colorless(style: str) -> str:
    return ";".join(part for part in style.split(";") if len(part) == 1)


def text_of(line: Line) -> str:
    return "".join([text for text, _ in line])


def line_width(line: Line) -> int:
    return width_of(text_of(line))


def escaped(line: Line) -> str:
    return "".join(f"\x1b[{style}m{text}\x1b[m" if style else text for text, style in line)


def sized(line: Line, width: int) -> Line:
    """Exactly `width` cells, cut or padded."""
    spare = width - line_width(line)
    if spare >= 0:
        return [*line, (" " * spare, PLAIN)] if spare else line
    kept: Line = []
    for text, style in line:
        if (cells := width_of(text)) >= width:
            return [*kept, (crop(text, width), style)]
        kept.append((text, style))
        width -= cells
    return kept


def spread(left: Line, right: Line, width: int, fill: Span = (" ", PLAIN)) -> Line:
    """`left` at one edge and `right` at the other. The left is cut if they do not both fit."""
    room = max(width - line_width(right), 0)
    spare = room - line_width(left)
    return sized([*(sized(left, room) if spare < 0 else [*left, (fill[0] * spare, fill[1])]), *right], width)


def highlighted(line: Line, width: int) -> Line:
    return sized([(crop(text_of(line), width), REVERSE)], width)


def side_by_side(blocks: Iterable[list[Line]], width: int, gap: int = 0) -> list[Line]:
    blocks = list(blocks)
    lines: list[Line] = [[] for _ in range(max(map(len, blocks), default=0))]
    for number, block in enumerate(blocks):
        for y, line in enumerate(lines):
            line += [(" " * gap, PLAIN)] if number and gap else []
            line += sized(block[y] if y < len(block) else [], width)
    return lines


def paragraph(text: str, width: int, lead: Line | None = None, style: str = PLAIN) -> list[Line]:
    """Wrapped text that hangs after `lead`."""
    lead = lead or [(" ", PLAIN)]
    indent = line_width(lead)
    pieces = wrap(text, width - indent - 1)
    return [[*([(" " * indent, PLAIN)] if y else lead), (piece, style)] for y, piece in enumerate(pieces)]
