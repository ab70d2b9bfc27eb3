"""What is shown of a log. The bars are written as tqdm writes them, and cut up as srun does."""

import os

import pytest

from gputui.collect.logs import file
from gputui.collect.logs.file import LogFile
from gputui.model.requests import Details
from gputui.render.line import REVERSE
from gputui.render.process_details import ProcessDetails
from tests.timelines import process

UP = "\x1b[A"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(file, "_BLOCK_BYTES", 20_011)
    monkeypatch.setattr(file, "_SMALL_BYTES", 8000)


@pytest.fixture
def log(tmp_path):
    def write(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return LogFile(str(tmp_path / "log"))

    return write


def bar(step, name=""):
    return f"{name}{step // 100:3}%|{'█' * (step // 1000):10}| {step}/10000 [00:{step % 60:02}<09:00, 9.50it/s]"


def redraws(steps):
    return "".join(f"\r{bar(step)}" for step in range(steps + 1))


def lower_redraws(steps, name, depth=1):
    return "".join("\n" * depth + f"\r{bar(step, name)}" + UP * depth for step in range(steps + 1))


def labelled(text, rank):
    """Each line, and each full buffer, gets a label and a line of its own."""
    lines = []
    for line in text.encode().split(b"\n"):
        lines += [b"%d: %b\n" % (rank, line[start : start + 1024]) for start in range(0, len(line) or 1, 1024)]
    return lines


def test_the_lines_before_a_long_bar_stay_in_view(log):
    shown = log(f"loading\n{redraws(9000)}\nepoch 1 done\n{redraws(7000)}")
    assert shown.tail() == ("loading", bar(9000), "epoch 1 done", bar(7000))
    assert shown.search("LOAD") == ("loading",)


def test_bars_below_each_other_take_a_line_each(log):
    first = f"\r{bar(1, 'epoch')}{lower_redraws(3000, 'batch')}\n\r{' ' * 70}{UP}\r{' ' * 70}\rloss 0.3\n"
    second = f"\r{bar(2, 'epoch')}{lower_redraws(40, 'batch')}{lower_redraws(3000, 'token', 2)}"
    expected = ("loading", "loss 0.3", bar(2, "epoch"), bar(40, "batch"), bar(3000, "token"))
    assert log(f"loading\n{first}{second}").tail() == expected
    assert log(b"".join(labelled(f"loading\n{first}{second}", 7))).tail() == tuple(f"7: {line}" for line in expected)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_where_a_block_ends_makes_no_difference(log, monkeypatch, is_labelled):
    content = f"loading\n{redraws(60)}\n\r{bar(2)}{lower_redraws(30, 'batch')}{lower_redraws(30, 'token', 2)}".encode()
    expected = ("loading", bar(60), bar(2), bar(30, "batch"), bar(30, "token"))
    if is_labelled:
        content, expected = b"".join(labelled(content.decode(), 12)), tuple(f"12: {line}" for line in expected)
    shown = log(content)
    for size in range(700, 1100):
        monkeypatch.setattr(file, "_BLOCK_BYTES", size)
        assert shown.tail() == expected, size


def test_a_bar_that_is_cut_anywhere_shows_its_last_whole_state(log):
    whole, cut = redraws(4500).encode()[-3000:], f"\r{bar(4501)}".encode()
    assert {log(whole + cut[:length]).tail() for length in range(len(cut))} == {(bar(4500),)}


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("\rstep 10 loss 0.125\rstep 11 loss 0.1", "step 11 loss 0.1"),
        ("\rstep 10 of 10\rdone", "done"),
        (f"\r{bar(5)}\r{' ' * len(bar(5))}\r", " " * len(bar(5))),
        ("\rloading data\rloading\n", "loading"),
        ("\r1/9 [=>..]\b\b\b\b\r2/9 [==>.]\b\b\b\b", "2/9 [==>.]"),
        ("written on Windows\r\n", "written on Windows"),
    ],
)
def test_a_short_last_redraw_that_is_whole_is_shown(log, content, last):
    assert log(content).tail() == (last,)


def test_the_labelled_pieces_of_two_ranks_make_a_line_each(log):
    ranks = [labelled(f"loading\n{redraws(9000)}", rank)[:-1] for rank in (0, 1)]
    passed_on = b"".join(piece[3:-1] for piece in ranks[0][1:])
    last_whole = passed_on.split(b"\r")[-2].decode()
    shown = log(b"".join(zero + one for zero, one in zip(*ranks))).tail()
    assert shown == ("0: loading", "1: loading", f"0: {last_whole}", f"1: {last_whole}")


def test_each_reading_goes_further_back_and_reads_no_redraw_twice(log, monkeypatch):
    monkeypatch.setattr(file, "_MOST_BLOCKS_A_READING", 20)
    shown = log(f"loading\n{redraws(9000)}")
    assert [shown.search("loading"), shown.search("loading")] == [(), ("loading",)]
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: sizes.append(arguments[1]) or pread(*arguments))
    with open(shown.path, "a") as writer:
        writer.write(f"\r{bar(9001)}")
    assert shown.tail() == ("loading", bar(9001))
    assert sum(sizes) < 2 * file._BLOCK_BYTES


def test_a_log_that_is_written_anew_is_read_anew(log):
    shown = log(f"first run\n{redraws(2000)}")
    assert shown.tail()[0] == "first run"
    log(f"the second run\n{redraws(3000)}")
    assert shown.tail() == ("the second run", bar(3000))


def test_only_whole_lines_are_shown(log):
    lines = [f"{number} {'x' * 900}" for number in range(300)]
    assert log("\n".join(lines)).tail() == tuple(lines[-200:])


@pytest.mark.parametrize("column", [0, 990, 1000, 5000, 100_000])
def test_a_search_shows_its_match_wherever_in_a_line_that_is(log, column):
    shown = log(f"{'x ' * (column // 2)}loss=NaN-here {'y ' * 2000}\nstep 2\n")
    details = Details(log=shown.search("nan-HERE"))
    about = ProcessDetails(process(), details, "", False, 2000)
    (line,) = about.log_lines(details.logs[0], "nan-HERE")
    assert ("NaN-here", REVERSE) in line


def test_a_search_finds_what_srun_has_cut_in_two(log):
    shown = log(b"".join(labelled(f"{'x' * 2045}needle\nstep 2", 0)))
    assert shown.search("needle") == (f"…{'x' * 100}needle",)
