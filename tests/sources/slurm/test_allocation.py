"""Which GPUs count as a job's."""

import pytest

from gputui.collect.proc import jobs
from gputui.sources.slurm.allocation import Allocation
from tests.commands import json_of
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, process, snapshot

FOUR = [gpu(index, minor=index) for index in range(4)]


@pytest.fixture(autouse=True)
def no_cgroup(monkeypatch):
    monkeypatch.setattr(jobs, "read_cgroup", lambda _: "")


def given(sample):
    return [gpu.index for gpu in sample.gpus if gpu.allocated_to == "7"]


@pytest.mark.parametrize(
    ("settings", "gpus", "expected"),
    [
        ("SLURM_JOB_GPUS=2,3 CUDA_VISIBLE_DEVICES=2,3", FOUR, [2, 3]),
        ("SLURM_JOB_GPUS=2,3 CUDA_VISIBLE_DEVICES=2", FOUR, [2, 3]),  # narrowed by the script
        ("SLURM_JOB_GPUS=6,7 CUDA_VISIBLE_DEVICES=0,1", FOUR[:2], [0, 1]),  # confined, and renumbered
        ("SLURM_JOB_GPUS=0,1 SLURM_STEP_ID=0 SLURM_STEP_GPUS=3", FOUR, [3]),
        ("SLURM_JOB_GPUS=0,1 SLURM_STEP_ID=0", FOUR, []),  # a step without GPUs, on any node
        ("CUDA_VISIBLE_DEVICES=1", FOUR, [1]),
        ("", FOUR, []),  # a login that was adopted
        ("SLURM_JOB_GPUS=1", [gpu(0, mig_mode=True), gpu(1)], []),  # the second slice, not the second GPU
    ],
)
def test_inside_a_job(monkeypatch, settings, gpus, expected):
    for setting in ["SLURM_JOB_ID=7", *settings.split()]:
        monkeypatch.setenv(*setting.split("="))
    marked = Allocation.of_own_job("7").marked(snapshot(0, gpus, []))
    assert (given(marked), len(marked.gpus)) == (expected, len(gpus))


def test_from_outside_a_job_holds_gpus_only_while_it_has_processes(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")  # from a login script
    allocation = Allocation(["7"], [2, 3])
    assert given(allocation.marked(snapshot(0, FOUR, [process(gpu=2)]))) == [2, 3]
    assert given(allocation.marked(snapshot(1, FOUR, []))) == []


def test_a_login_that_was_adopted_into_another_job_claims_no_gpu(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    assert Allocation(["7"], [0]).job_view(snapshot(0, processes=[process(job="8")])).gpus == ()


def test_a_gpu_stays_in_view_after_a_fault_has_killed_the_jobs_process():
    allocation = Allocation(["7"], [])
    allocation.job_view(snapshot(0, FOUR, [process(gpu=1)]))
    after = allocation.job_view(snapshot(1, [gpu(0), gpu(1, xids=(79,))], []))
    assert [(gpu.index, gpu.xids) for gpu in after.gpus] == [(1, (79,))]


def test_a_plain_snapshot_inside_a_job_marks_its_gpus(node):
    gpus = [working_h100(0), working_h100(1, utilization=0), working_h100(2, utilization=0)]
    env = node(Scenario(gpus, [trainer(0, job=7)])).env
    env.update(SLURM_JOB_ID="7", SLURM_JOB_GPUS="0,1", CUDA_VISIBLE_DEVICES="0")
    assert [gpu["allocated_to"] for gpu in json_of(env=env)["gpus"]] == ["7", "7", None]
