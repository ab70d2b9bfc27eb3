"""The MIG slices of a split GPU. The GPU itself answers only to root, but they answer to anyone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gputui.availability.free import slice_is_free
from gputui.collect.nvml import fields
from gputui.collect.nvml.calls import Calls, as_text, up_to
from gputui.collect.nvml.contexts import ContextReader, ProcessList
from gputui.collect.nvml.counters import ActivityCounters
from gputui.collect.nvml.library import Driver
from gputui.model.gpu import Instance


class SliceReading(NamedTuple):
    instance: Instance
    listing: ProcessList


class SliceReader:
    def __init__(self, index: int, call: Calls, driver: Driver) -> None:
        self._index = index
        self._call = call
        self._uuid = as_text(call("GetUUID"))
        self._name = as_text(call("GetName"))
        self._gpu_instance = call("GetGpuInstanceId")
        self._contexts = ContextReader(call, driver, index)

    def read(self, gpu_is_usable: bool) -> SliceReading:
        memory = fields.memory(self._call)
        listing = self._contexts.read(memory.used, every_list=False)
        process_count = None
        if not listing.error:
            process_count = len(listing.contexts)
        instance = Instance(
            self._index,
            self._uuid,
            self._name,
            self._gpu_instance,
            memory_used_bytes=memory.used,
            memory_total_bytes=memory.total,
            process_count=process_count,
            free=gpu_is_usable
            and not listing.error
            and slice_is_free(self._name, memory.used, listing.contexts),
        )
        return SliceReading(instance, listing)


class SliceActivity:
    """The utilization and pipes of a GPU's slices, which are asked of the GPU itself."""

    def __init__(self, call: Calls) -> None:
        self._call = call
        self._counters: dict[int, ActivityCounters] = {}  # by GPU instance

    def added_to(self, instances: Sequence[Instance], slow_tick: bool) -> tuple[Instance, ...]:
        # The driver cannot tell apart the slices that share a GPU instance.
        sharing = Counter(part.gpu_instance for part in instances)
        completed = []
        for part in instances:
            if part.gpu_instance is not None and sharing[part.gpu_instance] == 1:
                values = self._read(part.gpu_instance, not part.free, slow_tick)
                part = replace(part, **values)
            completed.append(part)
        return tuple(completed)

    def _read(self, gpu_instance: int, is_in_use: bool, slow_tick: bool) -> dict[str, int]:
        """A slice in use is read on every tick, since it has no other figure of load."""
        if gpu_instance not in self._counters:
            self._counters[gpu_instance] = ActivityCounters(self._call, gpu_instance)
        counters = self._counters[gpu_instance]
        may_work = is_in_use or counters.values.get("utilization_percent")
        if slow_tick or counters.reads < 2 or (may_work and counters.has_sample):
            counters.read()
        return counters.values


def slice_handles(call: Calls) -> dict[int, object]:
    """By index. Some indices are empty."""
    handles = {}
    for index in range(up_to(64, call("GetMaxMigDeviceCount")) or 0):
        handle = call("GetMigDeviceHandleByIndex", index)
        if handle is not None:
            handles[index] = handle
    return handles


def find_slices(call: Calls, driver: Driver) -> list[SliceReader]:
    slices = []
    for index, handle in slice_handles(call).items():
        slices.append(SliceReader(index, Calls(handle, call.timer), driver))
    return slices
