import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from gputui.model.ending import Ending, most_telling
from gputui.run.evidence import Evidence
from gputui.run.tasks import Introduction
from tests.commands import GPUTUI, eventually, json_of
from tests.run.helpers import await_recording, lines_recorded, recorded_ending, running
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.timelines import gpu, snapshot

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
CLAIM = "echo 0 500 > $TESTNODE_CLAIMS/$$"
NO_ERROR = {"error": None, "rank": None, "log": None}


def test_the_first_error_is_told_and_is_all_that_is_stored_of_the_log(one_gpu, log):
    error = f"[rank2]: {OOM} token=hf_abcdefghijklmnop1234"
    with running({**one_gpu, "ERROR": error}, log, then='echo loading; echo "$ERROR" >&2; echo bye; exit 1') as run:
        await_recording()
        assert run.end() == 1
    assert "ran out of GPU memory" in run.said()
    assert "First error, on rank 2: torch.OutOfMemoryError" in run.said()
    assert "this size again" not in run.said()
    stored = {"error": f"{OOM} token=***", "rank": 2, "log": str(log)}
    assert json_of("report", "--last")["ending"] == {"exit_status": 1, "signal": None, "cause": "gpu_memory", **stored}
    assert not re.search("loading|bye|hf_abc", json.dumps(lines_recorded()[-1]["ending"]))


def test_a_shared_recording_holds_neither_the_error_nor_its_path(one_gpu, log):
    with running({**one_gpu, "ERROR": OOM}, log, "--shared", then="echo $ERROR >&2; exit 1") as run:
        await_recording()
        run.end()
    assert "First error: torch.OutOfMemoryError" in run.said()
    assert recorded_ending() == {"exit_status": 1, "signal": None, "cause": "gpu_memory", **NO_ERROR}
    (summary,) = Path(os.environ["GPUTUI_DIR"]).glob("*.summary.json")
    assert not re.search(f"Tried to|{log.name}", json.dumps(lines_recorded()) + summary.read_text())


def await_the_search_for_logs(run):
    """It begins after the first sample that has the process."""
    run.await_a_process()
    samples = len(lines_recorded())
    eventually(lambda: len(lines_recorded()) > samples)


def test_standard_error_in_a_file_of_its_own_counts(one_gpu, log, tmp_path):
    errors = tmp_path / "job.err"
    with running(
        one_gpu, log, first=f"exec 2>{errors}; {CLAIM}; trap '' HUP", then="echo KeyError: 7 >&2; exit 1"
    ) as run:
        await_the_search_for_logs(run)
        run.end()
    assert recorded_ending() == {
        **NO_ERROR,
        "exit_status": 1,
        "signal": None,
        "cause": None,
        "error": "KeyError: 7",
        "log": str(errors),
    }


def test_an_error_in_a_log_that_fell_silent_long_before_the_end_is_no_evidence(one_gpu, log, tmp_path):
    errors = tmp_path / "job.err"
    then = f"echo KeyError: 7 >&2; touch -d '10 minutes ago' {errors}; exit 1"
    with running(one_gpu, log, first=f"exec 2>{errors}; {CLAIM}; trap '' HUP", then=then) as run:
        await_the_search_for_logs(run)
        run.end()
    assert recorded_ending() == {"exit_status": 1, "signal": None, "cause": None, **NO_ERROR}


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [(f"{OOM}\n gputui summary of job 7\n", "bye", None), ("", f"{OOM}\n gputui summary of job 7", "gpu_memory")],
)
def test_a_summary_ends_an_earlier_step_but_not_another_nodes_part_of_this_one(
    before, after, cause, one_gpu, log, tmp_path
):
    shared = tmp_path / "slurm-7.out"
    shared.write_text(before)
    with running(
        {**one_gpu, "SAID": after}, log, first=f"exec >>{shared}; {CLAIM}; trap '' HUP", then='echo "$SAID"; exit 1'
    ) as run:
        await_the_search_for_logs(run)
        run.end()
    assert recorded_ending()["cause"] == cause


CANCELLED = "slurmstepd: error: *** JOB 7 ON gpu01 CANCELLED AT 2026-01-31T03:00:00 ***"


@pytest.mark.parametrize(
    ("said", "end", "cause", "error"),
    [
        (OOM, "kill $$", None, None), (OOM, "kill -9 $$", "killed", None), (OOM, "exit 0", None, None),
        (CANCELLED, "kill -9 $$", "cancelled", None), (f"{OOM}\n{CANCELLED}", "kill $$", "gpu_memory", OOM),
    ],
)  # fmt: skip
def test_only_the_scheduler_explains_a_command_that_did_not_fail_by_itself(said, end, cause, error, one_gpu, log):
    with running({**one_gpu, "SAID": said}, log, then=f'echo "$SAID"; {end}') as run:
        await_recording()
        run.end()
    assert (recorded_ending()["cause"], recorded_ending()["error"]) == (cause, error)


def test_what_the_log_held_before_is_no_evidence(one_gpu, log):
    log.write_text(OOM + "\n")
    with running(one_gpu, log, then="echo no such file; exit 2") as run:
        await_recording()
        run.end()
    assert recorded_ending() == {"exit_status": 2, "signal": None, "cause": None, **NO_ERROR}


def test_the_ending_repeats_the_header_which_is_all_that_the_first_release_passes_over(one_gpu, log):
    with running(one_gpu, log) as run:
        await_recording()
        run.end()
    header, *_, last = lines_recorded()
    assert list(last.items()) == [
        *header.items(),
        ("ending", {"exit_status": 0, "signal": None, "cause": None, **NO_ERROR}),
        ("progress", None),
    ]


