"""Between our lines and Textual's strips."""

from __future__ import annotations

from functools import cache, lru_cache

from rich.color import Color, ColorType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from gputui.render.line import BOLD, DIM, REVERSE, Line, sized

_UNDERLINE = "4"
_FIRST_COLOUR = 30
_HUES = range(1, 7)  # red to cyan. Black and white are each the background of some theme.


@cache
def _rich_style(style: str) -> Style:
    codes = style.split(";")
    color = None
    for code in codes:
        if len(code) == 2:
            color = Color.from_ansi(int(code) - _FIRST_COLOUR)
    return Style(
        color=color,
        bold=BOLD in codes,
        dim=DIM in codes,
        underline=_UNDERLINE in codes,
        reverse=REVERSE in codes,
    )


@lru_cache(maxsize=512)
def _our_style(style: Style | None) -> str:
    """Keeps Textual's own widgets to the terminal's palette and background, whatever they ask for."""
    if style is None:
        return ""
    has_background = style.bgcolor is not None and style.bgcolor.type is ColorType.STANDARD
    attributes = {
        BOLD: style.bold,
        DIM: style.dim,
        _UNDERLINE: style.underline,
        REVERSE: style.reverse or has_background,
    }
    codes = [code for code, is_set in attributes.items() if is_set]
    if style.color and style.color.number in _HUES:
        codes.append(str(_FIRST_COLOUR + (style.color.number or 0)))
    return ";".join(codes)


class LineStrip(Strip):
    """A strip that remembers its line, which saves the painter from working it out again."""

    __slots__ = ["line"]

    @classmethod
    def of(cls, line: Line, width: int) -> LineStrip:
        line = sized(line, width)
        strip = cls([Segment(text, _rich_style(style)) for text, style in line], width)
        strip.line = line
        return strip

    line: Line


def line_of(strip: Strip) -> Line:
    if isinstance(strip, LineStrip):
        return strip.line
    return [(segment.text, _our_style(segment.style)) for segment in strip]


def rich_text(lines: list[Line]) -> Text:
    """For Textual's own widgets. It is literal text, which they will not read as markup."""
    text = Text(no_wrap=True, overflow="crop")
    for number, line in enumerate(lines):
        if number:
            text.append("\n")
        for piece, style in line:
            text.append(piece, _rich_style(style))
    return text
