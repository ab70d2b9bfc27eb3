"""Random snapshots, sizes and keys never crash the view, overflow a line, or fool the painter."""

import random

import pyte
import pytest
from msgspec import inspect
from msgspec.structs import replace

from gputui.base.text import clean
from gputui.model.columns import COLUMNS
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.requests import Answer, Details
from gputui.model.table import Grouping, Order, TableSettings
from gputui.render.gpu_details import reading_lines
from gputui.render.gpu_layout import GpuLayouts
from gputui.render.line import TerminalStyle, line_width, text_of
from gputui.render.listing import Listing
from gputui.render.process_details import ProcessDetails
from gputui.render.table import Table
from gputui.tui.terminal.painter import Painter
from tests.timelines import snapshot
from tests.tui.screens import Scripted, piloted, screen_of, state_of

TEXTS = [clean(text) for text in ("", "x", "games", "[bold]a[/", "训练模型🚀" * 9, "\x1b[2J", "y" * 300, "a b " * 40)]
NAMED_KEYS = (
    "up down left right pageup pagedown home end enter enter enter escape escape escape tab tab space backspace f6 f9"
)
KEYS = [*NAMED_KEYS.split(), *"uU/s<>retlivxypdh[]{}gnNzfF+-3bbcwWa"]


def anything(kind, chance):
    if isinstance(kind, inspect.UnionType):
        return anything(chance.choice(kind.types), chance)
    if isinstance(kind, inspect.StructType):
        return kind.cls(**{field.name: anything(field.type, chance) for field in kind.fields})
    if isinstance(kind, inspect.NamedTupleType):
        return kind.cls(*(anything(field.type, chance) for field in kind.fields))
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


async def wander(screen, chance, steps, hosts, gpus, processes):
    """Yields after each few keys."""
    for step in range(steps):
        if step % 4 == 3:
            size = chance.choice([(10, 3), (80, 24), (chance.randint(10, 220), chance.randint(3, 70))])
            await screen.pilot.resize_terminal(*size)
        screen.state.feed.add(random_snapshot(chance, step * 10, f"n{chance.randrange(hosts)}", gpus, processes))
        screen.state.post(screen.app.take_samples)
        await screen.type_ahead(*chance.choices(KEYS, k=4))
        yield


@pytest.mark.parametrize("seed", range(12))
@piloted
async def test_any_keys_on_any_data(seed):
    chance, source = random.Random(seed), Scripted()
    source.recorded, source.answer = seed % 4 == 0, Answer(details=anything(KINDS[Details], chance))
    look = TerminalStyle(ascii=seed % 5 == 0, color=seed % 3 > 0)
    node = chance.choice([1, 1, 2, 9]), chance.choice([0, 1, 3, 16]), chance.choice([0, 2, 20, 20])
    async with screen_of([], source=source, look=look) as screen:
        async for _ in wander(screen, chance, 12, *node):
            width, height = screen.app.size
            assert [line_width(line) for line in screen.styled] == [width] * height
            assert all(line.isascii() if look.ascii else line.isprintable() for line in screen.lines)


@pytest.mark.parametrize("seed", range(150))
def test_any_data_can_be_laid_out_in_any_room(seed):
    chance = random.Random(seed)
    hosts, gpus, processes = chance.choice([1, 1, 2, 9]), chance.choice([0, 1, 3, 16]), chance.choice([0, 2, 20])
    samples = [random_snapshot(chance, 10 * step, f"n{step % hosts}", gpus, processes) for step in range(hosts + 2)]
    frame = state_of(samples).frame
    for _ in range(4):
        width, room = chance.choice([(10, 1), (80, 9), (chance.randint(10, 220), chance.randint(1, 60))])
        assert len(GpuLayouts(frame, width, room, None).best().lines) <= room
        table_settings = TableSettings(Order(chance.choice(COLUMNS)), chance.choice(list(Grouping)))
        listing = Listing(frame, table_settings)
        table = Table(listing, table_settings, width, hosts > 1)
        assert all(text_of(table.line(place)).isprintable() for place in range(len(listing.rows)))
        for shown in frame.gpus[:2]:
            assert max(map(line_width, reading_lines(shown, (None, None), width))) <= width
        for row in listing.rows[:2]:
            about = ProcessDetails(row.process, anything(KINDS[Details], chance), "", False, width)
            lines = [*about.facts(False), *about.tree(), *about.environment("a", False), *about.log_ends(room)]
            assert all(text_of(line).isprintable() for line in lines)


@pytest.mark.parametrize("seed", range(3))
@piloted
async def test_the_painters_changes_add_up_to_what_textual_would_draw(seed):
    """It fails if Textual changes the updates that it hands to `App._display`."""
    chance, painter, terminal = random.Random(seed), Painter(), pyte.Screen(90, 20)
    async with screen_of([], (90, 20)) as screen:
        for step in range(10):
            await screen.add(random_snapshot(chance, step, "n", 3, 6))
            await screen.type_ahead(*chance.choices(KEYS, k=2))
            from_parts = screen.styled
            pyte.Stream(terminal).feed(painter.update(dict(enumerate(from_parts))))
            screen.app.rows.clear()
            await screen.press("ctrl+l")
            whole = pyte.Screen(90, 20)
            pyte.Stream(whole).feed(Painter().update(dict(enumerate(screen.styled))))
            assert terminal.display == whole.display == screen.lines
            assert terminal.buffer == whole.buffer
        assert painter.update(dict(enumerate(from_parts))) == ""
