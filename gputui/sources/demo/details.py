"""What the simulated processes answer to the inspector."""

from __future__ import annotations

import math

from gputui.base.units import MIB
from gputui.model.requests import Answer, Child, Details, Inspect, Parent, Request
from gputui.sources.demo.node import JOBS, Job, pid_of


def _details(job: Job, rank: int, seconds: float) -> Details:
    command = job.command.format(rank=rank)
    parents = (
        Parent(1, "/sbin/init"),
        Parent(40_950, f"slurmstepd: [{job.id}.batch]"),
        Parent(40_961, "/bin/bash slurm_script"),
    )
    if job.user != "demo":
        denied = dict.fromkeys(("environment", "directory", "disk", "log"), "not readable: permission denied")
        return Details(command, threads=9, parents=parents, unreadable=denied)
    steps = range(12_000 + int(seconds / 2) - 60, 12_000 + int(seconds / 2))
    return Details(
        command,
        "/scratch/demo/llm",
        threads=38,
        read_bytes_per_second=182 * MIB,
        written_bytes_per_second=0,
        parents=parents,
        children=tuple(Child(0, pid_of(job, rank) + 100 + worker, "pt_data_worker") for worker in range(4)),
        environment=(
            ("CUDA_VISIBLE_DEVICES", ",".join(map(str, job.gpus))),
            ("HF_TOKEN", "hf_not_a_real_token"),
            ("NCCL_DEBUG", "WARN"),
            ("OMP_NUM_THREADS", "8"),
            ("PATH", "/opt/conda/envs/llm/bin:/usr/local/cuda/bin:/usr/bin:/bin"),
            ("SLURM_JOB_ID", job.id),
        ),
        log_path=f"/scratch/demo/llm/slurm-{job.id}.out",
        log=tuple(f"step {step}  loss {2 + 900 / step + math.sin(step) / 50:.4f}  lr 3.0e-04" for step in steps),
    )


def answer(request: Request, seconds: float) -> Answer:
    if isinstance(request, Inspect):
        for job in JOBS:
            for rank in range(len(job.gpus) * job.each):
                if pid_of(job, rank) == request.pid:
                    return Answer(details=_details(job, rank, seconds))
    return Answer(error="not available here")
