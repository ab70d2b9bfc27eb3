"""Progress from logs as they grow."""

import os
import sys
import threading
import time

import pytest

from gputui.collect.logs import follower
from gputui.collect.logs.finder import LogPlace
from gputui.collect.logs.follower import LogFollower, logs_at
from gputui.collect.processes import ProcessReader
from tests.collect.logs.test_progress import assert_has, lines
from tests.collect.proc.programs import NOBODY, needs_root, sampled
from tests.commands import eventually, json_of
from tests.standin.node import Process, Scenario, running
from tests.standin.scenarios import working_h100

STEP = "step @/9000 loss 0.5"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(follower, "_WAIT_SECONDS", 60)


@pytest.fixture
def bytes_read(monkeypatch):
    counts = []
    pread = os.pread

    def counted(*arguments):
        text = pread(*arguments)
        counts.append(len(text))
        return text

    monkeypatch.setattr(os, "pread", counted)
    return counts


def found(*paths, uid=None):
    return logs_at({-order: LogPlace(str(path), uid or os.getuid()) for order, path in enumerate(paths)})


def append(path, text):
    with open(path, "a", newline="") as file:
        file.write(text)


class Job:
    def __init__(self, path):
        self.log = path
        self.follower = LogFollower()

    def writes(self, text):
        append(self.log, text)
        return self.follower.look({"job": found(self.log)})["job"]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "out")


def test_a_line_counts_when_it_is_whole(job):
    assert_has(job.writes(lines(STEP) + "step 40/9000 loss 1"), step=30, steps_seen=0)
    assert_has(job.writes("2.5\n"), step=40, loss=12.5, steps_seen=10)


def test_a_bar_counts_when_it_is_drawn(job):
    bar = "\rtrain:  1%|  | @/500 [00:10<09:00,  2.00it/s]"
    assert job.writes(lines(bar, *range(9)).replace("\n", "")).step == 8
    assert job.writes(bar.replace("@", "9")[:-5]).step == 8


def test_the_age_starts_from_the_files_time(job):
    append(job.log, lines(STEP))
    os.utime(job.log, (0, time.time() - 600))
    assert job.writes("").step_age_seconds == pytest.approx(600, abs=60)
    assert job.writes("a warning\n").step_age_seconds == pytest.approx(600, abs=60)
    assert job.writes(lines(STEP, 40)).step_age_seconds < 60


def test_ranks_share_one_reading_of_the_new_bytes(tmp_path, bytes_read):
    output, errors = tmp_path / "out", [tmp_path / f"err{rank}" for rank in range(8)]
    for path in [output, *errors]:
        path.touch()
    logs = {rank: found(error, output) for rank, error in enumerate(errors)}
    following = LogFollower()
    for first in (0, 300):
        text = lines(STEP, *range(first, first + 300))
        append(output, text)
        bytes_read.clear()
        assert {progress.step for progress in following.look(logs).values()} == {first + 299}
        assert len(text) <= sum(bytes_read) < len(text) + 100


def test_the_bar_is_in_one_file_and_the_loss_in_the_other(tmp_path):
    output, error = tmp_path / "out", tmp_path / "err"
    append(output, lines("{'loss': 0.@, 'epoch': 0.@}"))
    append(error, lines("\r  1%|  | @/500 [00:10<09:00,  2.00it/s]"))
    following = LogFollower()
    assert_has(following.look({1: found(error, output)})[1], step=30, total=500, loss=0.3, epoch=0.3)
    append(output, 500_000 * "a warning\n")
    assert_has(following.look({1: found(error, output)})[1], step=30, total=500)


def test_a_long_log_gives_its_total_from_the_head_and_its_step_from_the_tail(job, bytes_read):
    progress = job.writes("max_steps: 900000\n" + lines("step @ loss 0.5", *range(5, 200_000)))
    assert_has(progress, step=199_999, total=900_000, first_step=5)
    assert sum(bytes_read) < 200_000


@pytest.mark.parametrize("flood", ["a warning\n", "no line end ", "\0"])
def test_of_a_flood_only_the_end_is_read(job, bytes_read, flood):
    job.writes(lines(STEP))
    assert job.writes(flood * 500_000) is None
    assert_has(job.writes(flood * 500_000 + "\n" + lines(STEP, 700)), step=700, steps_seen=670)
    assert sum(bytes_read) < 270_000


