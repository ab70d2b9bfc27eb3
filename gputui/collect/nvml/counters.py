"""Readings that the driver gives as the difference of two samples, or as events."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress

import pynvml

from gputui.base.units import MIB
from gputui.collect.nvml.calls import Calls, GpuFailed, up_to

_GPM_PERCENTS = {
    2: "sm_activity_percent",
    3: "occupancy_percent",
    5: "tensor_activity_percent",
    10: "dram_activity_percent",
    11: "fp64_activity_percent",
    12: "fp32_activity_percent",
}
# The driver gives a split GPU no utilization, but GPM counts the same thing for each slice.
_GPM_PERCENTS_OF_SLICES = {1: "utilization_percent", **_GPM_PERCENTS}
_GPM_RATES = {
    20: "pcie_sent_bytes_per_second",
    21: "pcie_received_bytes_per_second",
    60: "nvlink_received_bytes_per_second",
    61: "nvlink_sent_bytes_per_second",
}
_NVLINK_FIELDS = {
    138: "nvlink_sent_bytes_per_second",
    139: "nvlink_received_bytes_per_second",
}
_ALL_LINKS = 0xFFFFFFFF
_NVLINK_QUERY = tuple((field, _ALL_LINKS) for field in _NVLINK_FIELDS)
# Bytes a second in each direction, by generation.
_PCIE_LANE_BYTES = {1: 250e6, 2: 500e6, 3: 985e6, 4: 1969e6, 5: 3938e6, 6: 7563e6}
_SHORTEST_SECONDS = 0.11  # GPM refuses samples that are closer
_XID_EVENTS = 0x8
_MOST_EVENTS_A_TICK = 16


class ActivityCounters:
    """The pipes and link traffic: from GPM on Hopper and later, else NVLink's own counters."""

    def __init__(self, call: Calls, gpu_instance: int | None = None) -> None:
        """With a `gpu_instance`, the pipes of that MIG slice."""
        self.values: dict[str, int] = {}  # means between the last two reads, by field of Gpu
        self.reads = 0
        self._call = call
        self._gpu_instance = gpu_instance
        self._percents, self._rates = _GPM_PERCENTS, _GPM_RATES
        if gpu_instance is not None:
            self._percents, self._rates = _GPM_PERCENTS_OF_SLICES, {}
        self._older = call.plain("nvmlGpmSampleAlloc")
        self._newer = call.plain("nvmlGpmSampleAlloc")
        self.has_sample = False
        self._kib_totals: dict[int, int] = {}
        self._read_at = 0.0

    def read(self) -> None:
        seconds = time.monotonic() - self._read_at
        if seconds < _SHORTEST_SECONDS:
            return
        had_sample = self.has_sample
        self.has_sample = self._take_gpm_sample()
        if not self.has_sample:
            self.values = self._nvlink_rates(seconds) if self._rates else {}
        elif had_sample:
            self.values = self._gpm_metrics()
        self._read_at = time.monotonic()
        self.reads += 1

    def _take_gpm_sample(self) -> bool:
        if self._older is None or self._newer is None:
            return False
        self._older, self._newer = self._newer, self._older
        call, part = self._call, self._gpu_instance
        if part is None:
            call.plain("nvmlGpmSampleGet", call.handle, self._newer, key="GPM")
        else:
            call.plain("nvmlGpmMigSampleGet", call.handle, part, self._newer, key=("GPM", part))
        return not call.error

    def _gpm_metrics(self) -> dict[str, int]:
        wanted = [*self._percents, *self._rates]
        request = pynvml.c_nvmlGpmMetricsGet_t(
            version=1, numMetrics=len(wanted), sample1=self._older, sample2=self._newer
        )
        slots = dict(zip(wanted, request.metrics))
        for metric, slot in slots.items():
            slot.metricId = metric
        if self._call.plain("nvmlGpmMetricsGet", request) is None:
            return {}
        values = {}
        for metric, slot in slots.items():
            if slot.nvmlReturn:
                continue
            if metric in self._percents and 0 <= slot.value <= 100:
                values[self._percents[metric]] = round(slot.value)
            elif metric in self._rates and 0 <= slot.value < 1e9:
                values[self._rates[metric]] = round(slot.value) * MIB
        return values

    def _nvlink_rates(self, seconds: float) -> dict[str, int]:
        before = self._kib_totals
        self._kib_totals = {}
        for field in self._call("GetFieldValues", _NVLINK_QUERY) or ():
            if not field.nvmlReturn:
                self._kib_totals[field.fieldId] = field.value.ullVal
        rates = {}
        for field_id in self._kib_totals.keys() & before.keys():
            kib = self._kib_totals[field_id] - before[field_id]
            if 0 <= kib < 2**40:
                rates[_NVLINK_FIELDS[field_id]] = round(kib * 1024 / seconds)
        return rates


def pcie_activity(
    rates: Mapping[str, int], generation: int | None, lanes: int | None
) -> int | None:
    """The traffic in the busier direction, as a percentage of what the link can carry."""
    sent = rates.get("pcie_sent_bytes_per_second")
    received = rates.get("pcie_received_bytes_per_second")
    if sent is None or received is None or generation not in _PCIE_LANE_BYTES or not lanes:
        return None
    capacity = _PCIE_LANE_BYTES[generation] * lanes
    return up_to(100, round(100 * max(sent, received) / capacity))


class XidEvents:
    """Each GPU has its own set of events, so that one that is lost does not silence the others."""

    def __init__(self, call: Calls) -> None:
        self._call = call
        self._events = call.plain("nvmlEventSetCreate")
        if self._events is not None:
            call.plain("nvmlDeviceRegisterEvents", call.handle, _XID_EVENTS, self._events)
        self._is_watching = not call.error

    def read(self) -> list[int]:
        """Those raised since the previous call."""
        codes: list[int] = []
        if not self._is_watching:
            return codes
        with suppress(GpuFailed):  # the next call will say so, and the Xids so far explain why
            for _ in range(_MOST_EVENTS_A_TICK):
                event = self._call.plain("nvmlEventSetWait_v2", self._events, 0)
                if event is None:
                    break
                if event.eventData < 2**16:
                    codes.append(event.eventData)
        return codes
