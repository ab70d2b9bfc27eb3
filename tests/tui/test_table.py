"""The process table: its order, groups, columns and settings."""

import json
import re
from pathlib import Path

import pytest

from gputui.base.units import GIB
from gputui.cli.parser import parse
from gputui.model.columns import MEMORY, RAM
from gputui.model.table import Grouping, Order, TableSettings
from gputui.render.line import DIM
from gputui.tui import settings
from tests.commands import expect, gputui, live
from tests.timelines import ME, gpu, process, snapshot
from tests.tui.screens import piloted, screen_of


def shared_node(seconds=0):
    """PID 11 is on two GPUs, so its CPU and RAM stand in two rows."""

    def one(pid, index, user, job, load, memory, cpu, ram):
        return process(pid, index, user=user, job=job, utilization_percent=load, gpu_memory_bytes=memory * GIB,
                       cpu_percent=cpu, host_memory_bytes=ram * GIB, command=f"python {user}{job}.py")  # fmt: skip

    processes = [
        one(11, 0, "games", "7", 30, 10, 110, 3), one(11, 1, "games", "7", 50, 12, 110, 3), one(12, 1, "games", "7", 20, 5, 45, 4),
        one(21, 2, "games", "8", 8, 2, 17, 1), one(31, 3, "mail", "9", 96, 70, 400, 9),
    ]  # fmt: skip
    return snapshot(seconds, [gpu(index, util) for index, util in enumerate([30, 70, 8, 96])], processes)


def table(screen):
    lines = screen.lines
    first = next(y for y, line in enumerate(lines) if "COMMAND" in line)
    return [" ".join(line.split()) for line in lines[first:-1] if line.strip()]


@piloted
async def test_groups_have_totals_and_sort_like_any_row():
    async with screen_of([shared_node()]) as screen:
        await screen.press("b")
        assert table(screen) == [
            "PROCS USER JOB GPUS GPU% GPU MEM CPU% RAM COMMAND",
            "2 games 7 2 50 27.0G 155 7.0G python games7.py",
            "1 games 8 1 8 2.0G 17 1.0G python games8.py",
            "1 mail 9 1 96 70.0G 400 9.0G python mail9.py",
        ]
        await screen.press("b", "s", *["down"] * 8, "enter")
        assert table(screen)[1:] == [
            "1 mail 9 1 96 70.0G 400 9.0G python mail9.py",
            "3 games 7 +1 3 36 29.0G 172 8.0G python games7.py and python g…",
        ]
        await screen.press("b")
        assert len(table(screen)) == 6 and "PID" in table(screen)[0]


@piloted
async def test_a_group_opens_and_closes():
    async with screen_of([shared_node()]) as screen:
        await screen.press("b", "down", "enter")
        assert [row.split()[0] for row in table(screen)] == ["PID", "21"] and "filter: job 8" in screen.lines[0]
        await screen.press("escape")
        assert "games8.py" in screen.cursor and "PROCS" in screen.text


@piloted
async def test_a_group_takes_a_signal_once_for_each_process():
    async with screen_of([shared_node()]) as screen:
        await screen.press("b", "x")
        assert "Send TERM to 2 processes?" in screen.text
        await screen.press("y")
        assert screen.source.signals == [(11, "TERM"), (12, "TERM")]
        assert "Sent TERM to 2 processes." in screen.lines[-1]


@piloted
async def test_a_gpu_that_a_group_has_to_itself_counts_with_its_own_figure():
    processes = [process(1, 0, utilization_percent=80), process(2, 1, utilization_percent=None)]
    async with screen_of([snapshot(0, [gpu(0, 80), gpu(1, 60)], processes)]) as screen:
        await screen.press("b")
        assert table(screen)[1].startswith("2 games 7 2 70 ")


@piloted
async def test_desktop_programs_come_last_and_are_dimmed():
    desktop = [
        process(900, type="G", uid=ME, job=None, command="Xorg"),
        process(901, type="C+G", uid=ME, job=None, command="chrome", gpu_memory_bytes=GIB),
    ]
    async with screen_of([snapshot(0, [gpu(display_active=True)], [*desktop, process(5000)])]) as screen:
        assert "5000" in screen.cursor
        assert [screen.line_with(name)[0][1] for name in ("Xorg", "chrome")] == [DIM, DIM]


