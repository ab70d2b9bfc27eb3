"""The MIG slices of a split GPU. The GPU itself answers only to root, but they answer to anyone."""

from __future__ import annotations

from typing import NamedTuple

from gputui.availability.free import slice_is_free
from gputui.collect.nvml import fields
from gputui.collect.nvml.calls import Calls, as_text, up_to
from gputui.collect.nvml.contexts import ContextReader, ProcessList
from gputui.collect.nvml.library import Driver
from gputui.model.gpu import Instance


class SliceReading(NamedTuple):
    instance: Instance
    listing: ProcessList


class Slice:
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


def slice_handles(call: Calls) -> dict[int, object]:
    """By index. Some indices are empty."""
    handles = {}
    for index in range(up_to(64, call("GetMaxMigDeviceCount")) or 0):
        handle = call("GetMigDeviceHandleByIndex", index)
        if handle is not None:
            handles[index] = handle
    return handles


def find_slices(call: Calls, driver: Driver) -> list[Slice]:
    slices = []
    for index, handle in slice_handles(call).items():
        slices.append(Slice(index, Calls(handle, call.timer), driver))
    return slices
