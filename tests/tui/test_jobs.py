"""The screen of `gputui jobs`, on the demo's jobs."""

import re
import time
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.model.listed_job import JobRow, ListedJob
from gputui.model.query import Query
from gputui.model.table import Order, TableSettings
from gputui.render.job_table import JobTable, arranged
from gputui.render.line import TerminalStyle, line_width, text_of
from gputui.sources.jobs.demo import DemoJobs
from gputui.tui.feed import Feed
from gputui.tui.job_layout import JobsLayout
from gputui.tui.jobs_app import JobsView
from gputui.tui.state import ViewState
from tests.commands import eventually
from tests.tui.screens import Screen, piloted


@pytest.fixture(scope="module")
def demo():
    jobs = DemoJobs(1, Query(), 120)
    jobs.start(None, lambda: None)
    eventually(lambda: jobs.share_seen == 1)
    yield jobs
    jobs.stop()


@asynccontextmanager
async def list_of(jobs, size=(80, 24)):
    state = ViewState(Feed(jobs, 120), Query(), TableSettings())
    app = JobsView(state, jobs, TerminalStyle(), TableSettings())
    async with app.run_test(size=size) as pilot:
        screen = Screen(pilot)
        await screen.wait_for("quit")
        yield screen
        jobs.listeners.clear()
        app.exit()


def rows_on(screen):
    """The mark, the id, the name and the state of each."""
    return [" ".join(found) for found in re.findall(r"^(.) (80\S+) +(\S+) +(\w+)", screen.text, re.MULTILINE)]


@piloted
async def test_trouble_comes_first_and_is_told_in_words(demo):
    async with list_of(demo) as screen:
        rows = rows_on(screen)
        assert rows[0] == "! 8054102 chat-sft stalled"
        assert [row for row in rows if row.startswith("!")] == rows[:6]
        assert rows[3:6] == ["! 8054096 export stuck", "! 8054150_* lr-sweep running", "! 8054095 big-batch failed"]
        assert rows[-2:] == ["  8054061 tokenize finished", "  8054044 debug cancelled"]
        assert screen.lines[1].split() == [
            "JOB",
            "NAME",
            "STATE",
            "GPUS",
            "LAST",
            "2m",
            "GPU%",
            "MEM%",
            "DONE",
            "TO",
            "GO",
            "LEFT",
        ]
        assert re.search(r"8054199 .* 1 \S{8} +\d+ +3 +20% 2h4\dm 1h1\dm", screen.text)
        for words in [
            "can never start: job 8054095 did n",
            "1 failed, 2 running, 4 pending, 7",
            "6h ago: ran out of GPU memory",
            "starts in ~2h2",
            "waits for job 8054170 to succeed",
            "GPUs 2 and 3 read 100% but do no work",
        ]:
            assert words in screen.text


@piloted
async def test_a_job_opens_with_its_finding_and_escape_comes_back_to_it(demo):
    async with list_of(demo) as screen:
        await screen.press(*"/distill", "enter", "enter")
        assert "filter: job:8054231" in screen.text
        assert "NaN" in screen.text
        assert "finetune.py" not in screen.text.partition("COMMAND")[2]
        await screen.press(*"/x", "enter", "escape")
        assert "filter: job:8054231" in screen.text
        await screen.press("escape")
        assert rows_on(screen) == ["! 8054231 distill diverged"]
        await screen.press("escape")
        assert len(rows_on(screen)) > 5
        assert "8054231" in screen.cursor


@piloted
async def test_an_array_opens_into_its_elements(demo):
    async with list_of(demo, (100, 30)) as screen:
        await screen.press(*["down"] * 4)
        assert "8054150_5 failed with KeyError." in screen.text
        await screen.press("enter")
        ids = [row[2:].split()[0].removeprefix("8054150_") for row in rows_on(screen)]
        assert ids == ["5", "8", "9", "[…]", "7", "6", "4", "3", "2", "1", "0"]
        assert re.search(r"8054150_8 .* 76 +41 +28% 1h03m 1h35m +4m", screen.text)
        assert "no figures: gpu12: Access denied" in screen.text
        await screen.press("down")
        assert "Its figures are 4m old, since jobs take turns." in screen.text
        await screen.press("up", "enter")
        assert "First error: KeyError: 'val_loss'" in screen.text
        await screen.press("escape", "escape")
        assert "8054150_*" in screen.cursor


@piloted
async def test_the_keys_of_the_overview_sort_filter_and_help(demo):
    async with list_of(demo) as screen:
        await screen.press(">", "r")
        ids = [row.split()[-3][:7] for row in rows_on(screen)]
        assert ids == sorted(ids, reverse=True)
        await screen.press(*"/failed", "enter")
        assert [row.split()[2] for row in rows_on(screen)] == ["lr-sweep", "big-batch"]
        await screen.press("p", "d", "?")
        assert "open a job or an array" in screen.text
        assert "signal" not in screen.text


@pytest.mark.parametrize("size", [(1, 1), (20, 3), (40, 10), (60, 8), (80, 24), (132, 40), (250, 60)])
def test_it_fits_any_terminal(demo, size):
    width, height = size
    state = ViewState(Feed(demo, 120), Query(), TableSettings())
    layout = JobsLayout(demo, state, None, width, height)
    for cursor in range(len(layout.table.rows)):
        assert len(layout.titles + layout.beneath(cursor)) + layout.table_height == height
        if width >= 40:
            assert line_width([(text_of(layout.table.line(cursor)).rstrip(), "")]) <= width


def test_a_failure_that_was_tried_again_is_no_longer_at_the_top():
    now = time.time()
    failed = ListedJob(job="1", name="train", state="failed", submitted=Instant(now - 90), end=Instant(now - 60))
    other = ListedJob(job="2", name="other", state="running", submitted=Instant(now - 30))

    def order(*jobs):
        return [row.job.job for row in arranged([JobRow(job.job, job) for job in jobs], Order())]

    assert order(failed, other) == ["1", "2"]
    assert order(failed, replace(other, name="train")) == ["2", "1"]


def test_unknown_figures_are_no_zeros():
    jobs = [ListedJob(job="1", name="a", state="running", utilization_percent=0, age_seconds=1)]
    jobs.append(ListedJob(job="2", name="b", state="running"))
    table = JobTable([JobRow(job.job, job) for job in jobs], TableSettings(), 80)
    assert [text_of(table.line(place)).split()[-1] for place in (0, 1)] == ["0", "–"]
