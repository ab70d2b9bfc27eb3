"""Turns what progress bars wrote into what a terminal would show.

A bar redraws itself after a carriage return. A bar below another goes down a line, redraws and goes back up.
srun passes on a line that has no end 1,024 bytes at a time, and with --label gives each piece a line.
"""

from __future__ import annotations

import re

_UP = b"\x1b[A"
_LOWER_REDRAW = re.compile(
    rb"((?:\n(?: *\d+: )?){1,16})\r([^\n]*?)((?:\x1b\[A)+)"  # down, the bar, and up again
    rb"(?=[^\x1b]|\x1b\[[^A])"  # the next part of the log does not go further up
)
# The usual case, a second bar whose redraw is followed by its next, needs no call of Python.
_SECOND_BAR = rb"\n(?: *\d+: )?\r[^\n\x1b]*\x1b\[A"
_DRAWN_OVER = re.compile(rb"%b(?=%b)" % (_SECOND_BAR, _SECOND_BAR))
_LABEL = re.compile(rb" *\d+: ")
_SRUN_PIECE_BYTES = 1024
_WORTH_THINNING_BYTES = 2 * _SRUN_PIECE_BYTES  # so that a piece is still known by its length
# Our own marks, from among the bytes that UTF-8 never uses.
_BELOW = b"\xf8"  # before a redraw, once for each line that it is below the first
_UNFINISHED = b"\xf9"  # after a line that goes on in the next with its label
_STYLING = re.compile(r"\x1b\[[0-9;]*[mKA]|\x08")
_WORDING = re.compile(r"[A-Za-z%|\[\]()]")


def thinned(text: bytes) -> bytes:
    """Without the redraws that were drawn over. Parts of a log can be thinned, joined and thinned again."""
    if _UP in text:
        text = _LOWER_REDRAW.sub(_moved_to_the_first_line, _DRAWN_OVER.sub(b"", text))
    lines = text.split(b"\n")
    if max(map(len, lines)) < _SRUN_PIECE_BYTES:
        return text
    *ended, rest = lines
    return b"\n".join(map(_thinned_line, [*_with_pieces_joined(ended), rest]))


def shown_lines(text: bytes, most: int) -> list[str]:
    """The last lines of a log."""
    if not text:
        return []
    if text.endswith(_UP):
        text += b"\r"  # no part follows
    text = thinned(text)
    if b"\r" not in text and _UNFINISHED not in text:  # much quicker to search in one piece
        return _decoded(text).rstrip("\n").split("\n")[-most:]
    *earlier, last = text.rstrip(b"\n").split(b"\n")
    lines = [_rows(line, is_ended=True)[0] for line in earlier[-most:]]
    first, *lower = _rows(last, is_ended=text.endswith(b"\n"))
    return [*lines, first, *filter(str.strip, lower)][-most:]


def _moved_to_the_first_line(found: re.Match[bytes]) -> bytes:
    downs, drawn, ups = found.groups()
    _, *labels = downs.split(b"\n")
    depth = ups.count(_UP)
    if depth > len(labels):  # it began in the part before
        return found[0]
    real_line_ends = b"".join(b"\n" + label for label in labels[:-depth])
    return b"%b\r%b%b\r" % (real_line_ends, _BELOW * depth, drawn.strip(b"\r"))


def _with_pieces_joined(lines: list[bytes]) -> list[bytes]:
    """The pieces of several ranks come in any order. Each line takes the place of its last piece."""
    joined: dict[int, bytes] = {}
    unfinished: dict[bytes, int] = {}
    for place, line in enumerate(lines):
        if found := _LABEL.match(line):
            label, piece = found[0], line[found.end() :]
            if len(piece) == _SRUN_PIECE_BYTES:
                piece = piece.removesuffix(_UNFINISHED) + _UNFINISHED
            start = label
            if label in unfinished:
                start = joined.pop(unfinished.pop(label)).removesuffix(_UNFINISHED)
            line = start + piece
            if line.endswith(_UNFINISHED):
                unfinished[label] = place
        joined[place] = line
    return list(joined.values())


def _depth(redraw: bytes) -> int:
    return len(redraw) - len(redraw.lstrip(_BELOW))


def _thinned_line(line: bytes) -> bytes:
    """Keeps its two ends, which may go on in another part, and the last two whole redraws of each bar."""
    if len(line) < _WORTH_THINNING_BYTES or b"\r" not in line:
        return line
    start, *redraws, end = line.split(b"\r")
    redraws = list(filter(None, redraws))
    if _BELOW not in line:
        return b"\r".join([start, *redraws[-2:], end])
    kept = []
    for bar in _bars(redraws):
        kept += bar[-2:]
    return b"\r".join([start, *kept, end])


def _bars(redraws: list[bytes]) -> list[list[bytes]]:
    """The redraws of each line of the screen, from the first down."""
    by_depth: dict[int, list[bytes]] = {0: []}
    for redraw in redraws:
        by_depth.setdefault(_depth(redraw), []).append(redraw)
    return [by_depth[depth] for depth in sorted(by_depth)]


def _rows(line: bytes, is_ended: bool) -> list[str]:
    """The line as it was last drawn, and then the bars below it."""
    may_be_cut = not is_ended or line.endswith(_UNFINISHED)
    line = line.removesuffix(_UNFINISHED)
    if b"\r" not in line:
        return [_decoded(line)]
    redraws = list(filter(None, line.split(b"\r")))
    label = ""
    if redraws and _LABEL.fullmatch(redraws[0]):
        label = redraws.pop(0).decode()
    rows = []
    for bar in _bars(redraws):
        before, last = map(_decoded, [b"", b"", *bar][-2:])
        if may_be_cut and _is_a_start_of(last, before):
            last = before
        rows.append(label + last)
    return rows


def _is_a_start_of(redraw: str, whole: str) -> bool:
    """Figures differ from one redraw to the next, but the words and brackets around them do not."""
    wording, whole_wording = ("".join(_WORDING.findall(text)) for text in (redraw, whole))
    is_shorter = len(redraw) < len(whole.rstrip()) and wording != whole_wording
    return is_shorter and whole_wording.startswith(wording)


def _decoded(redraw: bytes) -> str:
    return _STYLING.sub("", redraw.lstrip(_BELOW).decode(errors="replace"))
