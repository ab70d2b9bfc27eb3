"""Reads one GPU: static facts once, slow-moving ones every few ticks, and the rest on every tick."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from gputui.collect.nvml.contexts import Context, Listing, ProcessLoad, list_contexts, plausible_bytes
from gputui.collect.nvml.counters import Activity, Xids
from gputui.collect.nvml.library import NOT_SUPPORTED, UNKNOWN, Calls, Driver, GpuFailed, as_text, describe, raw_field
from gputui.model.gpu import EMPTY_BYTES, Gpu, Instance, clock_reasons_of

_SLOW_TICKS = 6
_MEMORY_V2 = 0x02000028
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
_COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
_INTEGRATED = ("GB10", "Orin", "Thor", "Xavier")


class Reading(NamedTuple):
    gpu: Gpu
    contexts: list[tuple[int, Context]]  # with their PIDs
    loads: dict[int, int | None]


def _upto(limit: int, value: int | None) -> int | None:
    """Nonsense is dropped, not clamped."""
    return value if value is not None and 0 <= value <= limit else None


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None or milliwatts > 20_000_000 else float(round(milliwatts / 1000))


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def _first(values: Any) -> Any:
    return values[0] if values else None


def _memory(call: Calls) -> tuple[int | None, int | None, int | None]:
    """Used, total and reserved bytes. Version 1 counts the driver's reservation as used."""
    memory = call("GetMemoryInfo", _MEMORY_V2)
    reserved = memory and plausible_bytes(memory.reserved)
    memory = memory or call("GetMemoryInfo")
    total = memory and plausible_bytes(memory.total)
    return (_upto(total, memory.used), total, reserved) if total else (None, None, None)


def _is_free(listing: Listing, used: int | None) -> bool:
    computing = any(context.type != "G" for context in listing.contexts.values())
    return not listing.error and not computing and used is not None and used <= EMPTY_BYTES


