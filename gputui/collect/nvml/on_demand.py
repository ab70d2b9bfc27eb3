"""Readings that no tick takes. They run beside the ticks, and share only a handle."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from gputui.base.background import call_for_each
from gputui.base.clock import Instant
from gputui.collect.nvml import fields, library
from gputui.collect.nvml.calls import Calls, CallTimer, GpuFailed, as_text
from gputui.collect.nvml.device import Device
from gputui.collect.nvml.slices import slice_handles
from gputui.model.gpu import Gpu
from gputui.model.snapshot import Snapshot

_POWER_SAMPLES = 0
_UTILIZATION_SAMPLES = 1
_SENT = 0
_RECEIVED = 1
_WAIT_SECONDS = 3.0
_MOST_SECONDS = 120
_MOST_THREADS = 2  # more would crowd the ticks out of a slow driver's queue


class Sample(NamedTuple):
    time: float
    value: int


class Recent(NamedTuple):
    """The driver's own history, which spans some seconds."""

    utilization_percent: list[Sample]
    milliwatts: list[Sample]


def measure_pcie(device: Device, timer: CallTimer | None = None) -> tuple[int | None, int | None]:
    """Bytes a second, sent and received. The driver takes 20 ms over each."""
    call = Calls(device.handle, timer)
    if call.handle is None:
        return None, None
    try:
        sent_kib = call("GetPcieThroughput", _SENT)
        received_kib = call("GetPcieThroughput", _RECEIVED)
    except GpuFailed:
        return None, None
    return sent_kib and sent_kib * 1024, received_kib and received_kib * 1024


def read_recent(device: Device, timer: CallTimer | None = None) -> Recent:
    call = Calls(device.handle, timer)
    if call.handle is not None:
        with suppress(GpuFailed):
            return Recent(_samples(call, _UTILIZATION_SAMPLES), _samples(call, _POWER_SAMPLES))
    return Recent([], [])


def _samples(call: Calls, kind: int) -> list[Sample]:
    _, records = call("GetSamples", kind, 0) or (None, [])
    return [Sample(record.timeStamp / 1e6, record.sampleValue.uiVal) for record in records]


def visible_uuids() -> list[str | None]:
    """Of each GPU that this process can see, then of its MIG slices. None is a GPU that cannot be read."""
    uuids: list[str | None] = []
    for index in range(library.start().gpu_count):
        found: list[str | None] = [None]
        with suppress(GpuFailed):
            handle = Calls(None).plain("nvmlDeviceGetHandleByIndex", index)
            if handle is not None:
                found = _uuids_of(Calls(handle))
        uuids += found
    return uuids


def _uuids_of(call: Calls) -> list[str | None]:
    uuids = [as_text(call("GetUUID"))]
    mig_modes = call("GetMigMode")
    if mig_modes and mig_modes[0]:
        for handle in slice_handles(call).values():
            uuids.append(as_text(Calls(handle)("GetUUID")))
    return uuids


def earlier_snapshots(first: Snapshot, devices: list[Device]) -> list[Snapshot]:
    """The seconds before `first`, oldest first, with nothing but utilization and power."""
    answering = []
    for gpu in first.gpus:
        if not gpu.error and not gpu.stale_seconds:
            answering.append(devices[gpu.index])
    histories = call_for_each(read_recent, answering, _WAIT_SECONDS, _MOST_THREADS)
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
