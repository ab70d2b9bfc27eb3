"""Cores, RAM and time. The cgroup trees are built here, with the files and spellings of the kernel's."""

import os
import time

import pytest

from gputui.base.units import GIB
from gputui.collect.proc import cgroups, jobs
from gputui.collect.proc.cgroups import CgroupLimits, read_limits
from gputui.collect.processes import ProcessReader
from tests.collect.proc.programs import descendants, python, read, sampled

V1_NO_LIMIT = 9223372036854771712
V1_JOB = "slurm/uid_5/job_7"
V1_TASK = f"{V1_JOB}/step_0/task_0"
V2_JOB = "system.slice/slurmstepd.scope/job_7"
V2_TASK = f"{V2_JOB}/step_0/user/task_0"
CORES = sorted(os.sched_getaffinity(0))
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "ROOT", str(tmp_path))

    def build(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return build


def v2_job(job=V2_JOB):
    return {
        "system.slice/memory.max": 20 * GIB,
        f"{job}/cpuset.cpus.effective": "0-3,8,10-11",
        f"{job}/memory.max": 32 * GIB,
        f"{job}/memory.current": 31 * GIB,
        f"{job}/memory.stat": f"anon {5 * GIB}\nfile {26 * GIB}\nshmem {2 * GIB}\nanon_thp {GIB}",
        f"{job}/memory.events": "max 50\noom 4\noom_kill 3\noom_group_kill 0",
        f"{job}/step_0/user/memory.max": 32 * GIB,
        f"{job}/step_0/user/memory.stat": f"anon {3 * GIB}\nshmem 0",
        f"{job}/step_0/user/task_0/memory.max": "max",
        f"{job}/step_0/user/task_0/cpu.max": "max 100000",
    }


@pytest.mark.parametrize("job", [V2_JOB, "system.slice/slurmstepd.scope/s4SNKN57XZTE00"])
def test_a_job_in_v2(tree, job):
    tree(v2_job(job))
    assert read_limits(f"0::/{job}/step_0/user/task_0\n") == CgroupLimits(None, 7, 7 * GIB, 32 * GIB, 3)


def test_a_step_with_less_memory_than_its_job(tree):
    tree({**v2_job(), f"{V2_JOB}/step_0/user/memory.max": 4 * GIB})
    assert read_limits(f"0::/{V2_TASK}\n") == CgroupLimits(None, 7, 3 * GIB, 4 * GIB, 3)


def test_a_job_with_no_limit_has_only_its_own_use(tree):
    tree({**v2_job(), f"{V2_JOB}/memory.max": "max", f"{V2_JOB}/step_0/user/memory.max": "max"})
    assert read_limits(f"0::/{V2_TASK}\n") == CgroupLimits(None, 7, 7 * GIB, None, 3)


def test_a_job_in_v1_whose_kills_are_counted_only_where_they_happened(tree, monkeypatch):
    tree(
        {
            f"cpuset/{V1_JOB}/cpuset.effective_cpus": "4-9",
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            f"memory/{V1_JOB}/memory.limit_in_bytes": 16 * GIB,
            f"memory/{V1_JOB}/memory.stat": f"rss 0\ntotal_cache {9 * GIB}\ntotal_rss {4 * GIB}\ntotal_shmem {GIB}",
            f"memory/{V1_JOB}/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 0",
            f"memory/{V1_JOB}/step_1/task_0/memory.oom_control": "oom_kill 2",
            f"memory/{V1_TASK}/memory.oom_control": "oom_kill 1",
            f"memory/{V1_TASK}/memory.limit_in_bytes": V1_NO_LIMIT,
        }
    )
    cgroup = f"5:cpu,cpuacct:/\n4:memory:/{V1_TASK}\n3:cpuset:/{V1_JOB}/step_0\n0::/\n"
    assert read_limits(cgroup) == CgroupLimits(None, 6, 5 * GIB, 16 * GIB, 3)
    monkeypatch.setattr(jobs, "read_cgroup", lambda pid: cgroup)
    assert cgroups.oom_kills(1) == 3


@pytest.mark.parametrize(
    ("cgroup", "files"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 8 * GIB, "memory.stat": f"anon {GIB}", "memory.events": "oom_kill 0"}),
        ("4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc", {"cpu/cpu.cfs_quota_us": 75000, "cpu/cpu.cfs_period_us": 50000,
         "memory/memory.limit_in_bytes": 8 * GIB, "memory/memory.stat": f"total_rss {GIB}", "memory/memory.oom_control": "oom_kill 0"}),
    ],
)  # fmt: skip
def test_from_inside_a_container(tree, cgroup, files):
    tree(files)
    assert read_limits(cgroup) == CgroupLimits(1.5, None, GIB, 8 * GIB, 0)


