"""Keys take effect in the order typed, however they arrive, and help and the palette know them all."""

import pytest
from textual import events

from gputui.model.requests import Answer
from gputui.render.line import REVERSE
from tests.golden import timeline
from tests.tui.screens import Scripted, piloted, screen_of
from tests.tui.test_screens import node, pids


@piloted
async def test_reopening_the_filter_and_cancelling_keeps_it():
    async with screen_of([node()]) as screen:
        await screen.press(*"/rank=3", "enter", "/", "backspace", "4")
        assert pids(screen) == [1016, 1017, 1018, 1019]
        await screen.press("escape")
        assert pids(screen) == [1012, 1013, 1014, 1015] and "filter: rank=3" in screen.lines[0]


@piloted
async def test_the_prompt_has_a_cursor_and_the_arrows_move_in_the_table():
    async with screen_of([node()]) as screen:
        await screen.press(*"/rak=3", "left", "left", "left", "n", "down")
        assert [text for text, style in screen.styled[-1] if style == REVERSE] == ["k"]
        assert "filter: rank=3" in screen.lines[-1] and "1013" in screen.cursor


@piloted
async def test_keys_that_arrive_at_once_keep_their_order():
    async with screen_of([node()]) as screen:
        await screen.type_ahead(*"/109", "backspace", *"07", "enter", "enter", "e")
        assert "PID 1007" in screen.text and "Environment" in screen.text


@piloted
async def test_a_y_that_was_typed_ahead_or_follows_other_typing_sends_nothing():
    async with screen_of([node()]) as screen:
        await screen.type_ahead("x", "y")
        assert "Send TERM" in screen.text
        screen.app.post_message(events.Paste("y"))
        await screen.type_ahead("é", "y")
        assert screen.source.signals == [] and "Send TERM" not in screen.text


@piloted
async def test_y_sends_the_signal_that_was_on_show():
    async with screen_of([node()]) as screen:
        await screen.press("x")
        await screen.type_ahead("y", "down", "down")
        assert screen.source.signals == [(1020, "TERM")]


@piloted
async def test_pasted_text_is_text():
    async with screen_of([node()]) as screen:
        await screen.press("/")
        screen.app.post_message(events.Paste("[b]q\x1b[2J\nx"))
        await screen.settle()
        assert "filter: [b]q\ufffd[2J x" in screen.lines[-1]


@pytest.mark.parametrize("way", [[], ["enter", "e"], ["tab", "enter"], ["w"]], ids=str)
@piloted
async def test_help_and_the_palette_have_every_key_that_has_a_meaning(way):
    source = Scripted()
    source.answer = Answer(details=timeline.DETAILS)
    async with screen_of([node()], (240, 70), source=source) as screen:
        await screen.press(*way)
        bindings = [active.binding for active in screen.app.screen.active_bindings.values()]
        assert [binding.key for binding in bindings if not binding.tooltip] == []
        commands = "\n".join(command.title.lower() for command in screen.app.get_system_commands(screen.app.screen))
        await screen.press("?")
        for binding in bindings:
            assert binding.tooltip in screen.text
            assert binding.tooltip.lower() in commands or binding.action == "command_palette"


@piloted
async def test_the_palette_runs_an_action():
    async with screen_of([node()]) as screen:
        await screen.press("ctrl+p", *"only my")
        await screen.wait_for("Only my processes")
        while "A page up" in screen.text:
            await screen.settle()
        await screen.press("enter")
        await screen.wait_for("filter: mine")
