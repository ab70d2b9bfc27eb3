"""Which devices this process can see, for the fewest calls."""

from __future__ import annotations

from contextlib import suppress

from gputui.collect.nvml import library
from gputui.collect.nvml.calls import Calls, GpuFailed, as_text
from gputui.collect.nvml.slices import slice_handles


def visible_uuids() -> list[str | None]:
    """Of each GPU, followed by those of its MIG slices. None is a GPU that cannot be read."""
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
