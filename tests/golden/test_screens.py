"""Every screen of the live view, whole."""

from types import SimpleNamespace

import pytest

from gputui.model.requests import Answer
from tests.golden import timeline
from tests.tui.screens import Scripted, piloted, screen_of


def picture(screen):
    """The text, and under it what is highlighted or is in a colour of trouble."""
    notes = []
    for y, line in enumerate(screen.styled, 1):
        for code, meaning in [("7", "highlighted"), ("33", "yellow"), ("31", "red")]:
            if text := " ".join("".join(text for text, style in line if code in style.split(";")).split()):
                notes.append(f"line {y}, {meaning}: {text[:40]}")
    return "\n".join([screen.text, "", *notes])


SCREENS = {
    "overview-80x24": ((80, 24), []),
    "overview-120x35": ((120, 35), []),
    "overview-200x55": ((200, 55), []),
    "overview-40x10": ((40, 10), []),
    "paused": ((120, 35), ["{", "{", "-"]),
    "inspector": ((120, 35), ["enter"]),
    "inspector-environment": ((80, 24), ["e"]),
    "inspector-tree": ((80, 24), ["t"]),
    "inspector-log": ((80, 24), ["l"]),
    "gpu-details": ((120, 35), ["tab", "enter"]),
    "findings": ((80, 24), ["d"]),
    "help": ((120, 35), ["?"]),
    "filter": ((80, 24), [*"/fit"]),
    "sort-menu": ((80, 24), ["s"]),
    "user-menu": ((80, 24), ["U"]),
    "by-job": ((120, 35), ["b"]),
    "by-user": ((80, 24), ["b", "b"]),
    "columns": ((80, 24), ["c"]),
    "palette": ((80, 24), [":"]),
    "signal": ((80, 24), ["space", "space", "x"]),
}


@pytest.mark.parametrize("name", SCREENS)
@piloted
async def test_screens(golden, name):
    size, keys = SCREENS[name]
    source = Scripted()
    source.answer = Answer(details=timeline.DETAILS)
    async with screen_of(timeline.node(), size, source=source) as screen:
        await screen.press(*keys)
        if name == "palette":
            await screen.wait_for("A page up")
            await screen.settle()
        golden(f"screen-{name}", picture(screen))


@piloted
async def test_many_mig_slices(golden):
    async with screen_of([timeline.split_node(8)]) as screen:
        golden("screen-mig", picture(screen))


@piloted
async def test_folded_hosts(golden):
    samples = [timeline.node_at(12 * number + 2, f"gpu{number:02}") for number in range(9)]
    async with screen_of(samples) as screen:
        golden("screen-hosts", picture(screen))


@piloted
async def test_a_gpu_that_spins(golden):
    async with screen_of(timeline.waiting_job(), (120, 35)) as screen:
        golden("screen-waiting", picture(screen))


@piloted
async def test_stacks(golden, monkeypatch):
    monkeypatch.setattr("gputui.tui.screens.stacks.time", SimpleNamespace(time=lambda: timeline.BEGINS + 601))
    source = Scripted()
    source.answer = Answer(stacks=timeline.STACKS)
    async with screen_of(timeline.waiting_job(), source=source) as screen:
        await screen.press("d", "w")
        await screen.wait_for("taken at")
        golden("screen-stacks", picture(screen))


@piloted
async def test_a_replay(golden):
    source = Scripted()
    source.recorded, source.can_signal, source.label = True, False, "REPLAY"
    async with screen_of(timeline.node(), source=source) as screen:
        await screen.press(*"g09:08", "enter")
        golden("screen-replay", picture(screen))
