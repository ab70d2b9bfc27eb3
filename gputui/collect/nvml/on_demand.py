"""Readings that no tick takes. They run beside the ticks, and share only a handle."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from gputui.collect.nvml import library
from gputui.collect.nvml.calls import Calls, CallTimer, GpuFailed, as_text, raw_field
from gputui.collect.nvml.device import Device
from gputui.collect.nvml.slices import slice_handles

_POWER_SAMPLES = 0
_UTILIZATION_SAMPLES = 1
_SENT = 0
_RECEIVED = 1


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
    samples = []
    for record in records:
        seconds = raw_field(record, "timeStamp") / 1e6
        samples.append(Sample(seconds, raw_field(record, "sampleValue").uiVal))
    return samples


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
