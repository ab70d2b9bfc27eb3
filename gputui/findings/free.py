"""Which GPUs are free, best first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gputui.findings.speed import slowdowns
from gputui.model.gpu import Gpu
from gputui.model.query import names_gpu
from gputui.model.snapshot import Snapshot


class Offer(NamedTuple):
    """Sorts best first: free, then whole, then least busy, then roomiest."""

    in_use: bool
    is_slice: bool
    utilization: float
    negative_room: int
    place: int
    uuid: str


def _is_sound(gpu: Gpu) -> bool:
    faulty = gpu.error or gpu.stale_seconds or gpu.remap_pending or gpu.remap_failed or gpu.ecc_uncorrected or gpu.xids
    return not faulty and not slowdowns(gpu) and gpu.compute_mode != "prohibited"


def _candidates(gpu: Gpu, allowed: list[str] | None) -> Iterator[tuple[str | None, bool, int | None]]:
    """The UUID of the GPU or of each slice that we may use, whether it is free, and its room."""
    whole = Gpu(gpu.index, gpu.uuid, bus_id=gpu.bus_id)
    may_use_whole = allowed is None or any(names_gpu(name, whole) for name in allowed)
    if not gpu.mig_mode and may_use_whole:
        yield gpu.uuid, gpu.free, gpu.memory_free_bytes
    offered = set()
    for part in gpu.instances:
        named = any((part.uuid or "").casefold().startswith(name.casefold()) for name in allowed or ())
        # Compute instances of one GPU instance share its memory.
        if (may_use_whole or named) and (part.gpu_instance is None or part.gpu_instance not in offered):
            offered.add(part.gpu_instance)
            used, total = part.memory_used_bytes, part.memory_total_bytes
            yield part.uuid, part.free, None if used is None or total is None else total - used


def offers(snapshot: Snapshot, memory: int | None, allowed: list[str] | None) -> list[str]:
    found: list[Offer] = []
    for gpu in filter(_is_sound, snapshot.gpus):
        for uuid, free, room in _candidates(gpu, allowed):
            roomy = memory is not None and room is not None and room >= memory
            if uuid and (free if memory is None else roomy and (free or gpu.compute_mode != "exclusive")):
                found.append(
                    Offer(not free, bool(gpu.mig_mode), gpu.utilization_percent or 0, -(room or 0), len(found), uuid)
                )
    return [offer.uuid for offer in sorted(found)]