@piloted
async def test_my_process_stays_for_a_minute_after_it_ended_and_takes_no_signal():
    def running(seconds, memory):
        return snapshot(seconds, processes=[process(77, uid=ME, gpu_memory_bytes=memory * GIB), process(88)])

    async with screen_of([running(0, 5), running(1, 41), running(2, 6)]) as screen:
        await screen.add(snapshot(3, processes=[]))
        assert re.search(r"77 .* 41\.0G +\(ended\)", screen.cursor) and " 88 " not in screen.text
        await screen.press("x", "y")
        assert screen.source.signals == []
        await screen.press("enter")
        assert "ended 00:00:02" in screen.text and "peak 41.0G" in screen.text
        await screen.press("escape")
        await screen.add(snapshot(62, processes=[]))
        assert "(ended)" in screen.text
        await screen.add(snapshot(63, processes=[]))
        assert "(ended)" not in screen.text


@pytest.mark.parametrize("size", [(80, 24), (40, 12)])
@piloted
async def test_names_that_differ_only_in_the_middle_or_at_the_end_stay_distinct(size):
    names = [f"institute-for-{word}-research-group" for word in ("brain", "plant")]
    names += [f"a-very-long-account-{number}" for number in ("01", "02")]
    processes = [process(pid, pid, user=name) for pid, name in enumerate(names)]
    async with screen_of([snapshot(0, [gpu(index) for index in range(8)], processes)], size) as screen:
        assert len({row.split()[1] for row in table(screen)[1:]}) == 4
        assert size[0] < 80 or len({line.split()[-1] for line in screen.lines[2:6]}) == 4


@piloted
async def test_chosen_columns_are_saved_from_the_palette_and_loaded():
    async with screen_of([shared_node()]) as screen:
        await screen.press("c", "space", "enter", "s", *["down"] * 8, "enter", "r", "b")
        assert "JOB" not in screen.text
        await screen.press(":", *"save")
        await screen.wait_for("Save the columns")
        while "A page up" in screen.text:
            await screen.settle()
        await screen.press("enter")
        await screen.wait_for("Saved in")
        assert settings.load() == screen.state.table_settings
        await screen.press("c", "a")
        assert "JOB" in screen.text
    assert json.loads(settings.settings_path().read_text()) == {
        "version": 1, "columns": ["pid", "user", "gpu", "util", "mem", "cpu", "ram", "command"], "sort": "mem", "reverse": True, "group": "job",
    }  # fmt: skip


def test_settings_of_version_1_still_load(monkeypatch):
    """Never regenerate this fixture: it stands for what users have on disk."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path(__file__).parents[1] / "fixtures" / "settings-1"))
    saved = settings.load()
    assert [column.name for column in saved.columns] == ["job", "type", "workers", "wcpu", "wread", "wblocked"]
    assert (saved.order.column.name, saved.order.reverse, saved.grouping) == ("wcpu", True, Grouping.JOB)


def test_flags_override_what_was_saved():
    saved = TableSettings(Order(MEMORY, reverse=True), Grouping.JOB, (MEMORY,))
    assert parse([])[1].table_settings(saved) == saved
    assert parse(["--sort", "ram", "--group", "None", "--columns", "auto"])[1].table_settings(saved) == TableSettings(
        Order(RAM)
    )
    assert parse(["--columns", "RAM, GPU MEM"])[1].table_settings(saved).columns == (RAM, MEMORY)


def write_settings(data):
    settings.settings_path().parent.mkdir(parents=True)
    settings.settings_path().write_bytes(data)


def test_settings_as_an_editor_may_save_them():
    write_settings(b'\xef\xbb\xbf{\r\n"sort": "GPU Mem", "group": "User", "later": 1}\r\n')
    assert settings.load() == TableSettings(Order(MEMORY), Grouping.USER)


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"{", "truncated"), (b'{"sort": "size"}', "'size' is not a column"), (b'{"group": "host"}', "'host'"),
     (b'{"columns": 3}', "columns"), (b"\xff", "decode"), (b'{"version": 2}', "newer"), (b" " * 70_000, "limit"),
     (b'{"later": ' + b"[" * 60_000, "nested too deeply")],
    ids=range(8),
)  # fmt: skip
def test_broken_settings_are_named(data, words):
    write_settings(data)
    with pytest.raises(Exception, match=f"settings.json is ignored.*{words}"):
        settings.load()


def test_broken_settings_get_a_warning_and_the_defaults():
    write_settings(b"{")
    with live("--demo", size=(200, 30), XDG_CONFIG_HOME=str(settings.settings_path().parents[1])) as terminal:
        expect(terminal, "is ignored, and the defaults are used", "PID")


def test_printed_text_takes_the_flags_and_ignores_the_settings():
    write_settings(b'{"group": "job"}')
    assert "PROCS" not in gputui("--demo").stdout
    assert re.search(r"PROCS +USER +RAM +COMMAND", gputui("--demo", "--group", "user", "--columns", "ram").stdout)
