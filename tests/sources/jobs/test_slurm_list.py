"""The list of a user's jobs, on scripts that play Slurm: what it shows, and what it asks of the cluster."""

import os
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.units import GIB
from gputui.model.ending import Ending
from gputui.model.progress import Progress
from gputui.model.table import Order
from gputui.notify.jobs import JobNews
from gputui.output.jobs import jobs_lines
from gputui.recording.format import Header
from gputui.recording.writer import Writer
from gputui.render.line import text_of
from gputui.slurm import srun
from gputui.slurm.my_jobs import MyJobs
from gputui.sources.jobs import slurm as slurm_list
from gputui.sources.jobs import watched
from gputui.sources.jobs.resuming import ResumingPipeline
from gputui.sources.jobs.slurm import ListSettings, SlurmJobs
from gputui.sources.remote.routes import AgentCommand
from tests.commands import eventually
from tests.standin.slurm_play import PlayedSlurm
from tests.timelines import gpu, process, snapshot


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    played = PlayedSlurm(tmp_path / "slurm")
    monkeypatch.setenv("PATH", played.path)
    monkeypatch.setattr(slurm_list, "_LEAST_SQUEUE_SECONDS", 0.5)
    srun.version.cache_clear()
    yield played
    srun.version.cache_clear()


@pytest.fixture
def listed(slurm):
    with ExitStack() as stack:

        def start(patience=120, interval=0.2):
            slurm.publish()
            my_jobs = MyJobs()
            my_jobs.look()
            jobs = SlurmJobs(my_jobs, ListSettings(AgentCommand(interval, None), patience))
            stack.callback(jobs.stop)
            jobs.start(None, lambda: None)
            return jobs

        yield start


def sample(job, util=90, seconds=0, **values):
    gpus = [gpu(util=util, allocated_to=job, power_watts=100.0 + 5 * util, process_count=1)]
    own = process(job=job, utilization_percent=util, running_seconds=5000, **values)
    return snapshot(seconds, gpus, [own])


def by_id(jobs):
    assert jobs.failure is None
    return {row.job.job: row.job for row in jobs.rows}


def complete(jobs):
    eventually(lambda: jobs.share_seen == 1 or jobs.failure, 60)
    return by_id(jobs)


def look_again(jobs, slurm):
    slurm.publish()
    eventually(jobs.ask_scheduler)


def recorded(job, samples, ending=None):
    """As if `gputui run` had taken them until just now."""
    writer = Writer(Path(os.environ["GPUTUI_DIR"]), Header.new("run", job), False, print)
    shift = time.time() - samples[-1].time
    for each in samples:
        writer.add(replace(each, time=Instant(round(each.time + shift, 3)), interval_seconds=5))
    if ending:
        writer.end(ending)
        writer.close()
    writer.flush()


def test_the_first_rows_come_from_one_squeue_and_nothing_else(slurm):
    slurm.set("7", samples=[sample("7")])
    slurm.set("8_[0-9:2,20%3]", "PENDING", Reason="JobArrayTaskLimit")
    slurm.set("9", "FAILED", exit_code="3:0")
    slurm.set("10", **{"tres-per-node": "N/A"})
    slurm.publish()
    my_jobs = MyJobs()
    my_jobs.look()
    jobs = by_id(SlurmJobs(my_jobs, ListSettings(AgentCommand(1, None), 120)))
    found = {job_id: (job.state, job.count, job.reason) for job_id, job in jobs.items()}
    assert found == {
        "7": ("running", 1, None),
        "8_[0-9:2,20%3]": ("pending", 6, "is held back by its array's % limit"),
        "9": ("failed", 1, "failed with exit status 3"),
    }
    assert (jobs["7"].utilization_percent, jobs["7"].age_seconds) == (None, None)
    assert (slurm.folder / "calls").read_text() == "squeue\n"


def test_figures_and_the_reason_for_having_none(slurm, listed):
    slurm.set("7", samples=[sample("7", 64, gpu_memory_bytes=20 * GIB, progress=Progress(41, 100))])
    slurm.set("8")
    jobs = complete(listed())
    seen, refused = jobs["7"], jobs["8"]
    assert (seen.utilization_percent, seen.gpu_memory_percent, seen.progress.step) == (64, 25, 41)
    assert 6500 < seen.time_left_seconds <= 6630
    assert (refused.utilization_percent, refused.gpu_memory_bytes) == (None, None)
    assert refused.error == "gpu01: srun: error: Access/permission denied; Access denied by pam_slurm_adopt"


def test_a_process_that_does_not_tell_its_job_counts_for_the_job_that_has_its_gpu(slurm, listed):
    whole = sample("7", 64)
    slurm.set("7", samples=[replace(whole, processes=(replace(whole.processes[0], job=None),))])
    assert complete(listed())["7"].utilization_percent == 64


