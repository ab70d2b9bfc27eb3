import os
import signal
import subprocess
import sys

import pytest

from gputui.collect.proc import jobs, signals
from gputui.collect.proc.details import Inspector
from gputui.collect.proc.processes import ProcessReader
from gputui.collect.proc.stat import read_stat
from gputui.model.requests import Inspect, SendSignal
from tests.commands import eventually
from tests.timelines import gpu


@pytest.fixture
def spawn():
    children = []

    def start(*argv, **options):
        children.append(subprocess.Popen(argv or ["sleep", "60"], **options))
        return children[-1], read_stat(children[-1].pid).start_ticks

    yield start
    for child in children:
        child.kill()
        child.wait()


@pytest.mark.parametrize(
    ("cgroup", "job"),
    [
        ("4:devices:/slurm/uid_1000/job_123/step_0/task_0", "123"),
        ("0::/\n3:cpuset:/slurm_gpu01/uid_1/job_123/step_batch", "123"),
        ("0::/system.slice/slurmstepd.scope/job_123/step_0/user/task_0", "123"),
        ("0::/other.slice/gpu01_slurmstepd.scope/job_123/step_extern", "123"),
        ("0::/system.slice/slurmstepd.scope/s4SNKN57XZTE00/step_0/user/task_0", "s4SNKN57XZTE00"),
        ("5:memory:/pbs_jobs.service/jobid/123.server", "123"),
        ("5:memory:/pbspro/123[4].server", "123[4]"),
        ("5:memory:/lsf/main/job.123.456", "123"),
        ("0::/user.slice/job_5", None),
    ],
)
def test_the_job_in_a_cgroup(cgroup, job):
    assert jobs.job_of(cgroup, {}) == job


def test_the_environment_counts_only_where_the_cgroup_has_no_number():
    environment = {"SLURM_JOB_ID": "9"}
    assert jobs.job_of("0::/slurmstepd.scope/job_123/step_0", environment) == "123"
    assert jobs.job_of("0::/slurmstepd.scope/s4SNKN57XZTE00/step_0", environment) == "9"
    assert jobs.job_of("", {"PBS_JOBID": "55.server"}) == "55"


@pytest.mark.parametrize(
    ("cgroup", "name"),
    [(f"0::/system.slice/docker-{'ab' * 32}.scope", "docker:abababababab"), (f"0::/libpod-{'c' * 64}.scope", "podman:cccccccccccc"),
     ("0::/kubepods.slice/kubepods-burstable-pod12345678_aa.slice/x", "pod:12345678"), ("0::/", None)],
)  # fmt: skip
def test_containers(cgroup, name):
    assert jobs.container_of(cgroup, {}) == name


def test_given_gpus(monkeypatch):
    crossed = [gpu(index, minor=3 - index) for index in range(4)]
    assert jobs.given_gpus(crossed, [0]) == {3}
    assert jobs.given_gpus(crossed, [0, 1], in_use=frozenset({0})) == {0, 1}
    assert jobs.given_gpus(crossed[:2], [6, 7]) == {0, 1}
    assert jobs.given_gpus(crossed) == set()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, GPU-00000003,-1,0")
    assert jobs.given_gpus(crossed, [0]) == {2, 3}
    assert jobs.given_gpus([*crossed, gpu(4, name="T4")]) == set()


def test_a_zombie_and_then_a_vanished_process_keep_their_rows(spawn):
    child, ticks = spawn()
    child.kill()
    eventually(lambda: read_stat(child.pid).state == "zombie")
    reader = ProcessReader()
    assert reader.read([child.pid], 5)[child.pid]["command"] == "[sleep]"
    child.wait()
    gone = reader.read([child.pid], 5)[child.pid]
    assert gone["start_ticks"] == ticks and "not visible" in gone["error"]


def test_a_hosts_pid_is_not_taken_for_the_local_process_of_that_number():
    assert ProcessReader(foreign_pids=True).read([os.getpid()], 5)[os.getpid()].keys() == {"error"}


@pytest.mark.parametrize("pidfd", [True, False])
def test_a_signal_reaches_only_the_process_that_was_named(spawn, monkeypatch, pidfd):
    if not pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    child, ticks = spawn()
    assert signals.send(SendSignal(child.pid, ticks - 1, "KILL")) == "it has ended"
    assert "identity" in signals.send(SendSignal(child.pid, None, "KILL"))
    assert signals.send(SendSignal(child.pid, ticks, "USR1")) is None
    assert child.wait() == -signal.SIGUSR1


def test_details(spawn, tmp_path):
    log = tmp_path / "job.out"
    script = r"import subprocess as s; c = s.Popen('cat'); print('\x1b[31mred\x1b[0m\n1%\r99%\n\x1b]0;x\x07', flush=True); c.wait()"
    with log.open("w") as output:
        child, ticks = spawn(
            sys.executable, "-c", script, stdout=output, stdin=subprocess.PIPE, cwd=tmp_path, env={"A": "1\x1b"}
        )
    eventually(lambda: log.read_text().count("\n") >= 3)
    details = Inspector().inspect(Inspect(child.pid, ticks)).details
    assert details.log == ("red", "99%", "\ufffd]0;x\ufffd")
    assert (details.directory, details.parents[-1][0], details.children[0][2]) == (str(tmp_path), os.getpid(), "cat")
    assert details.environment == (("A", "1\ufffd"),)


def test_the_last_lines_of_a_process_that_ended_are_read(spawn, tmp_path):
    with (tmp_path / "job.out").open("w", buffering=1) as log:
        child, ticks = spawn(stdout=log)
        inspector = Inspector()
        assert inspector.inspect(Inspect(child.pid, ticks)).details.log == ()
        log.write("CUDA out of memory\n")
    child.kill()
    child.wait()
    assert inspector.inspect(Inspect(child.pid, ticks)).details.log == ("CUDA out of memory",)


def test_a_pipe_is_never_read_as_a_log(spawn):
    child, ticks = spawn("sh", "-c", "echo mine; exec sleep 60", stdout=subprocess.PIPE)
    assert "mine" not in (Inspector().inspect(Inspect(child.pid, ticks)).details.log or ())
    assert child.stdout.readline() == b"mine\n"
