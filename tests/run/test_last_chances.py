"""What happens before the recorder is ready, or just before it is killed."""

import json
import time

import pytest

from gputui.run import watch
from gputui.run.plan import Start
from tests.commands import eventually
from tests.run.helpers import await_recording, lines_recorded, running


@pytest.mark.parametrize(("in_cgroup", "on_node", "before"), [(3, 10, 3), (3, 11, 2), (0, 11, 0), (None, 11, None)])
def test_a_kill_before_the_recorder_is_ready_counts_for_this_run(in_cgroup, on_node, before, monkeypatch):
    monkeypatch.setattr(watch.cgroups, "oom_kills", lambda _: in_cgroup)
    monkeypatch.setattr(watch, "node_oom_kills", lambda: on_node)
    assert watch._oom_kills_before(Start(1, time.time(), {}, 10)) == before


def test_the_time_limit_is_told_before_slurm_kills_without_warning(one_gpu, log, tmp_path):
    facts = "JobId=7 JobName=train\n   RunTime=00:01:00 TimeLimit=00:01:00\n   StartTime=1 EndTime=61 Deadline=N/A"
    scontrol = tmp_path / "scontrol"
    scontrol.write_text(f"#!/bin/sh\necho '{facts}'\n")
    scontrol.chmod(0o755)
    told = tmp_path / "told"
    told.touch()
    env = {**one_gpu, "SLURM_JOB_ID": "7", "PATH": f"{tmp_path}:{one_gpu['PATH']}"}
    with running(env, log, "-n", 0.1, "--notify", f"cat >> {told}") as run:
        await_recording()
        event = json.loads(eventually(told.read_text))
        eventually(lambda: len(lines_recorded()) > 8, timeout=15)  # sooner than the usual batch
        run.kill_all()
    assert (event["event"], event["job"]) == ("time_limit", "7")
    assert run.said().count("reached its time limit. If no summary follows, see `gputui report --job 7`") == 1
