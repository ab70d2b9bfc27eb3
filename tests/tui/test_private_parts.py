"""The driver and the cell diff lean on private parts of Textual. These fail by name if one changes."""

import inspect
import re
from pathlib import Path

import pytest
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen

import gputui.tui
from gputui.tui.terminal import alternate_screen


@pytest.mark.parametrize(
    "part",
    ["self._file", "self._key_thread", "def _get_terminal_size", "def run_input_thread", "def disable_input",
     "def stop_application_mode", "self.fileno", f'self.write("{alternate_screen.ENTER.encode("unicode_escape").decode()}")'],
)  # fmt: skip
def test_what_the_driver_needs(part):
    assert part in inspect.getsource(LinuxDriver), "terminal/driver.py must be adapted to this version of Textual"


def test_the_input_parser_that_the_driver_feeds():
    from textual._xterm_parser import XTermParser

    parser = XTermParser()
    assert [event.key for event in [*parser.feed("a\x1b[B"), *parser.tick()]] == ["a", "down"]


def test_what_the_cell_diff_needs():
    from textual._compositor import ChopsUpdate, LayoutUpdate

    found = [list(inspect.signature(part).parameters) for part in (App._display, LayoutUpdate, ChopsUpdate)]
    assert found == [["self", "screen", "renderable"], ["strips", "region"], ["chops", "spans", "chop_ends"]]
    assert "._display(" in inspect.getsource(Screen), "terminal/app.py must be adapted to this version of Textual"


def test_no_other_module_uses_a_private_part():
    """That includes a name of our own that would hide one of Textual's."""
    from textual.widgets import Input, OptionList, Static

    theirs = set()
    for widget in (App, Screen, Input, OptionList, Static):
        for base in widget.__mro__[:-1]:
            theirs |= set(re.findall(r"(?:self\.|def )(_[a-z]\w+)", inspect.getsource(base)))
    folder = Path(gputui.tui.__file__).parent
    users = {}
    for path in folder.rglob("*.py"):
        text = path.read_text()
        if "from textual" in text and (
            used := set(re.findall(r"\.(_[a-z]\w+)", text)) & theirs | set(re.findall(r"textual\._\w+", text))
        ):
            users[str(path.relative_to(folder))] = used
    assert sorted(users) == ["terminal/app.py", "terminal/driver.py"], users
