"""Textual's command palette, in the look of the other dialogs."""

from __future__ import annotations

from textual.command import CommandPalette

from gputui.tui.dialogs.dialog import STYLE_SHEET


class Palette(CommandPalette):
    CSS_PATH = STYLE_SHEET

    def __init__(self) -> None:
        super().__init__(placeholder="type a few letters of a command", id="--command-palette")
