"""Tasks as srun starts them: alike but for SLURM_LOCALID."""

import os
import time
from contextlib import ExitStack
from datetime import datetime

import psutil
import pytest

from tests.commands import GPUTUI, eventually, json_of
from tests.run.helpers import await_recording, lines_recorded, recorded_ending, running
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import running_cluster


@pytest.fixture
def task(tmp_path):
    with ExitStack() as stack:

        def start(env, number, **script):
            env = {"CUDA_VISIBLE_DEVICES": str(number), **env}
            env.update(SLURM_JOB_ID="7", SLURM_STEP_ID="0", SLURM_LOCALID=str(number))
            return stack.enter_context(running(env, tmp_path / f"{os.urandom(4).hex()}.log", "-n", 0.1, **script))

        yield start


@pytest.fixture
def two_gpus(node):
    return node(Scenario([working_h100(0), working_h100(1)])).env


def await_joined(leader, tasks):
    """The recorder has a socket to listen at, and two descriptors for each other task."""
    recorder = max(psutil.Process(leader.child.pid).children(), key=psutil.Process.num_threads)

    def sockets():
        folder = f"/proc/{recorder.pid}/fd"
        return sum(os.path.realpath(f"{folder}/{name}").count("socket:") for name in os.listdir(folder))

    eventually(lambda: sockets() >= 1 + 2 * tasks)


def writers():
    return {line["writer"] for line in lines_recorded() if "writer" in line}


def test_one_recorder_goes_on_until_the_last_task_ends(two_gpus, task):
    first = task(two_gpus, 0)
    await_recording()
    last = task(two_gpus, 1, then="sleep 1; exit 5")
    await_joined(first, 1)
    assert first.end() == 0
    first_ended_at = time.time()
    assert last.end() == 5
    report = json_of("report", "--job", 7)
    assert len(writers()) == 1
    assert [gpu["index"] for gpu in report["gpus"]] == [0, 1]
    assert datetime.fromisoformat(report["end"].replace("Z", "+00:00")).timestamp() > first_ended_at + 0.5
    assert recorded_ending()["exit_status"] == 5
    assert (first.said(), last.said().count("gputui summary of job 7")) == ("", 1)


def test_another_task_takes_over_from_a_recorder_that_is_killed(two_gpus, task):
    first = task(two_gpus, 0)
    await_recording()
    second = task(two_gpus, 1)
    await_joined(first, 1)
    first.kill_all()
    await_recording(files=2)
    assert second.end() == 0
    assert "gputui summary of job 7" in second.said()


def test_tasks_that_see_other_gpus_record_for_themselves(node, task):
    for number in (0, 1):
        task({**node(Scenario([working_h100(number)])).env, "CUDA_VISIBLE_DEVICES": "0"}, number)
    await_recording(files=2)
    eventually(lambda: len({line["gpus"][0]["uuid"] for line in lines_recorded() if "gpus" in line}) == 2)


def test_commands_side_by_side_in_a_batch_script_each_get_a_summary(two_gpus, task):
    runs = [task(two_gpus, 0), task(two_gpus, 0)]
    await_recording(files=2)
    for run in runs:
        run.end()
        assert "gputui summary" in run.said()


@pytest.mark.cluster
@pytest.mark.xdist_group("cluster")
def test_under_real_srun(tmp_path):
    error = "RuntimeError: CUDA error: out of memory"
    script = tmp_path / "task.sh"
    script.write_text(
        f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; sleep 2\n"
        f"if [ $SLURM_LOCALID = 2 ]; then sleep 1; echo '{error}' >&2; exit 1; fi\n"
    )
    log = tmp_path / "job.log"
    with running_cluster(Scenario([working_h100(index) for index in range(4)])) as cluster:
        step = f"srun -n3 --overcommit {GPUTUI} run -- sh {script}"
        job = cluster.submit("-N1", "--gres=gpu:2", "-o", str(log), script=step)
        await_recording()
        (tmp_path / "go").touch()
        eventually(lambda: cluster.state(job) == "FAILED", 60)
    assert len(writers()) == 1
    assert log.read_text().count("gputui summary") == 1
    assert (recorded_ending()["exit_status"], recorded_ending()["cause"]) == (1, "gpu_memory")
