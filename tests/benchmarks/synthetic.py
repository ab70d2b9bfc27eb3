"""Snapshots of any size, with noise in every figure that moves on a real node."""

import random

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.units import GIB, MIB
from gputui.model.progress import Progress
from gputui.sources.demo import node as demo
from tests.timelines import START

TEMPLATE = demo.snapshot(START, 100, 1)
TIME_LIMIT_SECONDS = 2 * 86400
SLOW_TICKS = 6  # as often as the collector reads the activity counters


def snapshots(gpu_count, each, interval, seconds, start=START, job="8054170", lifetime=None):
    """With a `lifetime`, each process is replaced by a new one after that many seconds."""
    noise = random.Random(0).randint
    gpus = [replace(TEMPLATE.gpus[0], index=i, minor=i, uuid=f"GPU-{noise(0, 2**128):032x}") for i in range(gpu_count)]
    count = gpu_count * each
    for tick in range(int(seconds / interval) + 1):
        now = tick * interval
        if tick % SLOW_TICKS == 0:
            gpus = [_with_new_counters(gpu, noise) for gpu in gpus]
        gpus = [_with_new_readings(gpu, noise, each) for gpu in gpus]
        model = _job_process(job, count, now, noise)
        processes = []
        for rank in range(count):
            generation = int(now / lifetime + rank / count) if lifetime else 0
            process = replace(
                model,
                pid=10_000 + rank + count * generation,
                gpu=rank // each,
                rank=rank,
                utilization_percent=gpus[rank // each].utilization_percent // each,
                cpu_percent=float(95 + (tick * 7 + rank * rank) % 11),
            )
            processes.append(_with_workers(process, noise))
        moment = Instant(start + now + noise(0, 9) / 1000)
        yield replace(TEMPLATE, time=moment, interval_seconds=interval, gpus=tuple(gpus), processes=tuple(processes))


def counting_steps(samples):
    """The job's log counts two steps a second."""
    for sample in samples:
        step = 2 * sample.processes[0].running_seconds
        progress = Progress(step, 200_000, None, 2, (200_000 - step) // 2, 2.5, steps_seen=step, step_age_seconds=0)
        yield replace(sample, processes=tuple(replace(each, progress=progress) for each in sample.processes))


def changing(samples):
    """The job works, waits for its first GPU and pauses in turn, so that no two samples make one segment."""
    spinning = {"utilization_percent": 100, "memory_bandwidth_percent": 0, "power_watts": 120.0}
    idle = {"utilization_percent": 0, "memory_bandwidth_percent": 0, "power_watts": 110.0}
    for tick, sample in enumerate(samples):
        first, others = [({}, {}), (idle, spinning), (idle, idle)][tick % 3]
        gpus = [replace(gpu, sm_activity_percent=None, **(others if gpu.index else first)) for gpu in sample.gpus]
        yield replace(sample, gpus=tuple(gpus))


def small_jobs(samples):
    """Each process is a job of its own. Those on even GPUs underuse them, and the others idle."""
    for sample in samples:
        loads = [0 if gpu.index % 2 else gpu.utilization_percent // 4 for gpu in sample.gpus]
        gpus = [replace(gpu, utilization_percent=load) for gpu, load in zip(sample.gpus, loads)]
        processes = []
        for each in sample.processes:
            share = loads[each.gpu] // gpus[each.gpu].process_count
            alone = replace(each, job=str(each.pid), rank=None, rank_count=None, rank_group=None)
            processes.append(replace(alone, utilization_percent=share))
        yield replace(sample, gpus=tuple(gpus), processes=tuple(processes))


def _with_new_counters(gpu, noise):
    return replace(
        gpu,
        sm_activity_percent=noise(62, 86),
        occupancy_percent=noise(25, 37),
        tensor_activity_percent=noise(33, 51),
        pcie_sent_bytes_per_second=noise(100, 700) * MIB,
        pcie_received_bytes_per_second=noise(1000, 3000) * MIB,
        nvlink_sent_bytes_per_second=noise(32_000, 50_000) * MIB,
        nvlink_received_bytes_per_second=noise(32_000, 50_000) * MIB,
    )


def _with_new_readings(gpu, noise, process_count):
    return replace(
        gpu,
        utilization_percent=noise(70, 100),
        power_watts=float(noise(470, 650)),
        temperature_celsius=noise(61, 67),
        memory_bandwidth_percent=noise(30, 60),
        process_count=process_count,
    )


def _job_process(job, count, now, noise):
    """What all the job's processes have in common at one moment."""
    return replace(
        TEMPLATE.processes[0],
        job=job,
        running_seconds=int(now),
        rank_count=count,
        rank_group=f"{job}.0",
        stacks_readable=True,
        cores=64,
        job_cores=64,
        job_memory_limit_bytes=512 * GIB,
        oom_kills=0,
        time_limit_seconds=TIME_LIMIT_SECONDS,
        time_left_seconds=max(TIME_LIMIT_SECONDS - int(now), 0),
        job_memory_bytes=noise(200_000, 204_000) * MIB,
        log_age_seconds=noise(0, 20),
        progress=None,
    )


def _with_workers(process, noise):
    return replace(
        process,
        worker_count=6,
        workers_active=noise(5, 6),
        workers_blocked=noise(0, 4) // 4,
        worker_cpu_percent=float(noise(280, 420)),
        worker_read_bytes_per_second=noise(40, 90) * 1_000_000,
        worker_written_bytes_per_second=0,
    )
