"""Earlier snapshots, packed, so that the view can go back in time."""

from __future__ import annotations

import os
import pickle
import zlib
from array import array
from bisect import bisect_left, bisect_right
from typing import IO

from gputui.base.units import MIB
from gputui.model.snapshot import Snapshot

_BUDGET_BYTES = 12 * MIB
_BLOCK_ROWS = 600  # GPUs and processes; enough to compress well, and few enough to unpack on a key press


class _HostArchive:
    def __init__(self, spool: IO[bytes] | None) -> None:
        self.packed_bytes = 0
        self._spool = spool
        self._starts = array("d")
        self._blocks: list[bytes | tuple[int, int]] = []  # the data, or its place in the spool
        self._open: list[Snapshot] = []
        self._open_rows = 0
        self._unpacked: tuple[object, list[Snapshot]] = (None, [])

    def add(self, snapshot: Snapshot) -> None:
        if self._open_rows >= _BLOCK_ROWS:
            self._pack()
        if not self._open:
            self._starts.append(snapshot.time)
        self._open.append(snapshot)
        self._open_rows += 1 + len(snapshot.gpus) + len(snapshot.processes)

    def _pack(self) -> None:
        data = zlib.compress(pickle.dumps(self._open, pickle.HIGHEST_PROTOCOL), 1)
        if self._spool:
            self._blocks.append((self._spool.tell(), len(data)))
            self._spool.write(data)
            self._spool.flush()
        else:
            self._blocks.append(data)
            self.packed_bytes += len(data)
        self._open, self._open_rows = [], 0

    def thin(self) -> None:
        older = slice(1, len(self._blocks) * 2 // 3 + 1, 2)
        self.packed_bytes -= sum(map(len, self._blocks[older]))
        del self._blocks[older], self._starts[older]

    def _block(self, number: int) -> list[Snapshot]:
        if not 0 <= number < len(self._blocks):
            return self._open if number == len(self._blocks) else []
        block = self._blocks[number]
        if self._unpacked[0] is not block:
            if isinstance(block, tuple):
                assert self._spool
                data = os.pread(self._spool.fileno(), block[1], block[0])
            else:
                data = block
            self._unpacked = (block, pickle.loads(zlib.decompress(data)))
        return self._unpacked[1]

    def at(self, moment: float) -> Snapshot | None:
        block = self._block(bisect_right(self._starts, moment) - 1)
        return next((snapshot for snapshot in reversed(block) if snapshot.time <= moment), None)

    def after(self, moment: float) -> float | None:
        following = bisect_right(self._starts, moment)
        later = [s.time for s in self._block(following - 1) if s.time > moment]
        return min([*later, *self._starts[following : following + 1]], default=None)

    def before(self, moment: float) -> float | None:
        block = self._block(bisect_left(self._starts, moment) - 1)
        return max((snapshot.time for snapshot in block if snapshot.time < moment), default=None)


class Archive:
    """With a spool file it keeps everything. Without one it thins the oldest to stay within a budget."""

    def __init__(self, spool: IO[bytes] | None = None) -> None:
        self._spool = spool
        self._hosts: dict[str, _HostArchive] = {}

    def add(self, snapshot: Snapshot) -> None:
        if snapshot.host not in self._hosts:
            self._hosts[snapshot.host] = _HostArchive(self._spool)
        host = self._hosts[snapshot.host]
        host.add(snapshot)
        if host.packed_bytes > _BUDGET_BYTES / min(len(self._hosts), 12):
            host.thin()

    def at(self, moment: float) -> list[Snapshot]:
        """Each host as it was then; none in a gap."""
        snapshots = filter(None, (host.at(moment) for host in self._hosts.values()))
        return [snapshot for snapshot in snapshots if moment - snapshot.time <= snapshot.gap_seconds]

    def step(self, moment: float, forward: bool) -> float | None:
        """The time of the neighbouring sample, of a host that was on screen if it has one."""
        present = [self._hosts[snapshot.host] for snapshot in self.at(moment)[:1]]
        for hosts in (present, list(self._hosts.values())):
            times = [t for host in hosts if (t := host.after(moment) if forward else host.before(moment))]
            if times:
                return min(times) if forward else max(times)
        return None