def test_many_lines_at_once_lose_no_bad_loss_and_no_rank(job):
    assert job.writes(lines("step @ loss nan", *range(50))).bad_losses == 50
    ranks = "".join(f"{rank}: step @ loss 0.5\n" for rank in range(16))
    assert job.writes(lines(ranks.rstrip(), *range(50, 100))).step == 99


@pytest.mark.parametrize("how", ["truncated", "rewritten", "rotated"])
def test_a_log_that_begins_again(job, how):
    job.writes(lines(STEP))
    job.writes(lines(STEP, 40))
    if how == "rotated":
        job.log.rename(job.log.with_name("out.1"))
    job.log.write_text(lines(STEP, 50) + ("a warning\n" * 50 if how == "rewritten" else ""))
    assert_has(job.writes(""), step=50, steps_seen=20)


def test_a_file_that_hangs_is_unknown_and_holds_up_no_other(tmp_path, monkeypatch):
    paths = {name: tmp_path / name for name in ("hung", "fine")}
    for path in paths.values():
        append(path, lines(STEP))
    logs = {name: found(path) for name, path in paths.items()}
    following, answers, calls = LogFollower(), threading.Event(), []
    following.look(logs)
    opened = LogPlace.open

    def hanging(place):
        if place.path.endswith("hung") and not answers.is_set():
            calls.append(place)
            answers.wait()
        return opened(place)

    def look_until(steps):
        deadline = time.monotonic() + 60
        while [progress and progress.step for progress in following.look(logs).values()] != steps:
            assert time.monotonic() < deadline

    monkeypatch.setattr(LogPlace, "open", hanging)
    monkeypatch.setattr(follower, "_WAIT_SECONDS", 0.2)
    monkeypatch.setattr(follower, "_HUNG_SECONDS", 0.3)
    for path in paths.values():
        append(path, lines(STEP, 40))
    try:
        look_until([None, 40])
    finally:
        answers.set()
    assert len(calls) == 1
    look_until([40, 40])


@needs_root
def test_root_takes_no_figures_from_a_file_that_is_not_the_owners(job):
    append(job.log, lines(STEP))
    job.log.chmod(0o600)
    progress = job.follower.look({"root's": found(job.log), "theirs": found(job.log, uid=NOBODY)})
    assert (progress["root's"].step, progress["theirs"]) == (30, None)


def test_a_real_bar_in_standard_error_reaches_the_process(spawn, tmp_path):
    program = "import time, tqdm\nfor step in tqdm.trange(90_000):\n print('loss', 0.5, flush=True); time.sleep(0.05)"
    with open(tmp_path / "out", "w") as output, open(tmp_path / "err", "w") as error:
        pid = spawn(sys.executable, "-c", program, stdout=output, stderr=error).pid
    (row,) = sampled([pid], lambda row: row.progress and row.progress.steps_seen, ProcessReader())
    assert_has(row.progress, total=90_000, loss=0.5, is_per_epoch=False)
    assert row.progress.seconds_left >= 4400


def test_a_log_that_was_silent_is_followed_once_it_counts(spawn, tmp_path):
    log, reader = tmp_path / "out", ProcessReader()
    with open(log, "w") as output:
        pid = spawn("sleep", "60", stdout=output).pid
    sampled([pid], lambda row: row.log_age_seconds is not None and reader._slow_readings._watch.is_quiet, reader)
    append(log, "".join(f"step {step}/50\n" for step in range(1, 8)))
    (row,) = sampled([pid], lambda row: row.progress, reader)
    assert_has(row.progress, step=7, total=50)


def test_a_single_snapshot_has_it_too(tmp_path):
    append(tmp_path / "out", lines("09:00:@ " + STEP))
    with open(tmp_path / "out", "a") as log:
        trainer = Process([0], ["train"], 1000, uid=os.getuid(), stdout=log)
        with running(Scenario([working_h100(0)], [trainer])) as node:
            progress = eventually(lambda: json_of(env=node.env)["processes"][0]["progress"], 60)
    assert list(progress.values())[:6] == [30, 9000, None, 1, 8970, 0.5]
