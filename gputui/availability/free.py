"""Whether a GPU or a MIG slice is free, which means that a new job could use it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol

from gputui.model import thresholds
from gputui.model.gpu import Gpu
from gputui.model.job import only_draws

_MOST_UNITS = 7


class GpuClient(Protocol):
    """A process as the driver lists it."""

    @property
    def type(self) -> str: ...

    @property
    def memory_bytes(self) -> int | None: ...


def is_usable(gpu: Gpu) -> bool:
    return not gpu.has_fault and gpu.compute_mode != "prohibited"


def gpu_is_free(gpu: Gpu, clients: Sequence[GpuClient]) -> bool:
    if gpu.mig_mode or not is_usable(gpu) or any(map(_may_compute, clients)):
        return False
    if gpu.compute_mode == "exclusive" and any(client.type != "G" for client in clients):
        return False
    used = gpu.memory_used_bytes
    if gpu.memory_shared:
        used = 0  # the host's memory says nothing about the GPU
    if used is None:
        return False
    if any("G" in client.type for client in clients):
        return _has_only_a_desktop(gpu, used)
    return not gpu.utilization_percent and used <= thresholds.EMPTY_BYTES


def slice_is_free(name: str | None, used_bytes: int | None, clients: Sequence[GpuClient]) -> bool:
    if used_bytes is None or any(map(_may_compute, clients)):
        return False
    units = _MOST_UNITS
    if profile := re.search(r"(\d)g\.\d+gb", name or ""):
        units = int(profile[1])
    return used_bytes <= max(units * thresholds.IDLE_BYTES_A_UNIT, thresholds.EMPTY_BYTES)


def _may_compute(client: GpuClient) -> bool:
    # Some drivers list a process on every GPU, with no memory on those that it does not use.
    return client.memory_bytes != 0 and not only_draws(client.type, client.memory_bytes)


def _has_only_a_desktop(gpu: Gpu, used: int) -> bool:
    if (gpu.utilization_percent or 0) > thresholds.DESKTOP_MOST_PERCENT:
        return False
    if (gpu.memory_unaccounted_bytes or 0) > thresholds.DESKTOP_UNLISTED_BYTES:
        return False
    share = (gpu.memory_total_bytes or 0) * thresholds.DESKTOP_MOST_SHARE
    return used <= min(share, thresholds.DESKTOP_MOST_BYTES)