def test_jobs_take_turns_within_the_limits_on_connections_and_steps(slurm, listed, monkeypatch):
    for module in (slurm_list, watched):
        monkeypatch.setattr(module, "MOST_CONNECTIONS", 3)
    for job in "12345":
        slurm.set(job, samples=[sample(job, 10 * int(job))], nodes="gpu[01-02]" if job == "5" else "gpu01")
    jobs = listed(patience=0.1, interval=0.1)
    assert {job_id: job.utilization_percent for job_id, job in complete(jobs).items()} == {
        job: 10 * int(job) for job in "12345"
    }
    eventually(lambda: not any(job.has_a_turn_left for job in jobs.watched.values()), 90)
    eventually(lambda: len(slurm.calls("srun")) == 18)
    eventually(lambda: max(job.age_seconds for job in by_id(jobs).values()) >= 3)
    assert Counter(slurm.calls("srun")) == {"1": 3, "2": 3, "3": 3, "4": 3, "5": 6}
    assert (slurm.most_connections(), len(slurm.calls("scontrol"))) == (3, 5)


def test_a_growing_recording_takes_the_place_of_a_step(slurm, listed):
    for job in "789":
        slurm.set(job, samples=[sample(job, 55)], nodes="gpu[01-02]" if job == "9" else "gpu01")
    stall = [sample("7", 90 if seconds < 400 else 0, seconds) for seconds in range(0, 700, 5)]
    recorded("7", stall)
    recorded("8", [replace(each, gpus=(), processes=()) for each in stall])  # none of the job's GPUs
    recorded("9", [sample("9", 90, seconds) for seconds in (0, 5)])  # one of its two nodes
    jobs = listed()
    found = complete(jobs)
    assert [found[job].utilization_percent for job in "789"] == [0, 55, 55]
    assert (found["7"].trouble.kind, found["7"].trouble.job) == ("stalled", "7")
    assert sorted(set(slurm.calls("srun"))) == ["8", "9"]
    graph = next(row for row in jobs.rows if row.key == "7").utilization
    assert (graph[2], graph[-1]) == (90, 0)


def test_a_stall_lasts_from_one_turn_to_the_next_until_the_job_works():
    pipeline = ResumingPipeline(120)
    for seconds in range(700):
        pipeline.add_from("a turn", sample("7", 90 if seconds < 400 else 0, seconds))
    (found,) = pipeline.log.active()
    for seconds in range(2000, 2005):
        pipeline.add_from("the next", sample("7", 0, seconds))
        (still,) = pipeline.log.active()
        assert (still.id, still.since) == (found.id, found.since)
    for seconds in range(4000, 4005):
        pipeline.add_from("the third", sample("7", 90, seconds))
    assert pipeline.log.active() == []


def test_the_time_between_two_turns_of_a_healthy_job_is_no_stall():
    pipeline = ResumingPipeline(120)
    for seconds in [*range(400), *range(2000, 2030)]:
        pipeline.add_from(seconds > 400, sample("7", 90 if seconds < 395 else 0, seconds))
        assert pipeline.log.active() == []


def test_a_steady_job_has_not_slowed_because_its_recording_has_counted_more_steps_than_a_link():
    pipeline = ResumingPipeline(120)
    for seconds in range(3000):
        origin, counted_from = ("link", 0) if seconds < 700 else ("recording", -20_000)
        step = 50_000 + 2 * seconds
        progress = Progress(step, 10**6, None, 2, steps_seen=2 * (seconds - counted_from), step_age_seconds=0)
        pipeline.add_from(origin, sample("7", 90, seconds, progress=progress))
        assert pipeline.log.active() == []
    assert pipeline.latest["gpu01"].processes[0].progress.steps_seen == 2 * 2999


def test_a_job_on_more_nodes_than_can_be_watched_spoils_no_other(slurm, listed):
    slurm.set("7", samples=[sample("7")])
    slurm.set("8", nodes="gpu[0001-2000]")
    jobs = complete(listed())
    assert (jobs["7"].utilization_percent, jobs["8"].hosts) == (90, ("gpu[0001-2000]",))
    assert "1,000" in jobs["8"].error.replace("1000", "1,000")


