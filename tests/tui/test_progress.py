"""Progress is shown wherever people look."""

import re

import pytest

from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.query import Query
from gputui.output.prometheus import exposition
from gputui.output.report import summary_lines
from gputui.render.line import text_of
from tests.reports import report
from tests.timelines import built, gpu, process, save, snapshot
from tests.tui.screens import piloted, screen_of

__all__ = ["report"]


def training(seconds=100):
    """Only rank 0 has a log."""
    for t in range(seconds + 1):
        progress = Progress(720 + t, 2000, None, 1.0, 18_720 - t, 4 - t / 100, steps_seen=t, step_age_seconds=0)
        ranks = [process(100, 0, rank=0, progress=progress), process(101, 1, rank=1)]
        yield snapshot(t, [gpu(0), gpu(1)], ranks)


@piloted
async def test_the_column_survives_at_80_columns_and_the_panes_and_header_have_it():
    async with screen_of(training(), (80, 24), query=Query(jobs=("7",))) as screen:
        assert re.search(r"PROGRESS +COMMAND", screen.text) and " 41% 5h10m " in screen.cursor
        assert "41%, 5h10m to go" in screen.lines[0]
        assert len(re.findall(r"╭.*?41%,? 5h10m[^╮]*╮", screen.text)) == 2


@piloted
async def test_the_inspector_of_any_rank_draws_the_rate_and_the_loss():
    async with screen_of(training(), (100, 30)) as screen:
        await screen.press("down", "enter")
        assert re.search(r"rate 1.0 steps/s .* loss 3 +mean 3.495  peak 4", screen.text)
        assert "step 820 of 2,000 (41%), 1.0 steps/s, 5h10m to go, loss 3" in screen.text


def test_it_reaches_json_prometheus_the_report_and_the_page(report, tmp_path):
    *_, last = training()
    assert Query().shown(last).jobs[0].progress.step == 820
    exported = dict(re.findall(r"^gputui_job_(\w+){.*} (.*)", exposition([last]).decode(), re.MULTILINE))
    names = ["step", "progress_ratio", "steps_per_second", "remaining_seconds", "loss"]
    assert [float(exported[name]) for name in names] == [820, 0.41, 1, 18_620, 3]
    path = save(tmp_path / "saved", training())
    assert "step 820 of 2,000 (41%)" in report(path)
    page = report(path, "--html", "-")
    assert "Last seen at step 820 of 2,000 (41%)" in page
    assert "Loss: mean 3.495, peak 4" in page


@pytest.mark.parametrize(
    ("util", "step", "age", "is_said"),
    [(0, 39, 385, True), (90, 39, 385, False), (None, 39, 385, False), (0, 39, 20, False), (0, 5000, 385, False)],
)
@piloted
async def test_the_first_frame_says_since_when_a_resting_job_has_made_no_step(util, step, age, is_said):
    only_rank = process(progress=Progress(step, 5000, step_age_seconds=age))
    async with screen_of([snapshot(0, [gpu(util=util)], [only_rank])], (80, 24), query=Query(jobs=("7",))) as screen:
        assert ["no step for 6m" in line for line in screen.lines[:2]] == [is_said, is_said]
        assert screen.text.count("no step") == 2 * is_said


@pytest.mark.parametrize(
    ("age", "words"), [(100, "(1%), loss 0.38; then no step for 1m"), (2, "(1%), 0.32 steps/s, 4h14m to go, loss 0.38")]
)
def test_the_report_gives_no_rate_for_a_job_that_hung_until_it_died(age, words):
    progress = Progress(59, 5000, None, 0.32, 15_240, 0.38, step_age_seconds=age)
    builder = built(snapshot(t, [gpu()], [process(progress=progress)]) for t in range(3))
    lines = summary_lines(builder.build("7", Ending(1)), "Job 7", 100)
    assert any(text_of(line).endswith(words) for line in lines)
