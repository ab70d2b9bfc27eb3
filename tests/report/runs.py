"""Made-up runs, for arrays and comparisons."""

import random

from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.model.ending import GPU_MEMORY, Ending
from gputui.model.progress import Progress
from gputui.recording.format import Header
from gputui.recording.writer import Writer
from tests.timelines import gpu, process, snapshot

TRAIN = "python train.py --config configs/sweeps/vit_base.yaml --epochs 90"
FINISHED = Ending(0)
OUT_OF_MEMORY = Ending(1, cause=GPU_MEMORY, error="torch.OutOfMemoryError: CUDA out of memory.")
BUG = Ending(1, error="KeyError: 'warmup'", log="/home/games/slurm.out")


def samples(job, seconds=600, start=0, interval=20, rate=None, util=90, watts=500, gib=20, ram_gib=10, **values):
    """`rate` and `util` may be functions of the time."""
    steps = 0.0
    for now in range(0, seconds + 1, interval):
        load = round(util(now) if callable(util) else util)
        steps += interval * ((rate(now) if callable(rate) else rate) or 0)
        usual = {
            "job": job, "command": TRAIN, "gpu_memory_bytes": gib * GIB, "utilization_percent": load, "job_cores": 16,
            "job_memory_bytes": ram_gib * GIB, "job_memory_limit_bytes": 100 * GIB, "time_limit_seconds": 86400,
            "time_left_seconds": 86400 - now, "progress": rate and Progress(step=int(steps), steps_seen=int(steps)),
        }  # fmt: skip
        card = gpu(util=load, power_watts=float(watts), memory_used_bytes=gib * GIB)
        yield snapshot(start + now, [card], [process(1000 + start, **{**usual, **values})], interval=interval)


def run(folder, job, snapshots, ending=FINISHED, **header):
    writer = Writer(folder, replace(Header.new("run", job), **header), False, print)
    for sample in snapshots:
        writer.add(sample)
    if ending:
        writer.end(ending)
    writer.close()
    return folder


def element(folder, index, ending=FINISHED, last=39, **values):
    """Of array 3, one after another on one GPU. As in Slurm, the last has the array's own number."""
    job = "3" if index == last else str(4 + index)
    values = {"array_job": f"3_{index}", "command": f"{TRAIN} --lr {index + 1}e-5", **values}
    return run(folder, job, samples(job, start=index * 4000, **values), ending)


def noisy(mean, share, seed, memory=0.0):
    """With `memory`, each sample keeps that much of the last one's deviation."""
    chance, deviation = random.Random(seed), 0.0

    def value(_):
        nonlocal deviation
        deviation = memory * deviation + chance.gauss(0, share) * (1 - memory**2) ** 0.5
        return max(mean * (1 + deviation), 0)

    return value