def test_the_steps_after_the_last_sample_count(one_gpu, log, tmp_path):
    go = tmp_path / "go"
    program = f"{CLAIM}; seq -f 'step %g/50' 1 9; until [ -e {go} ]; do sleep 0.05; done; seq -f 'step %g/50' 10 50"
    with log.open("w") as file:
        child = subprocess.Popen(
            [GPUTUI, "run", "-n", "0.2", "--", "sh", "-c", program], env=one_gpu, stdout=file, stderr=file
        )
    await_recording()
    try:
        eventually(lambda: any(each["progress"] for line in lines_recorded() for each in line.get("processes", ())))
    finally:
        go.touch()
    assert child.wait() == 0 and "step 50 of 50 (100%)" in log.read_text()
    progress = json_of("report", "--last")["per_job"][0]["progress"]
    assert (progress["step"], progress["seconds_left"]) == (50, None)


def test_an_xid_that_kills_the_process_between_samples_is_kept(node, log):
    xid = [0]
    env = node(Scenario([working_h100(0, xid=lambda _: xid[0])])).env
    program = f"{CLAIM}; until grep -q xid=79 $TESTNODE_STATE; do sleep 0.05; done"
    with running(env, log, first=f"trap '' HUP; sh -c '{program}'; exit 1") as run:
        run.await_a_process()
        xid[0] = 79
        assert run.child.wait(30) == 1
    assert recorded_ending()["cause"] == "gpu_fault"
    assert "critical: hardware" in run.said()


def test_the_time_limit_is_stored_before_sigkill(one_gpu, log, tmp_path):
    squeue = tmp_path / "squeue"
    squeue.write_text("#!/bin/sh\necho 7 COMPLETING TimeLimit\n")
    squeue.chmod(0o755)
    env = {**one_gpu, "SLURM_JOB_ID": "7", "PATH": f"{tmp_path}:{one_gpu['PATH']}"}
    with running(env, log, first="trap '' TERM") as run:
        await_recording()
        os.kill(run.child.pid, signal.SIGTERM)  # as Slurm does where it tracks processes by cgroup
        eventually(lambda: "ending" in lines_recorded()[-1])
        run.kill_all()
    assert recorded_ending() == {"exit_status": None, "signal": None, "cause": "time_limit", **NO_ERROR}


@pytest.mark.parametrize(("killed", "cause"), [(True, "time_limit"), (False, None)])
def test_a_job_that_is_past_its_limit_may_be_killed_unwarned_or_still_finish(killed, cause, one_gpu, log, tmp_path):
    facts = "JobId=7 JobName=train\n   RunTime=00:01:00 TimeLimit=00:01:00\n   StartTime=1 EndTime=61 Deadline=N/A"
    scontrol = tmp_path / "scontrol"
    scontrol.write_text(f"#!/bin/sh\necho '{facts}'\n")
    scontrol.chmod(0o755)
    with running({**one_gpu, "SLURM_JOB_ID": "7", "PATH": f"{tmp_path}:{one_gpu['PATH']}"}, log) as run:
        await_recording()
        eventually(lambda: any("ending" in line for line in lines_recorded()))
        if killed:
            run.kill_all()
    assert json_of("report", "--job", 7)["ending"]["cause"] == cause


KILLED, FAILED = Ending(signal=9), Ending(exit_status=1)


@pytest.mark.parametrize(
    ("ending", "xids", "kills", "in_job", "cause"),
    [
        (KILLED, (), 4, False, "host_memory"), (Ending(137), (), 4, False, "host_memory"), (FAILED, (), 4, True, "host_memory"),
        (KILLED, (), 3, True, "killed"), (Ending(signal=2), (), 3, True, "cancelled"), (FAILED, (), 4, False, None), (Ending(0), (), 4, True, None),
        (FAILED, (48,), 3, True, "gpu_fault"), (FAILED, (94,), 3, True, "gpu_fault"), (FAILED, (31, 43), 3, True, None),
        (Ending(0), (79,), 3, True, None), (Ending(signal=15), (79,), 4, True, None),
    ],
)  # fmt: skip
def test_a_cause_needs_evidence(ending, xids, kills, in_job, cause, monkeypatch):
    cgroup = "0::/system.slice/slurmstepd.scope/job_7/step_0" if in_job else "0::/user.slice"
    monkeypatch.setattr("gputui.collect.proc.jobs.read_cgroup", lambda _: cgroup)
    monkeypatch.setattr("gputui.collect.proc.cgroups.oom_kills", lambda _: kills)
    evidence = Evidence(None, Introduction(1, time.time(), {}, 3, {}), print)
    evidence.add_sample(snapshot(0, [gpu(xids=xids)]), set())
    assert evidence.explain(ending, 0).cause == cause


def test_the_task_that_explains_most_stands_for_the_job():
    explained = Ending(1, None, "gpu_memory")
    assert most_telling([Ending(0), KILLED, explained, FAILED]) == explained
    assert most_telling([Ending(0), FAILED, KILLED]) == FAILED
    assert most_telling([Ending(cause="time_limit"), Ending(None, 15, "time_limit")]).signal == 15
    bug = Ending(1, error="KeyError: 7")
    assert most_telling([bug, Ending(1, None, "collective_timeout", "Watchdog"), Ending(None, 9, "killed")]) == bug
