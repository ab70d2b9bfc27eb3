"""The demo's answers agree with its rows, and show each feature."""

import pytest

from gputui.collect.logs.progress import ProgressParser
from gputui.model.requests import Inspect
from gputui.sources.demo.details import answer
from gputui.sources.demo.jobs import DIVERGED, HUNG, SLOWED, STARVED, SWEEP, TRAINING
from gputui.sources.demo.node import snapshot
from tests.commands import json_of

SECONDS = 600


def inspected(job, search=""):
    row = next(row for row in snapshot(0, SECONDS, None).processes if row.job == job.id)
    return row, answer(Inspect(row.pid, row.start_ticks, search), SECONDS).details


def test_the_hung_job_has_one_rank_that_the_others_wait_for():
    groups = json_of("stacks", "--demo", "--job", HUNG.id)["groups"]
    places = [(len(group["ranks"]), group["frames"][0]["function"], group["moved"]) for group in groups]
    assert places == [(1, "save_checkpoint", False), (3, "all_reduce", False)]


def test_its_two_logs_are_as_old_as_its_row_says_and_can_be_searched():
    row, details = inspected(HUNG)
    assert [log.age_seconds for log in details.logs] == [row.log_age_seconds] * 2
    assert {line.split()[0] for line in inspected(HUNG, "SAVED")[1].log} == {"saved"}


def test_the_workers_in_the_tree_add_up_to_the_row():
    row, details = inspected(STARVED)
    cpu_percent = sum(details.usage[child.pid].cpu_percent for child in details.children)
    assert abs(cpu_percent - row.worker_cpu_percent) <= row.worker_count


def test_another_users_log_is_refused():
    _, details = inspected(SWEEP)
    assert (details.logs, details.unreadable["log"]) == ([], "not readable: permission denied")


@pytest.mark.parametrize("job", [TRAINING, HUNG, STARVED, DIVERGED, SLOWED], ids=lambda job: job.id)
def test_a_jobs_logs_tell_the_progress_in_its_row(job):
    row, details = inspected(job)
    parser = ProgressParser()
    parser.feed("\n".join(details.log))
    told = parser.progress()
    assert (told.step, told.loss) == (row.progress.step, row.progress.loss)
    assert f" {row.progress.step}/{row.progress.total} " in details.error_log.lines[-1]


def test_each_of_the_troubles_with_progress_is_one_jobs():
    rows = {job: inspected(job)[0] for job in (TRAINING, STARVED, DIVERGED, SLOWED)}
    assert [job for job, row in rows.items() if row.progress.seconds_left > row.time_left_seconds] == [STARVED]
    assert [job for job, row in rows.items() if row.progress.bad_losses] == [DIVERGED]
    steps = [SLOWED.course.progress(seconds).steps_seen for seconds in (0, 200, 400, 600)]
    assert (steps[1] - steps[0], steps[3] - steps[2]) == (600, 300)
