"""The simulated jobs, and their processes. Everything is a function of the time since the start."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.units import GIB, MIB
from gputui.model.process import Process
from gputui.sources.demo.training import Course

_OTHER_UID = 70000
_DAY_SECONDS = 86400


class DemoJob(NamedTuple):
    id: str | None
    user: str
    gpus: tuple[int, ...]
    each: int  # processes on a GPU
    utilization: int  # of each GPU, by all of them
    memory_gib: float
    command: str
    age_seconds: int
    name: str | None = None
    has_ranks: bool = False
    workers: int = 0
    worker_cpu_percent: int = 0  # of each
    notebook: str | None = None
    is_orphan: bool = False
    time_limit_seconds: int = _DAY_SECONDS
    course: Course | None = None
    instance: int | None = None  # its MIG slice


class Load(NamedTuple):
    percent: int
    spins: bool = False


_PYTHON = "/opt/conda/envs/llm/bin/python"
_TRAIN = _PYTHON + " -u train.py --config configs/7b.yaml --local-rank={rank}"
_FINE_TUNE = _PYTHON + " -u finetune.py --data chat-v3 --local-rank={rank}"
_KERNEL = _PYTHON + " -m ipykernel_launcher -f kernel-5f1c.json"

TRAINING = DemoJob(
    id="8054170",
    name="llm-7b",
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
    course=Course(total=15_000, first_step=5500, steps_per_second=0.5),
)
HUNG = DemoJob(
    id="8054102",
    name="chat-sft",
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
    course=Course(total=40_000, first_step=30_000, steps_per_second=1),
)
STARVED = DemoJob(
    id="8054199",
    name="scans",
    user="demo",
    gpus=(4,),
    each=1,
    utilization=31,
    memory_gib=2.6,
    command="python fit.py --data scans/",
    age_seconds=1900,
    workers=4,
    worker_cpu_percent=99,
    time_limit_seconds=7200,
    course=Course(total=25_000, first_step=3800, steps_per_second=2),
)
SWEEP = DemoJob(
    id="8054188",
    name="vit-sweep",
    user="vision",
    gpus=(5,),
    each=4,
    utilization=41,
    memory_gib=9.2,
    command="python sweep.py --trial {rank} --model vit_b16",
    age_seconds=5200,
)
NOTEBOOK = DemoJob(
    id=None,
    user="demo",
    gpus=(6,),
    each=1,
    utilization=0,
    memory_gib=11.4,
    command=_KERNEL,
    age_seconds=93_000,
    notebook="explore.ipynb",
    instance=1,
)
ORPHAN = DemoJob(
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
    instance=0,
)
DIVERGED = DemoJob(
    id="8054231",
    name="distill",
    user="demo",
    gpus=(5,),
    each=1,
    utilization=18,
    memory_gib=4.1,
    command="python distill.py --lr 3e-3",
    age_seconds=1400,
    course=Course(total=60_000, first_step=5600, steps_per_second=4, diverges_at=420),
)
SLOWED = DemoJob(
    id="8054216",
    name="tiles",
    user="demo",
    gpus=(5,),
    each=1,
    utilization=22,
    memory_gib=3.3,
    command="python segment.py --data tiles/",
    age_seconds=1700,
    workers=2,
    worker_cpu_percent=40,
    course=Course(total=50_000, first_step=5100, steps_per_second=3, halves_at=220),
)
IN_FP32 = DemoJob(
    id="8054240",
    name="vae",
    user="vision",
    gpus=(6,),
    each=1,
    utilization=93,
    memory_gib=7.7,
    command="python train_vae.py --data faces/",
    age_seconds=4300,
    instance=2,
)
JOBS = (TRAINING, HUNG, STARVED, SWEEP, NOTEBOOK, ORPHAN, DIVERGED, SLOWED, IN_FP32)
HANGS_AT = 330


def course_of(job: DemoJob, hangs_at: float = HANGS_AT) -> Course | None:
    if job is HUNG and job.course:
        return job.course._replace(stops_at=hangs_at)
    return job.course


def _is_slowed(job: DemoJob, seconds: float) -> bool:
    """Its file system has become slow."""
    return job.course is not None and seconds > job.course.halves_at


def load_of(job: DemoJob, gpu: int, seconds: float, hangs_at: float) -> Load:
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
    percent = job.utilization + (wave + noise) * min(job.utilization / 30, 1)
    return Load(min(round(percent / 2 if _is_slowed(job, seconds) else percent), 100))


def processes_of(
    job: DemoJob, gpu: int, seconds: float, load: Load, hangs_at: float
) -> list[Process]:
    age = job.age_seconds + int(seconds)
    is_stopped = not job.utilization or (job is HUNG and load.spins)
    changing: dict[str, object] = {
        "gpu_memory_bytes": int(job.memory_gib * GIB * min(0.4 + seconds / 60, 1)),
        "utilization_percent": load.percent // job.each,
        "cpu_percent": _cpu_percent(job, load),
        "running_seconds": age,
    }
    if job.instance is not None:
        changing["utilization_percent"] = None  # the driver gives it only for the slice
    if job.id:
        changing["time_left_seconds"] = max(job.time_limit_seconds - age, 0)
    if course := course_of(job, hangs_at):
        changing["progress"] = course.progress(seconds)
        changing["log_age_seconds"] = int(seconds - hangs_at) if is_stopped else 1
    if job.workers and not is_stopped:
        worker_cpu_percent = job.workers * job.worker_cpu_percent + 3 * math.sin(seconds)
        read_rate_of_each = round(40 + 5 * math.sin(seconds / 7)) * MIB
        if _is_slowed(job, seconds):
            worker_cpu_percent /= 2
            read_rate_of_each //= 2
            changing["workers_blocked"] = job.workers
        changing["workers_active"] = job.workers
        changing["worker_cpu_percent"] = round(worker_cpu_percent, 1)
        changing["worker_read_bytes_per_second"] = job.workers * read_rate_of_each
    first = job.gpus.index(gpu) * job.each
    return [replace(_at_rest(job, number), **changing) for number in range(first, first + job.each)]


def _cpu_percent(job: DemoJob, load: Load) -> float:
    if load.spins:
        return 100.0
    if job is STARVED or not job.utilization:
        return float(load.percent)
    return float(110 + load.percent)


def _at_rest(job: DemoJob, number: int) -> Process:
    """What never changes about one of a job's processes."""
    count = len(job.gpus) * job.each
    is_mine = job.user == "demo"
    host_memory = int((1.2 + job.memory_gib / 5) * GIB)
    process = Process(
        pid=41_000 + 613 * JOBS.index(job) + number,
        gpu=job.gpus[number // job.each],
        instance=job.instance,
        user=job.user,
        job=job.id,
        job_name=job.name,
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
        time_limit_seconds=job.time_limit_seconds,
    )