def test_how_jobs_ended_by_their_recordings_and_their_logs(slurm, listed, tmp_path):
    (tmp_path / "8.out").write_text("Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\n")
    slurm.set("7", "COMPLETED")
    slurm.set("8", "FAILED", exit_code="1:0", StdOut=f"{tmp_path}/8.out", BatchFlag=1)
    slurm.set("9", "TIMEOUT")
    slurm.set("10", "CANCELLED")
    slurm.set("11", "COMPLETED")
    recorded("7", [sample("7"), sample("7", seconds=5)], Ending(exit_status=1, cause="gpu_memory"))
    recorded("9", [sample("9"), sample("9", seconds=5)], Ending(signal=15))
    jobs = listed()
    found = complete(jobs)
    assert {job_id: (job.state, job.reason) for job_id, job in found.items()} == {
        "7": ("failed", "ran out of GPU memory (exit 1)"),
        "8": ("failed", "failed with exit status 1"),
        "9": ("failed", "reached its time limit"),
        "10": ("cancelled", "was cancelled"),
        "11": ("finished", "finished"),
    }
    assert found["8"].ending.error == "KeyError: 'x'"
    assert "this cluster keeps no accounting" in jobs.remark
    slurm.jobs.clear()  # the controller forgets them
    slurm.set("12", "PENDING")
    look_again(jobs, slurm)
    eventually(lambda: "12" in by_id(jobs))
    assert by_id(jobs)["7"].state == "failed"


def test_new_jobs_are_watched_and_a_failure_is_news_once_for_an_array(slurm, listed):
    slurm.set("6", "FAILED", exit_code="1:0", EndTime=int(time.time()) - 100)
    jobs, news = listed(patience=1), JobNews()
    complete(jobs)
    slurm.set("7", samples=[sample("7")])
    for index in (1, 2):
        slurm.set(f"8_{index}", "FAILED", number=f"1{index}", exit_code="2:0")
    look_again(jobs, slurm)
    eventually(lambda: "7" in by_id(jobs) and not any(row.is_provisional for row in jobs.rows))
    (failure,) = news.among(jobs.rows).failures
    assert failure.message == "On gpu01, train (job 8_1) failed with exit status 2."
    history = jobs.watched["7"].pipeline.history
    eventually(lambda: history.hosts and history.hosts["gpu01"].samples > 10)
    slurm.play("7", [sample("7", 0)])
    (warning,) = eventually(lambda: news.among(jobs.rows).warnings, 60)
    assert (warning.kind, warning.job) == ("stalled", "7")
    assert news.among(jobs.rows) == ([], [])


def test_a_controller_that_is_down_ends_no_job(slurm, listed):
    slurm.set("7", samples=[sample("7")])
    jobs = listed()
    complete(jobs)
    slurm.publish(is_down=True)
    eventually(jobs.ask_scheduler)
    eventually(lambda: "Socket timed out" in jobs.notice)
    assert by_id(jobs)["7"].state == "running"
    look_again(jobs, slurm)
    eventually(lambda: not jobs.notice)


def test_a_job_whose_connection_breaks_is_looked_up_without_waiting_for_the_minute(slurm, listed, monkeypatch):
    monkeypatch.setattr(slurm_list, "SQUEUE_SECONDS", 3600)
    monkeypatch.setattr(slurm_list, "_SQUEUE_SECONDS_AFTER_A_LOSS", 3600)
    monkeypatch.setattr(slurm_list, "_WINDING_UP_SECONDS", 0.6)
    slurm.set("7")
    jobs = listed()
    assert complete(jobs)["7"].state == "running"
    slurm.set("7", "FAILED", exit_code="3:0")
    slurm.publish()
    monkeypatch.setattr(slurm_list, "_SQUEUE_SECONDS_AFTER_A_LOSS", 0.6)
    eventually(lambda: by_id(jobs)["7"].state == "failed", 30)


def test_the_printed_list_says_why_each_element_failed(slurm, listed):
    errors = {
        1: "/var/spool/slurmd/job8/slurm_script: line 4:  4324 Segmentation fault      python a.py",
        2: "/var/spool/slurmd/job9/slurm_script: line 4: pyton: command not found",
        3: "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
    }
    for index, error in errors.items():
        (slurm.folder / f"7_{index}.out").write_text(f"{error}\n")
        slurm.set(f"7_{index}", "FAILED", number=str(7 + index), exit_code="1:0", StdOut="%A_%a.out")
    jobs = listed()
    complete(jobs)
    eventually(lambda: not any(row.is_provisional for row in jobs.rows))
    printed = " ".join(text_of(line).strip() for line in jobs_lines("Your jobs", jobs.rows, Order(), 80, ""))
    assert "7_1 failed with Segmentation fault." in printed
    assert "7_2 failed with pyton: command not found" in printed
    assert "7_3 ran out of GPU memory" in printed


def test_one_look_tells_of_a_resting_job_whose_steps_have_stopped(slurm, listed):
    for job, util in (("7", 0), ("8", 90)):
        slurm.set(job, samples=[sample(job, util, progress=Progress(39, 100, step_age_seconds=385))])
    jobs = listed()
    complete(jobs)
    printed = " ".join(text_of(line).strip() for line in jobs_lines("Your jobs", jobs.rows, Order(), 80, ""))
    assert " 7 train Running" in printed and printed.count("At step 39 of 100 (39%); no step for 6m.") == 1
