"""Random snapshots, sizes and keys never crash the view, overflow a line, or fool the painter."""

import random
import time

import pyte
import pytest
from msgspec import inspect
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.requests import Answer, Details
from gputui.render.line import Look, line_width, text_of
from gputui.tui.page import Press
from gputui.tui.painter import Painter
from tests.timelines import snapshot
from tests.tui.screens import Scripted, shell_of

TEXTS = [clean(text) for text in ("", "x", "games", "[bold]a[/", "训练模型🚀" * 9, "\x1b[2J", "y" * 300, "a b " * 40)]
KEYS = [
    *[
        "up",
        "down",
        "left",
        "right",
        "pageup",
        "pagedown",
        "home",
        "end",
        "enter",
        "enter",
        "enter",
        "escape",
        "escape",
        "tab",
        "tab",
        "space",
        "backspace",
        "f6",
        "f9",
    ],
    *"uU/s<>retlivxypdh[]{}gnNzfF+-3:",
]


def anything(kind, chance):
    if isinstance(kind, inspect.UnionType):
        return anything(chance.choice(kind.types), chance)
    if isinstance(kind, inspect.StructType):
        return kind.cls(**{field.name: anything(field.type, chance) for field in kind.fields})
    if isinstance(kind, inspect.VarTupleType):
        return tuple(anything(kind.item_type, chance) for _ in range(chance.choice([0, 0, 3])))
    if isinstance(kind, inspect.TupleType):
        return tuple(anything(item, chance) for item in kind.item_types)
    if isinstance(kind, (inspect.IntType, inspect.FloatType)):
        return min(chance.choice([0, 1, 77, 100, 4_194_304, 2**62]), kind.le or 999)
    simple = {inspect.StrType: chance.choice(TEXTS), inspect.BoolType: chance.random() < 0.3, inspect.DictType: {}}
    return simple.get(type(kind))


KINDS = {kind: inspect.type_info(kind) for kind in (Gpu, Process, Details)}


def random_snapshot(chance, seconds, host, gpu_count, process_count):
    gpus = [replace(anything(KINDS[Gpu], chance), index=index, uuid=str(index)) for index in range(gpu_count)]
    gpus = [replace(gpu, error=None, stale_seconds=None) if chance.random() < 0.8 else gpu for gpu in gpus]
    processes = [
        replace(anything(KINDS[Process], chance), gpu=chance.randrange(gpu_count + 1)) for _ in range(process_count)
    ]
    return snapshot(seconds, gpus, processes, host, interval=60, error=chance.choice([None] * 5 + TEXTS[1:2]))


@pytest.mark.parametrize("seed", range(60))
def test_anything_can_be_drawn(seed):
    chance, source = random.Random(seed), Scripted()
    source.recorded, source.answer = seed % 4 == 0, Answer(details=anything(KINDS[Details], chance))
    look = Look(ascii=seed % 5 == 0, color=seed % 3 > 0)
    shell = shell_of([], source, look)
    hosts, gpus, processes = chance.choice([1, 1, 2, 9]), chance.choice([0, 1, 3, 16]), chance.choice([0, 2, 20])
    for step in range(120):
        if step % 8 == 0:
            width, height = chance.choice([(10, 3), (80, 24), (chance.randint(10, 220), chance.randint(3, 70))])
        if step % 6 == 5:
            shell.view.feed.add(random_snapshot(chance, step * 10, f"n{chance.randrange(hosts)}", gpus, processes))
            shell.view.take_new_data()
        shell.press(Press(chance.choice(KEYS), time.monotonic()))
        frame = shell.frame(width, height)
        assert [line_width(line) for line in frame] == [width] * height
        assert all(text_of(line).isascii() if look.ascii else text_of(line).isprintable() for line in frame)


@pytest.mark.parametrize("seed", range(5))
def test_the_painters_changes_add_up_to_the_frame(seed):
    chance, painter, screen, shell = random.Random(seed), Painter(), pyte.Screen(90, 20), shell_of([])
    for step in range(40):
        shell.view.feed.add(random_snapshot(chance, step, "n", 3, 6))
        shell.view.take_new_data()
        shell.press(Press(chance.choice(KEYS), time.monotonic()))
        frame, whole = shell.frame(90, 20), pyte.Screen(90, 20)
        pyte.Stream(screen).feed(painter.update(frame))
        pyte.Stream(whole).feed(Painter().update(frame))
        assert screen.buffer == whole.buffer and screen.display == [text_of(line) for line in frame]
    assert painter.update(frame) == ""
