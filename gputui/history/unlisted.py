"""Whether something uses a GPU that lists no process, as in a container or in nvidia-smi's CSV."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gputui.history.gpu import GpuHistory
from gputui.history.timeline import Segment, State
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu


class UnlistedUse:
    def __init__(self, patience: float) -> None:
        self.is_in_use = False
        # Of memory with no load, on a GPU whose list of processes is known and empty.
        self.held_since: float | None = None
        self.held_samples = 0
        self._patience = patience
        self._loaded_at = -math.inf
        self._loaded_samples = 0  # of late
        self._resting_bytes = 0
        self._peak_bytes = 0
        self._level_since: float | None = None  # of what it held before any load showed a job
        self._level_bytes = 0

    def changes(self, gpu: Gpu, now: float) -> bool:
        """Takes a sample, and says whether the answer is now another."""
        was_in_use = self.is_in_use
        self.is_in_use = not gpu.process_count and self._is_used(gpu, now)
        if self.is_in_use or not leftover_bytes(gpu):
            self.held_since = None
            self.held_samples = 0
        else:
            self.held_since = self.held_since or now
            self.held_samples += 1
        if was_in_use:
            self._level_since = None
        else:
            self._note_level(gpu, now)
        return self.is_in_use != was_in_use

    def _is_used(self, gpu: Gpu, now: float) -> bool:
        memory = gpu.memory_used_bytes
        is_loaded = (gpu.utilization_percent or 0) >= thresholds.IN_USE_PERCENT
        if now - self._loaded_at >= self._patience * thresholds.LIGHT_WORK_PATIENCES:
            self._loaded_samples = 0
        if is_loaded:
            self._loaded_at = now
            self._loaded_samples += 1
        if gpu.process_count == 0:
            # The load of a process lingers for a sample after it ends, and memory with no load is a leftover.
            is_lasting = self._loaded_samples >= thresholds.LEAST_LOADED_SAMPLES
            return is_lasting or (self.is_in_use and is_loaded)
        if memory is None:
            return now - self._loaded_at < thresholds.WINDOW_PATIENCES * self._patience
        if self.is_in_use:
            self._peak_bytes = max(self._peak_bytes, memory)
            self._resting_bytes = memory
            return is_loaded or not self._was_let_go(memory)
        self._peak_bytes = memory
        self._resting_bytes = min(self._resting_bytes, memory)
        took_memory = memory - self._resting_bytes >= thresholds.MORE_THAN_A_CONTEXT_BYTES
        return is_loaded or took_memory

    def _was_let_go(self, memory: int) -> bool:
        """What a desktop holds may be most of a small job's peak."""
        if memory < thresholds.MORE_THAN_A_CONTEXT_BYTES:
            return memory < max(self._peak_bytes - thresholds.EMPTY_BYTES, thresholds.EMPTY_BYTES)
        return memory < self._peak_bytes * thresholds.LET_GO_SHARE

    def _note_level(self, gpu: Gpu, now: float) -> None:
        """A new program takes at least a context's worth, so less than that is the same one."""
        memory = gpu.memory_used_bytes or 0
        if memory < thresholds.CONTEXT_BYTES or gpu.process_count is not None:
            self._level_since = None
        elif (
            self._level_since is None or abs(memory - self._level_bytes) >= thresholds.CONTEXT_BYTES
        ):
            self._level_since = now
        self._level_bytes = memory

    def backfill(self, history: GpuHistory) -> Iterator[Segment]:
        """The samples in which it held its memory near 0%, before some load showed it to be a job."""
        if self._level_since is None:
            return
        for row in history.series.stretches(metrics.UTILIZATION):
            if not self._level_since <= row.end < history.last_seen:
                continue
            sample = Segment(State.WORKING, row.end, row.end, 1, row.seconds)
            sample.load_seconds = sample.utilization_seconds = row.integral
            sample.peak_load = row.high
            if not row.high:
                sample.state = State.PAUSED
                sample.paused_samples = 1
                sample.idle_seconds = row.seconds
            yield sample


def leftover_bytes(gpu: Gpu) -> int:
    """The memory in use on a GPU that is known to have no process, if it is more than a driver keeps."""
    if gpu.process_count != 0 or gpu.free or gpu.instances or gpu.memory_shared:
        return 0
    least = thresholds.LEFTOVER_BYTES
    if gpu.memory_reserved_bytes is None:
        least = thresholds.LEFTOVER_WITH_RESERVED_BYTES
    used = gpu.memory_used_bytes or 0
    return used if used >= least else 0
