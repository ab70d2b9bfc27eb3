"""The limits that a process's cgroup sets, in v1 and in v2."""

from __future__ import annotations

import os

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.units import MIB
from gputui.collect.proc import jobs
from gputui.collect.proc.files import read_figures, read_text

ROOT = "/sys/fs/cgroup"
_NO_LIMIT = 2**60  # v1 writes a number near 2**63 where v2 writes "max"


class CgroupLimits(Struct, frozen=True):
    quota_cores: float | None = None
    job_cores: int | None = None
    memory_bytes: int | None = None
    memory_limit_bytes: int | None = None
    oom_kills: int | None = None


class _Branch(Struct, frozen=True):
    """The folders whose limits bind a process: its own first, and last its job's or else the root."""

    is_v1: bool
    folders: list[str]
    is_job: bool


class _MemoryCgroup(Struct, frozen=True):
    folder: str
    limit_bytes: int | None


def version() -> int | None:
    """Of the hierarchy that limits memory."""
    if os.path.isdir(f"{ROOT}/memory"):
        return 1
    if os.path.exists(f"{ROOT}/cgroup.controllers"):
        return 2
    return None


def read_limits(cgroup: str) -> CgroupLimits:
    """From the text of /proc/PID/cgroup."""
    limits = CgroupLimits(
        _quota_cores(_branch(cgroup, "cpu")), _job_cores(_branch(cgroup, "cpuset"))
    )
    branch = _branch(cgroup, "memory")
    memory = _binding_memory(branch)
    if memory is None:
        return limits
    return replace(
        limits,
        memory_bytes=_memory_without_cache(memory.folder, branch.is_v1),
        memory_limit_bytes=memory.limit_bytes,
        oom_kills=_oom_kills_under(_outermost(branch, memory), branch.is_v1),
    )


def oom_kills(pid: int) -> int | None:
    """How many processes the kernel has killed for want of RAM in the job, or else the cgroup, of this one."""
    branch = _branch(jobs.read_cgroup(pid), "memory")
    if memory := _binding_memory(branch):
        return _oom_kills_under(_outermost(branch, memory), branch.is_v1)
    if not branch.folders:
        return None
    return _oom_kills_in(branch.folders[0], branch.is_v1)


def _branch(cgroup: str, controller: str) -> _Branch:
    paths = {}
    for line in cgroup.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths.update(dict.fromkeys(controllers.split(","), path))
    is_v1 = controller in paths
    mount, path = ROOT, paths.get("", "")
    if is_v1:
        mount, path = f"{ROOT}/{controller}", paths[controller]
    if not path.startswith("/") or path.startswith("/.."):  # outside our cgroup namespace
        return _Branch(is_v1, [], False)
    job_path = jobs.job_part_of(path)
    folders = [mount + path.rstrip("/")]
    while len(folders[-1]) > len(mount + (job_path or "")):
        folders.append(os.path.dirname(folders[-1]))
    return _Branch(is_v1, folders, job_path is not None)


def _numbers(path: str) -> list[int]:
    """Nothing if the file is missing, or says that there is no limit."""
    words = read_text(path).split()
    if not all(map(str.isdecimal, words)):
        return []
    return [int(word) for word in words if int(word) < _NO_LIMIT]


def _quota_cores(branch: _Branch) -> float | None:
    quotas = []
    for folder in branch.folders:
        if branch.is_v1:
            setting = _numbers(f"{folder}/cpu.cfs_quota_us")
            setting += _numbers(f"{folder}/cpu.cfs_period_us")
        else:
            setting = _numbers(f"{folder}/cpu.max")
        if len(setting) == 2:
            quota, period = setting
            quotas.append(round(quota / period, 2))
    return min(quotas, default=None)


def _job_cores(branch: _Branch) -> int | None:
    if not branch.is_job:
        return None
    name = "cpuset.cpus.effective"
    if branch.is_v1:
        name = "cpuset.effective_cpus"
    count = 0
    for part in read_text(f"{branch.folders[-1]}/{name}").replace(",", " ").split():
        first, _, last = part.partition("-")
        count += int(last or first) - int(first) + 1
    return count or None


def _binding_memory(branch: _Branch) -> _MemoryCgroup | None:
    """The tightest limit, and of equal ones the outermost: a job and its step usually have the same."""
    name = "memory.max"
    if branch.is_v1:
        name = "memory.limit_in_bytes"
    tightest = _MemoryCgroup("", _NO_LIMIT)
    for folder in branch.folders:
        for limit in _numbers(f"{folder}/{name}"):
            if limit <= (tightest.limit_bytes or 0):
                tightest = _MemoryCgroup(folder, limit)
    if tightest.folder:
        return tightest
    if branch.is_job:
        return _MemoryCgroup(branch.folders[-1], None)
    return None


def _outermost(branch: _Branch, memory: _MemoryCgroup) -> str:
    if branch.is_job:
        return branch.folders[-1]
    return memory.folder


def _memory_without_cache(folder: str, is_v1: bool) -> int | None:
    """The kernel's own total includes the page cache, which fills any limit and is given up on demand."""
    private, shared = "anon", "shmem"
    if is_v1:
        private, shared = "total_rss", "total_shmem"
    figures = read_figures(f"{folder}/memory.stat")
    if private not in figures:
        return None
    return (figures[private] + figures.get(shared, 0)) // MIB * MIB


def _oom_kills_in(folder: str, is_v1: bool) -> int | None:
    if is_v1:
        return read_figures(f"{folder}/memory.oom_control").get("oom_kill")
    return read_figures(f"{folder}/memory.events").get("oom_kill")


def _oom_kills_under(folder: str, is_v1: bool) -> int | None:
    """v2 adds up the kills below a cgroup, and v1 counts each only where the victim was."""
    total = _oom_kills_in(folder, is_v1)
    if total is None or not is_v1:
        return total
    for parent, children, _ in os.walk(folder):
        for child in children:
            total += _oom_kills_in(f"{parent}/{child}", is_v1) or 0
    return total
