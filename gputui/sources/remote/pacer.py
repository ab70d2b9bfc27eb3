"""Thins samples that arrive bunched, as after a hiccup, without losing a fault."""

from __future__ import annotations

import asyncio
import math
import time

from msgspec.structs import replace

from gputui.model.snapshot import Snapshot
from gputui.sources.source import Emit

_LEAST_GAP = 1 / 5  # of the interval
_MOST_XIDS = 64  # on one GPU in one sample


class Pacer:
    """A sample that comes too soon is held, and gives way to a later one, which takes its Xids."""

    def __init__(self, interval: float, deliver: Emit) -> None:
        self._gap = interval * _LEAST_GAP
        self._deliver = deliver
        self._due = -math.inf
        self._held: Snapshot | None = None

    def add(self, snapshot: Snapshot) -> bool:
        """False if it came too soon."""
        if self._held:
            self._held = _with_xids_of(self._held, snapshot)
            return False
        self._held = snapshot
        wait = self._due - time.monotonic()
        if wait > 0:
            asyncio.get_running_loop().call_later(wait, self.flush)
            return False
        self.flush()
        return True

    def flush(self) -> None:
        snapshot, self._held = self._held, None
        if snapshot:
            self._due = time.monotonic() + self._gap
            self._deliver(snapshot)


def _with_xids_of(earlier: Snapshot, later: Snapshot) -> Snapshot:
    raised = {gpu.index: gpu.xids for gpu in earlier.gpus if gpu.xids}
    if not raised:
        return later
    gpus = []
    for gpu in later.gpus:
        xids = raised.pop(gpu.index, ()) + gpu.xids
        distinct = tuple(dict.fromkeys(xids))
        gpus.append(replace(gpu, xids=distinct[:_MOST_XIDS]))
    if raised:  # on a GPU that the later sample lacks
        return earlier
    return replace(later, gpus=tuple(gpus))