class Device:
    def __init__(self, index: int, driver: Driver) -> None:
        self.known = Gpu(index)  # the static facts, kept for when the GPU stops answering
        self.new_xids: deque[int] = deque()  # apart from the reading, which may fail or come too late
        self._driver = driver
        self._call = Calls(None)
        self._counters: tuple[Activity, Xids] | None = None
        self._load = ProcessLoad()
        self._ticks = 0
        self._static: dict[str, Any] = {}
        self._slow: dict[str, Any] = {}
        self._activity: dict[str, Any] = {}
        self._slices: list[tuple[Instance, Calls]] = []

    def read(self) -> Reading:
        try:
            if not self._ticks:
                self._open()
            reading = self._read()
        except GpuFailed as failure:
            self._ticks = 0
            return Reading(self.known.unread(str(failure), None), [], {})
        self._ticks += 1
        return reading

    def measure_pcie(self) -> tuple[int | None, int | None]:
        """Bytes a second, sent and received. The driver takes 20 ms over each, so no tick asks for it."""
        call = Calls(self._call.handle)
        try:
            sent, received = (call("GetPcieThroughput", way) if self._ticks else None for way in (0, 1))
        except GpuFailed:
            return None, None
        return sent and sent * 1024, received and received * 1024

    def _open(self) -> None:
        call = self._call
        call.forget()
        handle = call.plain("nvmlDeviceGetHandleByIndex", self.known.index)
        if handle is None:
            raise GpuFailed(describe(call.error))
        call.handle = handle
        pci = call("GetPciInfo")
        self._static = {
            "index": self.known.index,
            "uuid": as_text(call("GetUUID")) or self.known.uuid,
            "name": as_text(call("GetName")),
            "bus_id": pci and as_text(raw_field(pci, "busId")),
            "minor": _upto(255, call("GetMinorNumber")),
            "clock_max_mhz": _upto(100_000, call("GetMaxClockInfo", _SM_CLOCK)),
            "memory_clock_max_mhz": _upto(100_000, call("GetMaxClockInfo", _MEMORY_CLOCK)),
            "pcie_generation_max": _upto(16, call("GetMaxPcieLinkGeneration")),
            "pcie_width_max": _upto(64, call("GetMaxPcieLinkWidth")),
        }
        self.known = Gpu(**self._static, memory_total_bytes=_memory(call)[1])
        self._counters = self._counters or (Activity(call), Xids(call))

    def _read(self) -> Reading:
        call = self._call
        assert self._counters
        activity, events = self._counters
        xids = events.read()
        self.new_xids.extend(xids)
        rates = call("GetUtilizationRates")
        rates_error = call.error
        utilization = rates and _upto(100, rates.gpu)
        used, total, reserved = _memory(call)
        if rates_error == call.error == UNKNOWN:
            raise GpuFailed(describe(UNKNOWN))
        integrated = call.error in (0, NOT_SUPPORTED) and any(n in (self.known.name or "") for n in _INTEGRATED)
        slow_tick = self._ticks % _SLOW_TICKS == 0
        if slow_tick or xids:
            self._read_slow()
        if (slow_tick or activity.reads < 2) and (values := activity.read()) is not None:
            self._activity = values
        listing, contexts, instances = self._read_processes()
        # A stale idle link must not pass for a slow one, nor a video job for an idle one.
        if slow_tick or (utilization and self._link_is_down()):
            self._read_link()
        if slow_tick or (contexts and not utilization):
            self._read_video()
        reasons = call.either("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons")
        sizes = [context.memory_bytes for _, context in contexts]
        accountable = used is not None and None not in sizes and not instances
        gpu = Gpu(
            **self._static,
            **self._slow,
            **self._activity,
            utilization_percent=utilization,
            memory_bandwidth_percent=rates and _upto(100, rates.memory),
            memory_used_bytes=used,
            memory_total_bytes=total,
            memory_reserved_bytes=reserved,
            memory_unaccounted_bytes=max((used or 0) - sum(filter(None, sizes)), 0) if accountable else None,
            memory_shared=total is None and integrated,
            temperature_celsius=_upto(200, call.either("GetTemperatureV", "GetTemperature", 0)),
            power_watts=_watts(call("GetPowerUsage")),
            clock_mhz=_upto(100_000, call("GetClockInfo", _SM_CLOCK)),
            clock_reasons=None if reasons is None else clock_reasons_of(reasons),
            free=not self._slow["mig_mode"] and not utilization and _is_free(listing, 0 if integrated else used),
            process_count=None if listing.error and not contexts else len(contexts),
            processes_error=listing.error,
            instances=instances,
        )
        loads = self._load.read(call, listing.contexts) if listing.contexts else {}
        return Reading(gpu, contexts, loads)

    def _read_slow(self) -> None:
        call = self._call
        mig_mode = _flag(_first(call("GetMigMode")))
        if mig_mode != self._slow.get("mig_mode", mig_mode):
            call.forget()
        remap = call("GetRemappedRows") or (None,) * 4
        self._slow.update(
            power_limit_watts=_watts(call("GetEnforcedPowerLimit")) or None,
            memory_clock_mhz=_upto(100_000, call("GetClockInfo", _MEMORY_CLOCK)),
            pstate=_upto(15, call("GetPerformanceState")),
            fan_percent=_upto(500, call("GetFanSpeed")),
            ecc_corrected=_upto(2**60, call("GetTotalEccErrors", 0, 0)),
            ecc_uncorrected=_upto(2**60, call("GetTotalEccErrors", 1, 0)),
            remap_pending=_flag(remap[2]),
            remap_failed=_flag(remap[3]),
            compute_mode=_COMPUTE_MODES.get(call("GetComputeMode")),
            persistence_mode=_flag(call("GetPersistenceMode")),
            display_active=_flag(call("GetDisplayActive")),
            mig_mode=mig_mode,
        )
        self._slices = self._find_slices() if mig_mode else []

    def _link_is_down(self) -> bool:
        names = ("pcie_generation", "pcie_width")
        return any((self._slow.get(name) or 99) < (self._static[name + "_max"] or 0) for name in names)

    def _read_link(self) -> None:
        self._slow["pcie_generation"] = _upto(16, self._call("GetCurrPcieLinkGeneration")) or None
        self._slow["pcie_width"] = _upto(64, self._call("GetCurrPcieLinkWidth")) or None

    def _read_video(self) -> None:
        self._slow["encoder_percent"] = _upto(100, _first(self._call("GetEncoderUtilization")))
        self._slow["decoder_percent"] = _upto(100, _first(self._call("GetDecoderUtilization")))

    def _find_slices(self) -> list[tuple[Instance, Calls]]:
        slices = []
        for index in range(_upto(64, self._call("GetMaxMigDeviceCount")) or 0):
            if (handle := self._call("GetMigDeviceHandleByIndex", index)) is not None:
                call = Calls(handle)
                uuid, name = as_text(call("GetUUID")), as_text(call("GetName"))
                slices.append((Instance(index, uuid, name, call("GetGpuInstanceId")), call))
        return slices

    def _read_processes(self) -> tuple[Listing, list[tuple[int, Context]], tuple[Instance, ...]]:
        if not self._slices:
            listing = list_contexts(self._call, self._driver)
            return listing, list(listing.contexts.items()), ()
        # A split GPU answers only to root, but its slices answer to anyone.
        contexts: list[tuple[int, Context]] = []
        instances, error = [], None
        for known, call in self._slices:
            listing = list_contexts(call, self._driver, known.index)
            used, total, _ = _memory(call)
            count, free = None if listing.error else len(listing.contexts), _is_free(listing, used)
            instances.append(
                Instance(known.index, known.uuid, known.name, known.gpu_instance, used, total, count, free)
            )
            contexts += listing.contexts.items()
            error = error or listing.error
        return Listing({}, error), contexts, tuple(instances)
