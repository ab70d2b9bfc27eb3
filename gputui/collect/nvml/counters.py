"""Readings that the driver gives as the difference of two samples, or as events."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import pynvml

from gputui.base.units import MIB
from gputui.collect.nvml.library import Calls, GpuFailed

_GPM_PERCENTS = {2: "sm_activity_percent", 3: "occupancy_percent", 5: "tensor_activity_percent"}
_GPM_RATES = {
    20: "pcie_sent_bytes_per_second",
    21: "pcie_received_bytes_per_second",
    60: "nvlink_received_bytes_per_second",
    61: "nvlink_sent_bytes_per_second",
}
_NVLINK_FIELDS = {138: "nvlink_sent_bytes_per_second", 139: "nvlink_received_bytes_per_second"}
_ALL_LINKS = 0xFFFFFFFF
_SHORTEST_SECONDS = 0.11  # GPM refuses samples that are closer
_XID_EVENTS = 0x8


class Activity:
    """SM activity and link traffic: from GPM on Hopper and later, else NVLink's own counters."""

    def __init__(self, call: Calls) -> None:
        self._call = call
        support = call.plain("nvmlGpmQueryDeviceSupport", call.handle)
        self._samples = [call.plain("nvmlGpmSampleAlloc") for _ in range(2) if support and support.isSupportedDevice]
        self._primed = False
        self._totals: dict[int, int] = {}
        self._read_at = 0.0
        self.reads = 0

    def read(self) -> dict[str, Any] | None:
        """Means since the previous call, or None if that was too recent."""
        seconds = time.monotonic() - self._read_at
        if seconds < _SHORTEST_SECONDS:
            return None
        values = self._gpm() if self._samples and None not in self._samples else self._nvlink(seconds)
        self._read_at = time.monotonic()
        self.reads += 1
        return values

    def _gpm(self) -> dict[str, Any]:
        older, newer = self._samples = self._samples[::-1]
        primed = self._primed
        self._call.plain("nvmlGpmSampleGet", self._call.handle, newer)
        self._primed = not self._call.error
        if not (primed and self._primed):
            return {}
        metrics = [*_GPM_PERCENTS, *_GPM_RATES]
        request = pynvml.c_nvmlGpmMetricsGet_t(version=1, numMetrics=len(metrics), sample1=older, sample2=newer)
        slots = request.metrics[: len(metrics)]
        for slot, metric in zip(slots, metrics):
            slot.metricId = metric
        if self._call.plain("nvmlGpmMetricsGet", request) is None:
            return {}
        good = {metric: slot.value for slot, metric in zip(slots, metrics) if not slot.nvmlReturn}
        return {
            **{name: round(good[m]) for m, name in _GPM_PERCENTS.items() if 0 <= good.get(m, -1) <= 100},
            **{name: round(good[m]) * MIB for m, name in _GPM_RATES.items() if 0 <= good.get(m, -1) < 1e9},
        }

    def _nvlink(self, seconds: float) -> dict[str, Any]:
        fields = self._call("GetFieldValues", tuple((field, _ALL_LINKS) for field in _NVLINK_FIELDS)) or ()
        before, self._totals = self._totals, {f.fieldId: f.value.ullVal for f in fields if not f.nvmlReturn}
        return {
            _NVLINK_FIELDS[field]: round((kib - before[field]) * 1024 / seconds)
            for field, kib in self._totals.items()
            if field in before and 0 <= kib - before[field] < 2**40
        }


class Xids:
    def __init__(self, call: Calls) -> None:
        self._call = call
        self._events = call.plain("nvmlEventSetCreate")
        if self._events is not None:
            call.plain("nvmlDeviceRegisterEvents", call.handle, _XID_EVENTS, self._events)
        self._watching = not call.error

    def read(self) -> tuple[int, ...]:
        """Those raised since the previous call."""
        codes = []
        for _ in range(16 if self._watching else 0):
            event = None
            with suppress(GpuFailed):  # the next call will say so, and the Xids so far explain why
                event = self._call.plain("nvmlEventSetWait_v2", self._events, 0)
            if event is None:
                break
            codes.append(event.eventData)
        return tuple(code for code in dict.fromkeys(codes) if code < 2**16)