@pytest.mark.parametrize("cgroup", ["0::/user.slice/session-3.scope", "0::/../other", "", "junk"])
def test_outside_any_job_or_limit_nothing_is_claimed(tree, cgroup):
    tree({"user.slice/session-3.scope/memory.max": "max", "user.slice/session-3.scope/memory.stat": f"anon {GIB}"})
    assert read_limits(cgroup) == CgroupLimits()


def test_the_limits_reach_the_row(spawn, tree, monkeypatch):
    tree({**v2_job(), f"{V2_JOB}/cpu.max": "50000 100000"})
    monkeypatch.setattr(jobs, "read_cgroup", lambda pid: f"0::/{V2_TASK}\n")
    (row,) = sampled([spawn().pid])
    assert (row.job, row.cores, row.job_cores) == ("7", 0.5, 0.5)
    assert (row.job_memory_bytes, row.job_memory_limit_bytes, row.oom_kills) == (7 * GIB, 32 * GIB, 3)


@needs_two_cores
def test_a_jobs_cores_are_those_of_all_its_ranks(spawn, tree):
    pids = [spawn(env={"SLURM_JOB_ID": job}).pid for job in "7788"]
    for pid, core in zip(pids, (0, 1, 0, 0)):
        os.sched_setaffinity(pid, [CORES[core]])
    assert [(row.cores, row.job_cores) for row in sampled(pids)] == [(1, 2), (1, 2), (1, 1), (1, 1)]


@needs_two_cores
def test_threads_that_are_pinned_to_a_core_each_count_together(spawn, tree):
    code = f"""
import os, threading, time
def pin(core): os.sched_setaffinity(0, [core])
pin({CORES[1]}); threading.Thread(target=time.sleep, args=[600]).start(); pin({CORES[0]})
open("/proc/self/comm", "w").write("pinned")
"""
    (pid,) = descendants(spawn("sh", "-c", '"$@"; true', "sh", *python(code)), "pinned")
    assert sampled([pid])[0].cores == 2


def test_time_left_comes_from_the_environment_and_then_from_one_question(spawn, scontrol):
    now = int(time.time())
    calls = scontrol(
        7, "RunTime=00:10:00 TimeLimit=02:00:00", f"StartTime={now - 600} EndTime={now + 6600} Deadline=N/A"
    )
    times = {"SLURM_JOB_ID": "7", "SLURM_JOB_START_TIME": str(now - 600), "SLURM_JOB_END_TIME": str(now + 3000)}
    pids = [spawn(env=times).pid, spawn(env=times).pid]
    reader = ProcessReader()
    read(reader, pids)
    row, _ = read(reader, pids)
    assert (row.time_limit_seconds, row.time_left_seconds) == (3600, pytest.approx(3000, abs=30))
    assert not calls.exists()
    row, _ = sampled(pids, lambda row, _: row.time_limit_seconds == 7200, reader)
    sampled(pids, lambda later, _: (later.time_left_seconds or 7200) < row.time_left_seconds, reader)
    assert row.time_left_seconds == pytest.approx(6600, abs=30)
    assert calls.read_text() == "show job 7\n"
