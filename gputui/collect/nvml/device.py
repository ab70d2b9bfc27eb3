"""Reads one GPU. Calls queue for one lock, so a figure is read only as often as it moves."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gputui.availability.free import gpu_is_free, is_usable
from gputui.collect.nvml import fields
from gputui.collect.nvml.calls import NOT_SUPPORTED, UNKNOWN, Calls, CallTimer, GpuFailed, describe
from gputui.collect.nvml.contexts import (
    Context,
    ContextReader,
    ProcessList,
    ProcessLoad,
    unaccounted_bytes,
)
from gputui.collect.nvml.counters import ActivityCounters, XidEvents, pcie_activity
from gputui.collect.nvml.library import Driver
from gputui.collect.nvml.slices import SliceActivity, SliceReader, find_slices
from gputui.model.gpu import Gpu, Instance

_TEMPERATURE_TICKS = 3
_SLOW_TICKS = 6
_RARE_SECONDS = 15.0  # rounded up to a slow tick
_LINK_CHECKS = 3  # a link takes a moment to come up under load
_INTEGRATED = ("GB10", "Orin", "Thor", "Xavier")

Group = Callable[[Calls], fields.Fields]


class Wanted(NamedTuple):
    """What a caller can do without."""

    details: bool = True  # figures that neither a line of text nor `free` needs
    events: bool = True  # Xids, which only a second sample could carry


class Reading(NamedTuple):
    gpu: Gpu
    contexts: list[Context]
    loads: dict[int, int | None]  # by PID
    taken_at: float  # monotonic


class Device:
    def __init__(self, index: int, driver: Driver, wanted: Wanted, timer: CallTimer) -> None:
        self.timer = timer
        self.known = Gpu(index)  # kept for when the GPU stops answering
        self.new_xids: deque[int] = deque()  # apart from the reading, which may fail or come late
        self._driver = driver
        self._wanted = wanted
        self._call = Calls(None, timer)
        self._contexts = ContextReader(self._call, driver)
        self._load = ProcessLoad(self._call)
        self._activity: ActivityCounters | None = None
        self._xids: XidEvents | None = None
        self._slices: list[SliceReader] = []
        self._slice_activity = SliceActivity(self._call)
        self._fields: fields.Fields = {"index": index}
        self._ticks = 0
        self._rare_at = 0.0
        self._link_checks = 0
        self._pids: set[int] = set()
        self._awaits_rates: Reading | None = None

    @property
    def handle(self) -> object:
        """None while the GPU is out of reach."""
        if not self._ticks:
            return None
        return self._call.handle

    def only_add_rates_to(self, reading: Reading) -> None:
        """Makes the next `read` cheap: it only completes this first one."""
        self._awaits_rates = reading

    def read(self) -> Reading:
        first, self._awaits_rates = self._awaits_rates, None
        try:
            if first and self._activity:
                self._activity.read()
                gpu = self._with_activity(first.gpu, slow_tick=True)
                return first._replace(gpu=gpu, taken_at=time.monotonic())
            if not self._ticks:
                self._open()
            reading = self._read()
        except GpuFailed as failure:
            self._ticks = 0
            self._poll_xids()
            return Reading(self.known.unread(str(failure), None), [], {}, time.monotonic())
        self._ticks += 1
        self.known = reading.gpu
        return reading

    def _open(self) -> None:
        call = self._call
        call.forget()
        call.handle = call.plain("nvmlDeviceGetHandleByIndex", self.known.index)
        if call.handle is None:
            raise GpuFailed(describe(call.error))
        self._update(fields.identity)
        self._fields["uuid"] = self._fields["uuid"] or self.known.uuid
        self.known = Gpu(**self._fields)
        if self._wanted.details:
            self._update(fields.maximums)
            self._activity = self._activity or ActivityCounters(call)
        if self._wanted.events:
            self._xids = self._xids or XidEvents(call)

    def _read(self) -> Reading:
        raised_xids = self._poll_xids()
        slow_tick = self._is_due(_SLOW_TICKS)
        rare_tick = slow_tick and time.monotonic() - self._rare_at >= _RARE_SECONDS
        if rare_tick or raised_xids or not self._ticks:
            self._read_rare()
        if slow_tick:
            self._read_slow()
        if self._is_due(_TEMPERATURE_TICKS):
            self._update(fields.temperature)
        if self._activity and (slow_tick or self._activity.reads < 2):
            self._activity.read()
        was_busy = bool(self._fields.get("utilization_percent"))
        self._read_load_and_memory()
        taken_at = time.monotonic()
        if self._wanted.details:
            self._follow_load(was_busy, slow_tick)
        return self._with_processes(slow_tick, taken_at)

    def _is_due(self, period: int) -> bool:
        """GPUs take turns, so that no tick has all their slow calls."""
        return not self._ticks or (self._ticks + self.known.index) % period == 0

    def _update(self, *groups: Group) -> None:
        for group in groups:
            self._fields.update(group(self._call))

    def _poll_xids(self) -> bool:
        if not self._xids:
            return False
        codes = self._xids.read()
        self.new_xids.extend(codes)
        return bool(codes)

    def _read_rare(self) -> None:
        self._rare_at = time.monotonic()
        self._update(fields.modes, fields.memory_faults, fields.recovery)
        if self._ticks and self._fields["mig_mode"] != self.known.mig_mode:
            self._call.forget()
        if self._wanted.details:
            self._update(fields.corrected_errors, fields.link)

    def _read_slow(self) -> None:
        self._update(fields.limit_and_fan)
        if self._wanted.details:
            self._update(fields.performance_state, fields.video)
        self._slices = []
        if self._fields["mig_mode"]:
            self._slices = find_slices(self._call, self._driver)

    def _read_load_and_memory(self) -> None:
        call = self._call
        self._update(fields.power_and_clock, fields.utilization)
        utilization_error = call.error
        memory = fields.memory(call)
        if utilization_error == call.error == UNKNOWN:
            raise GpuFailed(describe(UNKNOWN))
        has_none = memory.total is None and call.error in (0, NOT_SUPPORTED)
        name = self.known.name or ""
        self._fields.update(
            memory_used_bytes=memory.used,
            memory_total_bytes=memory.total,
            memory_reserved_bytes=memory.reserved,
            memory_shared=has_none and any(model in name for model in _INTEGRATED),
        )

    def _follow_load(self, was_busy: bool, slow_tick: bool) -> None:
        """A link's idle state must not pass for a slow link, nor a video job for an idle one."""
        if not self._fields["utilization_percent"]:
            self._link_checks = 0
            if was_busy and not slow_tick:
                self._update(fields.video)
        elif self._link_is_down() and (slow_tick or self._link_checks < _LINK_CHECKS):
            self._link_checks += 1
            self._update(fields.link)

    def _link_is_down(self) -> bool:
        for name in ("pcie_generation", "pcie_width"):
            current = self._fields[name]
            if current and current < (self._fields[name + "_max"] or 0):
                return True
        return False

    def _with_processes(self, slow_tick: bool, taken_at: float) -> Reading:
        gpu = Gpu(**self._fields)
        loads = {}
        if self._slices:
            instances, listing = self._read_slices(gpu)
            gpu = replace(gpu, instances=instances)
        else:
            listing = self._contexts.read(gpu.memory_used_bytes, slow_tick)
            unaccounted = unaccounted_bytes(gpu.memory_used_bytes, listing.contexts)
            gpu = replace(gpu, memory_unaccounted_bytes=unaccounted)
            if listing.contexts:
                loads = self._load.read(listing.contexts, gpu.utilization_percent)
        process_count = None
        if listing.contexts or not listing.error:
            process_count = len(listing.contexts)
        free = not listing.error and gpu_is_free(gpu, listing.contexts)
        gpu = replace(gpu, free=free, process_count=process_count, processes_error=listing.error)
        self._notice_departures(listing)
        return Reading(self._with_activity(gpu, slow_tick), listing.contexts, loads, taken_at)

    def _with_activity(self, gpu: Gpu, slow_tick: bool) -> Gpu:
        if not self._activity:
            return gpu
        rates = self._activity.values
        # The link's present generation may date from a rest, in which it drops.
        pcie = pcie_activity(rates, gpu.pcie_generation_max, gpu.pcie_width)
        instances = self._slice_activity.added_to(gpu.instances, slow_tick)
        return replace(gpu, **rates, pcie_activity_percent=pcie, instances=instances)

    def _read_slices(self, gpu: Gpu) -> tuple[tuple[Instance, ...], ProcessList]:
        instances = []
        contexts = []
        error = None
        for part in self._slices:
            instance, listing = part.read(is_usable(gpu))
            instances.append(instance)
            contexts += listing.contexts
            error = error or listing.error
        return tuple(instances), ProcessList(contexts, error)

    def _notice_departures(self, listing: ProcessList) -> None:
        """An Xid that has just killed a process belongs to the same sample as its end."""
        pids = {context.pid for context in listing.contexts}
        if self._pids - pids and self._poll_xids():
            self._rare_at = 0.0
        self._pids = pids
