"""Which job a process is in, and which GPUs a job has."""

import os

import pytest

from gputui.collect.proc import jobs
from gputui.collect.proc.files import environment_of
from gputui.collect.processes import ProcessReader
from tests.collect.proc.programs import as_nobody, descendants, needs_root, python, read, sampled
from tests.timelines import gpu

# What setproctitle does: the title takes the place of the arguments and the environment.
RETITLE = """
import ctypes, sys, time
sys.stdin.read()
fields = open("/proc/self/stat").read().rpartition(") ")[2].split()
start, end = int(fields[45]), int(fields[48])
ctypes.memset(start, 0, end - start)
ctypes.memmove(start, b"VLLM::EngineCore", 16)
open("/proc/self/comm", "w").write("VLLM::Engine")
time.sleep(600)
"""
ARRAY_TASK = {"SLURM_JOB_ID": "124", "SLURM_ARRAY_JOB_ID": "123", "SLURM_ARRAY_TASK_ID": "4"}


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


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_JOB_ID=9 SLURM_JOB_NAME=pretrain", ("9", "slurm", "pretrain")),
        ("SLURM_JOB_ID=9 SLURM_JOB_NAME=bash", ("9", "slurm", None)),
        ("PBS_JOBID=9[4].server PBS_JOBNAME=fold", ("9[4]", "pbs", "fold")),
        ("LSB_JOBID=9 LSB_JOBINDEX=4 LSB_JOBNAME=sweep[4]", ("9[4]", "lsf", "sweep[4]")),
        ("LSB_JOBID=9 LSB_JOBINDEX=0", ("9", "lsf", None)),
        ("SGE_ROOT=/sge JOB_ID=9 SGE_TASK_ID=4 JOB_NAME=sweep", ("9.4", "sge", "sweep")),
        ("SGE_ROOT=/sge JOB_ID=9 SGE_TASK_ID=undefined JOB_NAME=QLOGIN", ("9", "sge", None)),
        ("JOB_ID=9 JOB_NAME=nightly", (None, None, None)),
    ],
)
def test_each_schedulers_job_and_its_name(spawn, variables, expected):
    program = spawn(env=dict(word.split("=") for word in variables.split()))
    (row,) = read(ProcessReader(), [program.pid])
    assert (row.job, row.scheduler, row.job_name) == expected
    assert row.in_job("9") is (row.job is not None)  # an array's number means all its tasks
    assert not any(map(row.in_job, ["9[5]", "9.5", "94"]))


def test_an_array_task_is_told_apart_in_its_arrays_cgroup():
    task = {"LSB_JOBID": "123", "LSB_JOBINDEX": "4", "LSB_JOBNAME": "sweep"}
    assert jobs.job_of("5:memory:/lsf/main/job.123.456", task) == "123[4]"
    assert jobs.job_of("5:memory:/lsf/main/job.12.456", task) == "12"
    assert jobs.name_of("12", task) is None


def test_given_gpus(monkeypatch):
    crossed = [gpu(index, minor=3 - index) for index in range(4)]
    assert jobs.given_gpus(crossed, [0]) == {3}
    assert jobs.given_gpus(crossed, [0, 1], in_use=frozenset({0})) == {0, 1}
    assert jobs.given_gpus(crossed[:2], [6, 7]) == {0, 1}
    assert jobs.given_gpus(crossed) == set()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, GPU-00000003,-1,0")
    assert jobs.given_gpus(crossed, [0]) == {2, 3}
    assert jobs.given_gpus([*crossed, gpu(4, name="T4")]) == set()


def test_a_process_that_rewrote_its_title_has_the_job_of_its_ancestors(spawn):
    script = spawn("sh", "-c", '"$@"; true', "sh", *python(RETITLE), env=ARRAY_TASK)
    (engine,) = descendants(script, "VLLM::Engine")
    assert environment_of(engine) == {}
    (row,) = read(ProcessReader(), [engine])
    assert (row.command, row.job, row.array_job) == ("VLLM::EngineCore", "124", "123_4")


def test_a_process_that_rewrites_its_title_later_stays_what_it_was(spawn):
    reading, writing = os.pipe()
    engine = spawn(*python(RETITLE), env={**ARRAY_TASK, "RANK": "3"}, stdin=reading)
    os.close(reading)
    reader = ProcessReader()
    sampled([engine.pid], reader=reader)
    os.close(writing)
    (row,) = sampled([engine.pid], lambda row: row.command == "VLLM::EngineCore", reader)
    assert (row.job, row.array_job, row.rank) == ("124", "123_4", 3)


@needs_root
def test_the_step_daemon_names_the_job_of_another_users_process(spawn, tmp_path):
    (tmp_path / "slurmstepd").symlink_to("/bin/sh")
    daemon = spawn("slurmstepd: [77.0]", "-c", "sleep 600; true", executable=tmp_path / "slurmstepd")
    (task,) = descendants(daemon, "sleep")
    (row,) = as_nobody(lambda: read(ProcessReader(), [task]))
    assert (row.user, row.job, row.stacks_readable) == ("root", "77", False)
