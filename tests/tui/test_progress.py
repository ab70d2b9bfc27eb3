"""Progress is shown wherever people look."""

import re

from gputui.model.progress import Progress
from gputui.model.query import Query
from gputui.output.prometheus import exposition
from tests.reports import report
from tests.timelines import gpu, process, save, snapshot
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
