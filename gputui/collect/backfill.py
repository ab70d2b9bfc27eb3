"""The seconds before the first sample, from the driver's own history."""

from __future__ import annotations

from collections import defaultdict

from gputui.base.background import BackgroundCalls
from gputui.base.clock import Instant
from gputui.collect.nvml import fields
from gputui.collect.nvml.device import Device
from gputui.collect.nvml.on_demand import Recent, Sample, read_recent
from gputui.model.gpu import Gpu
from gputui.model.snapshot import Snapshot

_WAIT_SECONDS = 3.0
_MOST_SECONDS = 120
_MOST_THREADS = 2  # more would crowd the ticks out of a slow driver's queue


def earlier_snapshots(first: Snapshot, devices: list[Device]) -> list[Snapshot]:
    """One snapshot a second, oldest first, with nothing but utilization and power."""
    answering = []
    for gpu in first.gpus:
        if not gpu.error and not gpu.stale_seconds:
            answering.append(devices[gpu.index])
    histories = BackgroundCalls(read_recent, _MOST_THREADS).gather(answering, _WAIT_SECONDS)
    gpus_at: dict[int, list[Gpu]] = defaultdict(list)  # by seconds before `first`
    for gpu in first.gpus:
        if recent := histories.get(devices[gpu.index]):
            for age, earlier in _by_age(gpu, recent, first.time).items():
                gpus_at[age].append(earlier)
    snapshots = []
    for age in sorted(gpus_at, reverse=True):
        moment = Instant(first.time - age)
        gpus = tuple(gpus_at[age])
        snapshots.append(Snapshot(time=moment, host=first.host, interval_seconds=1, gpus=gpus))
    return snapshots


def _by_age(gpu: Gpu, recent: Recent, now: float) -> dict[int, Gpu]:
    percents = _means_by_age(recent.utilization_percent, now, highest=100)
    milliwatts = _means_by_age(recent.milliwatts, now, highest=2**31)
    earlier = {}
    for age in percents.keys() | milliwatts.keys():
        # Only beside the card's limit can an impossible power be told.
        judged = gpu.with_readings(power_watts=fields.watts(milliwatts.get(age)))
        earlier[age] = Gpu(
            gpu.index,
            gpu.uuid,
            utilization_percent=percents.get(age),
            power_watts=judged.power_watts,
        )
    return earlier


def _means_by_age(samples: list[Sample], now: float, highest: int) -> dict[int, int]:
    values_at = defaultdict(list)
    for sample in samples:
        age = int(now - sample.time)
        if 1 <= age <= _MOST_SECONDS and sample.value <= highest:
            values_at[age].append(sample.value)
    return {age: round(sum(values) / len(values)) for age, values in values_at.items()}
