"""Draws screenshots/ from --demo in a real pseudo-terminal: python -m tests.screenshots

It needs the `screenshots` extra and the font DejaVu Sans Mono.
"""

from pathlib import Path

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont

from tests.commands import expect, live

FOLDER = Path(__file__).parents[1] / "screenshots"
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10
COLOURS = ("paper", "default", "red", "green", "brown", "blue", "magenta", "cyan")
DARK = dict(zip(COLOURS, ["#16181d", "#d7dae0", "#ef6b73", "#7fbf7f", "#e5c07b", "#5f9fdf", "#b88ad0", "#5fc0c8"]))
LIGHT = dict(zip(COLOURS, ["#fdfdfb", "#24292f", "#cf222e", "#2f8a46", "#9a6700", "#2f6fcf", "#8250df", "#14787f"]))
LINES = {"─": "lr", "━": "lr", "╸": "l", "│": "ud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu", "└": "ru", "┤": "udl"}
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
# pyte has no faint text, so faint is carried as italics, which gputui does not use.
pyte.graphics.TEXT[2] = "+italics"


def _draw_cell(draw, left, top, character, ink, font):
    right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
    if character and character in "▁▂▃▄▅▆▇█":
        draw.rectangle([left, bottom + 1 - (ord(character) - 0x2580) * CELL_HEIGHT // 8, right, bottom], ink)
    elif "⠀" <= character <= "⣿":
        for bit, (column, row) in enumerate(BRAILLE_DOTS):
            if (ord(character) - 0x2800) >> bit & 1:
                x, y = left + 1 + column * 9 // 2, top + 1 + row * 9 // 2
                draw.rectangle([x, y, x + 1, y + 1], ink)
    elif character in LINES:
        x, y = left + CELL_WIDTH // 2, top + CELL_HEIGHT // 2
        for way in LINES[character]:
            end = {"l": (left, y), "r": (right, y), "u": (x, top), "d": (x, bottom)}[way]
            draw.line([(x, y), end], ink, 3 if character in "━╸" else 1)
    else:
        draw.text((left, top), character, ink, font)


def _halfway(ink, paper):
    return tuple((3 * a + 2 * b) // 5 for a, b in zip(ImageColor.getrgb(ink), ImageColor.getrgb(paper)))


def picture(terminal, theme=DARK):
    terminal.text()
    screen = terminal.screen
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 15) for weight in ("", "-Bold")]
    image = Image.new(
        "RGB", (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN), theme["paper"]
    )
    draw = ImageDraw.Draw(image)
    for y in range(screen.lines):
        for x in range(screen.columns):
            cell, left, top = screen.buffer[y][x], MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT
            ink = theme.get(cell.fg, theme["default"])
            if cell.italics:
                ink = _halfway(ink, theme["paper"])
            paper = theme["paper"] if cell.bg == "default" else theme.get(cell.bg, theme["paper"])
            ink, paper = (paper, ink) if cell.reverse else (ink, paper)
            draw.rectangle([left, top, left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1], paper)
            _draw_cell(draw, left, top, cell.data, ink, fonts[cell.bold])
    return image


def pictures(arguments, size, steps, theme=DARK):
    """One after each step, which is some keys."""
    with live(*arguments, size=size) as terminal:
        expect(terminal, "quit")
        terminal.drain(1)
        for keys in steps:
            terminal.send(keys)
            terminal.drain(0.5)
            yield picture(terminal, theme)


UNTIL_PROFILED = [""] * 14
SHOTS = {
    "finding": (["--demo", "-i", "0-3"], (120, 26), UNTIL_PROFILED),
    "jobs": (["jobs", "--demo"], (80, 24), [""] * 3),
    "overview-80x24": (["--demo"], (80, 24), UNTIL_PROFILED),
    "overview-120x35": (["--demo"], (120, 35), UNTIL_PROFILED),
    "overview-200x55": (["--demo"], (200, 55), UNTIL_PROFILED),
    "overview-light": (["--demo"], (120, 35), UNTIL_PROFILED, LIGHT),
    "inspector": (["--demo"], (120, 35), ["\r"]),
    "gpu-details": (["--demo"], (120, 35), ["\t\r"]),
    "findings": (["--demo"], (100, 30), [*UNTIL_PROFILED, "d"]),
    "stacks": (["--demo"], (100, 30), ["d", "w", *UNTIL_PROFILED]),
    "replay": (["replay", "--demo"], (120, 35), ["", "z"]),
}

if __name__ == "__main__":
    for name, shot in SHOTS.items():
        [*pictures(*shot)][-1].quantize(128).save(FOLDER / f"{name}.png", optimize=True)
