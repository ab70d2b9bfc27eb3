"""Reading what squeue and scontrol print, and following a job through its states."""

import os
import time

import pytest

from gputui.base.hostlist import expand
from gputui.slurm import accounting, facts, follower, squeue
from gputui.slurm.facts import parse_shares, shares_of
from gputui.slurm.squeue import JobComponent


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Sets what each of Slurm's commands prints."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def answer(program, text, error=""):
        (tmp_path / f"{program}.txt").write_text(text)
        (tmp_path / program).write_text(f'#!/bin/sh\ncat "$0.txt"; echo "{error}" >&2; exit {int(bool(error))}\n')
        (tmp_path / program).chmod(0o755)

    return answer


def row(state="RUNNING", start=1000, nodes="gpu01", elapsed="12:30", left="47:30"):
    return f"7|7|{state}|1000|ada|{start}|{elapsed}|{left}|{nodes}|None|(null)|my train|x\n"


def allocation(nodes):
    return f"JobId=7 JobName=x\n     Nodes={nodes} CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:3)\n"


def test_hostlists():
    names = expand("a, gpu[08-10,12] r[1-2]n[1-2],a")
    assert " ".join(names) == "a gpu08 gpu09 gpu10 gpu12 r1n1 r1n2 r2n1 r2n2"


@pytest.mark.parametrize(
    ("elapsed", "left", "times"),
    [
        ("12:30", "47:30", "12m used, 47m to its limit"),
        ("1-02:03:30", "3:04:30", "1d02h used, 3h04m to its limit"),
        ("12:30", "UNLIMITED", "12m used"),
        ("12:30", "INVALID", "12m used, 0s to its limit"),
    ],
)
def test_the_title_shows_time_used_and_left(elapsed, left, times):
    assert squeue.parse_row(row(elapsed=elapsed, left=left).strip()).describe() == f"job 7 my train|x  {times}"


def test_what_scontrol_says_of_a_jobs_gpus():
    text = """JobId=4 ArrayJobId=3
     Nodes=other CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:7)

JobId=3 JobName=x
   JOB_GRES=gpu:h100:4
     Nodes=gpu[01-02] CPU_IDs=0-7 Mem=64000 GRES=nic(CNT:2),gpu:a100:3(IDX:0-1,3),gpu:t4:1(IDX:5)
     Nodes=gpu03 CPU_IDs=0 Mem=1 GRES_IDX=gpu(IDX:2)
     Nodes=gpu04 CPU_IDs=0 Mem=1 GRES=shard:2(2/8,0/8)
     Nodes=cpu01 CPU_IDs=0 Mem=1 GRES=
"""
    shares = parse_shares(text, JobComponent("3"))
    found = {node: (share.gpu_count, share.indices) for node, share in shares.items()}
    both = (4, (0, 1, 3, 5))
    assert found == {"gpu01": both, "gpu02": both, "gpu03": (1, (2,)), "gpu04": (0, ())}


@pytest.mark.parametrize(("limit", "end_time"), [("01:00:00", 4600), ("UNLIMITED", None), ("365-00:00:00", None)])
def test_a_jobs_logs_and_times(slurm, limit, end_time):
    text = f"""JobId=7 JobName=x
   JobState=RUNNING Reason=None Dependency=(null)
   RunTime=00:00:01 TimeLimit={limit} TimeMin=N/A
   StartTime=1000 EndTime=4600 Deadline=N/A
   StdErr=/home/ada/my runs/7.err
   StdOut=/home/ada/my runs/7.out
"""
    slurm("scontrol", text)
    logs = ("/home/ada/my runs/7.out", "/home/ada/my runs/7.err")
    assert facts.job_facts("7") == (*logs, 1000, end_time, "RUNNING")
    assert facts.job_facts("8") is None


@pytest.fixture
def followed_job(slurm):
    slurm("squeue", row())
    slurm("scontrol", allocation("gpu01"))
    (job,) = squeue.find("7")
    return follower.JobFollower(job, shares_of(job))


@pytest.mark.parametrize(
    ("text", "error", "state"),
    [
        (row(), "", "RUNNING"),
        ("", "slurm_load_jobs error: Socket timed out on send/recv operation", "RUNNING"),
        ("", "slurm_load_jobs error: Invalid job id specified", "ENDED"),
        (row("TIMEOUT"), "", "ENDED"),
        (row("COMPLETING"), "", "ENDING"),
        (row("COMPLETING", start=1750), "", "REQUEUED"),
        (row("PENDING", start="N/A", nodes=""), "", "REQUEUED"),
        (row("SUSPENDED"), "", "SUSPENDED"),
        (row("A_NEW_STATE"), "", "A_NEW_STATE"),
    ],
)
def test_only_a_final_state_ends_a_job(slurm, followed_job, text, error, state):
    shares = followed_job.status.shares
    slurm("squeue", text, error)
    followed_job.look()
    assert followed_job.status.state == state
    assert followed_job.status.shares is shares


def test_a_job_that_was_requeued_and_started_between_two_looks(slurm, followed_job):
    slurm("squeue", row(start=2000, nodes="gpu07"))
    slurm("scontrol", allocation("gpu07"))
    followed_job.look()
    assert list(followed_job.status.shares) == ["gpu07"]


def test_a_job_that_is_stuck_completing_has_ended(slurm, followed_job, monkeypatch):
    slurm("squeue", row("COMPLETING"))
    followed_job.look()
    later = time.monotonic() + 31
    monkeypatch.setattr(time, "monotonic", lambda: later)
    followed_job.look()
    assert followed_job.status.state == "ENDED"


def test_the_controllers_exit_status_is_taken_over_the_one_that_sacct_has_cut():
    fields = dict.fromkeys([*accounting._OF_SACCT, *accounting._OF_SQUEUE], "")
    row = {**fields, "JobID": "7", "JobIDRaw": "7", "State": "FAILED"}
    (record,) = accounting.records_of([{**row, "ExitCode": str(139 << 8)}], [{**row, "ExitCode": "11:0"}])
    assert record.ending.exit_status == 139
