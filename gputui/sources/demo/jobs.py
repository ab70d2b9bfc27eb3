"""The simulated jobs, and their processes. Everything is a function of the time since the start."""

from __future__ import annotations

import math
import os
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.units import GIB, MIB
from gputui.model.process import Process

_OTHER_UID = 70000
_DAY_SECONDS = 86400


class Job(NamedTuple):
    id: str | None
    user: str
    gpus: tuple[int, ...]
    each: int  # processes on a GPU
    utilization: int  # of each GPU, by all of them
    memory_gib: float
    command: str
    age_seconds: int
    has_ranks: bool = False
    workers: int = 0
    worker_cpu_percent: int = 0  # of each
    notebook: str | None = None
    is_orphan: bool = False


class Load(NamedTuple):
    percent: int
    spins: bool = False


_PYTHON = "/opt/conda/envs/llm/bin/python"
_TRAIN = _PYTHON + " -u train.py --config configs/7b.yaml --local-rank={rank}"
_FINE_TUNE = _PYTHON + " -u finetune.py --data chat-v3 --local-rank={rank}"
_KERNEL = _PYTHON + " -m ipykernel_launcher -f kernel-5f1c.json"

TRAINING = Job(
    id="8054170",
    user="demo",
    gpus=(0, 1),
    each=1,
    utilization=88,
    memory_gib=62.5,
    command=_TRAIN,
    age_seconds=11_000,
    has_ranks=True,
    workers=4,
    worker_cpu_percent=45,
)
HUNG = Job(
    id="8054102",
    user="demo",
    gpus=(2, 3),
    each=2,
    utilization=84,
    memory_gib=27.8,
    command=_FINE_TUNE,
    age_seconds=30_000,
    has_ranks=True,
    workers=2,
    worker_cpu_percent=30,
)
STARVED = Job(
    id="8054199",
    user="demo",
    gpus=(4,),
    each=1,
    utilization=31,
    memory_gib=2.6,
    command="python fit.py --data scans/",
    age_seconds=1900,
    workers=4,
    worker_cpu_percent=99,
)
SWEEP = Job(
    id="8054188",
    user="vision",
    gpus=(5,),
    each=4,
    utilization=77,
    memory_gib=9.2,
    command="python sweep.py --trial {rank} --model vit_b16",
    age_seconds=5200,
)
NOTEBOOK = Job(
    id=None,
    user="demo",
    gpus=(6,),
    each=1,
    utilization=0,
    memory_gib=11.4,
    command=_KERNEL,
    age_seconds=93_000,
    notebook="explore.ipynb",
)
ORPHAN = Job(
    id=None,
    user="speech",
    gpus=(6,),
    each=1,
    utilization=0,
    memory_gib=28.0,
    command="python -m asr.train --local-rank=0",
    age_seconds=61_000,
    has_ranks=True,
    is_orphan=True,
)
JOBS = (TRAINING, HUNG, STARVED, SWEEP, NOTEBOOK, ORPHAN)


def load_of(job: Job, gpu: int, seconds: float, hangs_at: float) -> Load:
    if not job.utilization:
        return Load(0)
    if job is HUNG and seconds >= hangs_at:
        return Load(100, spins=True)
    if job is TRAINING and 150 < seconds % 200 < 170:
        # Rank 0 writes a checkpoint, and the other waits.
        return Load(4) if gpu == job.gpus[0] else Load(100, spins=True)
    swing = 22 if job is STARVED else 7
    wave = swing * math.sin(seconds / (9 + 2 * gpu) + gpu)
    noise = 4 * math.sin(int(seconds) ** 2 * (gpu + 1.7))
    return Load(min(round(job.utilization + wave + noise), 100))


def processes_of(job: Job, gpu: int, seconds: float, load: Load, hangs_at: float) -> list[Process]:
    age = job.age_seconds + int(seconds)
    is_stopped = not job.utilization or (job is HUNG and load.spins)
    changing: dict[str, object] = {
        "gpu_memory_bytes": int(job.memory_gib * GIB * min(0.4 + seconds / 60, 1)),
        "utilization_percent": load.percent // job.each,
        "cpu_percent": _cpu_percent(job, load),
        "running_seconds": age,
    }
    if job.id:
        changing["time_left_seconds"] = max(_DAY_SECONDS - age, 0)
    if job.user == "demo" and job.id:
        changing["log_age_seconds"] = int(seconds - hangs_at) if is_stopped else 1
    if job.workers and not is_stopped:
        worker_cpu_percent = job.workers * job.worker_cpu_percent + 3 * math.sin(seconds)
        read_rate_of_each = round(40 + 5 * math.sin(seconds / 7)) * MIB
        changing["workers_active"] = job.workers
        changing["worker_cpu_percent"] = round(worker_cpu_percent, 1)
        changing["worker_read_bytes_per_second"] = job.workers * read_rate_of_each
    first = job.gpus.index(gpu) * job.each
    return [replace(_at_rest(job, number), **changing) for number in range(first, first + job.each)]


def _cpu_percent(job: Job, load: Load) -> float:
    if load.spins:
        return 100.0
    if job is STARVED or not job.utilization:
        return float(load.percent)
    return float(110 + load.percent)


@cache
def _at_rest(job: Job, number: int) -> Process:
    """What never changes about one of a job's processes."""
    count = len(job.gpus) * job.each
    is_mine = job.user == "demo"
    host_memory = int((1.2 + job.memory_gib / 5) * GIB)
    process = Process(
        pid=41_000 + 613 * JOBS.index(job) + number,
        gpu=job.gpus[number // job.each],
        user=job.user,
        job=job.id,
        command=job.command.format(rank=number),
        uid=os.getuid() if is_mine else _OTHER_UID + JOBS.index(job),
        start_ticks=1,
        state="running" if job.utilization else "sleeping",
        host_memory_bytes=host_memory,
        orphan=job.is_orphan,
        notebook=job.notebook,
        stacks_readable=is_mine,
        worker_count=job.workers,
        workers_active=0,
        workers_blocked=0,
        worker_cpu_percent=0,
        worker_read_bytes_per_second=0,
        worker_written_bytes_per_second=0,
    )
    if job.has_ranks:
        group = f"torchrun {JOBS.index(job)}"
        process = replace(process, rank=number, rank_count=count, rank_group=group)
    if job.id is None:
        return process
    cores = 12 * len(job.gpus)
    return replace(
        process,
        cores=cores,
        job_cores=cores,
        job_memory_bytes=count * (host_memory + job.workers * GIB),
        job_memory_limit_bytes=120 * len(job.gpus) * GIB,
        oom_kills=0,
        time_limit_seconds=_DAY_SECONDS,
    )
