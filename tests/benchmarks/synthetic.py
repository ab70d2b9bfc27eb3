"""Snapshots of any size, with noise in every figure that moves on a real node."""

import random

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.units import MIB
from gputui.sources.demo import source as demo
from tests.timelines import START

TEMPLATE = demo.snapshot(START, 100, 1)


def snapshots(gpu_count, each, interval, seconds, start=START, job="8054170", lifetime=None):
    """With a `lifetime`, each process is replaced by a new one after that many seconds."""
    noise = random.Random(0).randint
    gpus = [replace(TEMPLATE.gpus[0], index=i, minor=i, uuid=f"GPU-{noise(0, 2**128):032x}") for i in range(gpu_count)]
    count, model = gpu_count * each, TEMPLATE.processes[0]
    for tick in range(int(seconds / interval) + 1):
        now = tick * interval
        if tick % 6 == 0:  # as often as the collector reads them
            gpus = [
                replace(gpu, sm_activity_percent=noise(62, 86), occupancy_percent=noise(25, 37), tensor_activity_percent=noise(33, 51),
                        pcie_sent_bytes_per_second=noise(100, 700) * MIB, pcie_received_bytes_per_second=noise(1000, 3000) * MIB,
                        nvlink_sent_bytes_per_second=noise(32_000, 50_000) * MIB, nvlink_received_bytes_per_second=noise(32_000, 50_000) * MIB)
                for gpu in gpus
            ]  # fmt: skip
        gpus = [
            replace(gpu, utilization_percent=noise(70, 100), power_watts=float(noise(470, 650)), temperature_celsius=noise(61, 67),
                    memory_bandwidth_percent=noise(30, 60), process_count=each)
            for gpu in gpus
        ]  # fmt: skip
        processes = tuple(
            replace(model, pid=10_000 + n + (count * int(now / lifetime + n / count) if lifetime else 0), gpu=n // each, job=job,
                    utilization_percent=gpus[n // each].utilization_percent // each, cpu_percent=float(95 + (tick * 7 + n * n) % 11),
                    running_seconds=int(now))
            for n in range(count)
        )  # fmt: skip
        moment = Instant(start + now + noise(0, 9) / 1000)
        yield replace(TEMPLATE, time=moment, interval_seconds=interval, gpus=tuple(gpus), processes=processes)
