"""What the simulated processes answer. Each answer is made up to fit the process's row."""

from __future__ import annotations

from contextlib import suppress

from gputui.base.units import MIB
from gputui.model.process import Process
from gputui.model.requests import (
    Answer,
    Child,
    Details,
    Holders,
    Inspect,
    ListHolders,
    Log,
    Parent,
    ReadStacks,
    Request,
    TakeProfiles,
    Usage,
)
from gputui.model.snapshot import Snapshot
from gputui.sources.demo.jobs import JOBS, course_of
from gputui.sources.demo.node import snapshot
from gputui.sources.demo.stacks import code_in, folded, profile_of, stack_of
from gputui.sources.demo.training import FOLDER

_PRIVATE_PARTS = ("environment", "directory", "disk", "log", "error_log")
_DENIED = dict.fromkeys(_PRIVATE_PARTS, "not readable: permission denied")


def answer(request: Request, seconds: float) -> Answer:
    node = snapshot(0, seconds, None)
    processes = {process.pid: process for process in node.processes}
    if isinstance(request, Inspect) and request.pid in processes:
        return Answer(details=_details(node, processes[request.pid], seconds, request.search))
    if isinstance(request, ReadStacks):
        stacks = []
        for pid, _ in request.processes:
            with suppress(KeyError):
                stacks.append(stack_of(node, processes[pid], request.native))
        return Answer(stacks=tuple(stacks))
    if isinstance(request, TakeProfiles):
        asked = [processes[pid] for pid, _ in request.processes if pid in processes]
        profiles = tuple(profile_of(node, process, request.seconds) for process in asked)
        code = tuple(line for profile in profiles for line in code_in(profile))
        stacks_by_pid = {profile.pid: folded(profile) for profile in profiles}
        return Answer(profiles=profiles, code=code, folded=stacks_by_pid)
    if isinstance(request, ListHolders):
        return Answer(holders=Holders((), hidden_count=0))
    return Answer(error="not available here")


def _details(node: Snapshot, process: Process, seconds: float, search: str) -> Details:
    children, usage = _workers(process)
    parents = _parents(process)
    if not node.is_mine(process):
        return Details(
            process.command,
            threads=9,
            parents=parents,
            children=children,
            usage=usage,
            unreadable=_DENIED,
        )
    log_age = process.log_age_seconds or 0
    output, errors = _logs(process, seconds)
    stem = f"{FOLDER}/slurm-{process.job or process.pid}"
    return Details(
        command=process.command,
        directory=FOLDER,
        threads=38,
        read_bytes_per_second=2 * MIB,
        written_bytes_per_second=0,
        parents=parents,
        children=children,
        usage=usage,
        environment=_environment(process),
        log_path=f"{stem}.out",
        log=_holding(search, output),
        log_age_seconds=log_age,
        error_log=Log("standard error", f"{stem}.err", _holding(search, errors), log_age),
    )


def _parents(process: Process) -> tuple[Parent, ...]:
    parents = [Parent(1, "/sbin/init")]
    if process.orphan:
        return tuple(parents)
    if process.job:
        parents.append(Parent(40_950, f"slurmstepd: [{process.job}.batch]"))
        parents.append(Parent(40_961, "/bin/bash slurm_script"))
    if process.notebook:
        parents.append(Parent(40_968, "python jupyter-lab --no-browser"))
    if process.rank is not None:
        parents.append(Parent(40_974, f"python torchrun --nproc-per-node {process.rank_count}"))
    return tuple(parents)


def _workers(process: Process) -> tuple[tuple[Child, ...], dict[int, Usage]]:
    count = process.worker_count or 0
    children = []
    usage = {}
    for number in range(count):
        pid = 10 * process.pid + number
        state = "sleeping"
        if number < (process.workers_blocked or 0):
            state = "disk-sleep"
        elif number < (process.workers_active or 0):
            state = "running"
        cpu_percent = round((process.worker_cpu_percent or 0) / count)
        read_rate = _share(process.worker_read_bytes_per_second, count)
        written_rate = _share(process.worker_written_bytes_per_second, count)
        children.append(Child(0, pid, "pt_data_worker"))
        usage[pid] = Usage(state, cpu_percent, read_rate, written_rate)
    return tuple(children), usage


def _share(total: int | None, count: int) -> int | None:
    if total is None:
        return None
    return total // count


def _environment(process: Process) -> tuple[tuple[str, str], ...]:
    variables = {
        "CUDA_VISIBLE_DEVICES": process.gpu,
        "HF_TOKEN": "hf_not_a_real_token",
        "JPY_SESSION_NAME": process.notebook,
        "NCCL_DEBUG": "WARN",
        "OMP_NUM_THREADS": 8,
        "PATH": "/opt/conda/envs/llm/bin:/usr/local/cuda/bin:/usr/bin:/bin",
        "RANK": process.rank,
        "SLURM_JOB_ID": process.job,
        "WORLD_SIZE": process.rank_count,
    }
    return tuple((name, str(value)) for name, value in variables.items() if value is not None)


def _logs(process: Process, seconds: float) -> tuple[list[str], list[str]]:
    for job in JOBS:
        if job.id == process.job and (course := course_of(job)):
            return course.output(seconds), course.errors(seconds)
    return ["Kernel started"], []


def _holding(search: str, lines: list[str]) -> tuple[str, ...]:
    return tuple(line for line in lines if search.casefold() in line.casefold())
