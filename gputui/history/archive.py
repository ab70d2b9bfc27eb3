"""Earlier snapshots, packed, so that the view can go back in time."""

from __future__ import annotations

import os
from array import array
from bisect import bisect_left, bisect_right
from typing import IO, NamedTuple

from zlib_ng import zlib_ng

from gputui.base.units import MIB
from gputui.model import packing
from gputui.model.snapshot import Snapshot

_BUDGET_BYTES = 6 * MIB
_MOST_SHARES = 12  # with more hosts than this, the budget grows
# GPUs and processes: enough to compress well, and few enough to unpack on a key press.
_BLOCK_ROWS = 600
_LEAST_BLOCK_ROWS = 120  # many hosts get smaller blocks, since each has one that is not yet packed
_LEVEL = 5  # packs 23% tighter than 2, in 17% more time


class _Spooled(NamedTuple):
    offset: int
    length: int


class _HostArchive:
    def __init__(self, spool: IO[bytes] | None) -> None:
        self.packed_bytes = 0
        self._spool = spool
        self._starts = array("d")  # of each block, and then of the open one
        self._blocks: list[bytes | _Spooled] = []
        self._open: list[Snapshot] = []
        self._open_rows = 0
        self._unpacked_block: object = None
        self._unpacked: list[Snapshot] = []

    def add(self, snapshot: Snapshot, block_rows: int) -> None:
        if self._open_rows >= block_rows:
            self._pack()
        if not self._open:
            self._starts.append(snapshot.time)
        self._open.append(snapshot)
        self._open_rows += packing.row_count(snapshot)

    def _pack(self) -> None:
        data = zlib_ng.compress(packing.pack(self._open), _LEVEL)
        if self._spool:
            self._blocks.append(_Spooled(self._spool.tell(), len(data)))
            self._spool.write(data)
            self._spool.flush()
        else:
            # zlib cut it out of a larger buffer. Keeping that, and not a copy, fragments the heap.
            self._blocks.append(bytes(memoryview(data)))
            self.packed_bytes += len(data)
        self._open = []
        self._open_rows = 0

    def thin(self) -> None:
        """Drops every other block of the older two thirds."""
        older = slice(1, len(self._blocks) * 2 // 3 + 1, 2)
        self.packed_bytes -= sum(map(len, self._blocks[older]))
        del self._blocks[older]
        del self._starts[older]

    def _block(self, number: int) -> list[Snapshot]:
        if number < 0:
            return []
        if number == len(self._blocks):
            return self._open
        block = self._blocks[number]
        if block is not self._unpacked_block:
            self._unpacked_block = block
            self._unpacked = packing.unpack(zlib_ng.decompress(self._data_of(block)))
        return self._unpacked

    def _data_of(self, block: bytes | _Spooled) -> bytes:
        if isinstance(block, bytes):
            return block
        assert self._spool
        return os.pread(self._spool.fileno(), block.length, block.offset)

    def at(self, moment: float) -> Snapshot | None:
        for snapshot in reversed(self._block(bisect_right(self._starts, moment) - 1)):
            if snapshot.time <= moment:
                return snapshot
        return None

    def after(self, moment: float) -> float | None:
        following = bisect_right(self._starts, moment)
        for snapshot in self._block(following - 1):
            if snapshot.time > moment:
                return snapshot.time
        if following < len(self._starts):
            return self._starts[following]
        return None

    def before(self, moment: float) -> float | None:
        for snapshot in reversed(self._block(bisect_left(self._starts, moment) - 1)):
            if snapshot.time < moment:
                return snapshot.time
        return None


class Archive:
    """With a spool file it keeps everything. Without one it thins the oldest, to a budget."""

    def __init__(self, spool: IO[bytes] | None = None) -> None:
        self._spool = spool
        self._hosts: dict[str, _HostArchive] = {}

    def add(self, snapshot: Snapshot) -> None:
        if snapshot.host not in self._hosts:
            self._hosts[snapshot.host] = _HostArchive(self._spool)
        host = self._hosts[snapshot.host]
        host.add(snapshot, max(_BLOCK_ROWS // len(self._hosts), _LEAST_BLOCK_ROWS))
        if host.packed_bytes > _BUDGET_BYTES / min(len(self._hosts), _MOST_SHARES):
            host.thin()

    def at(self, moment: float) -> list[Snapshot]:
        """Each host as it was then; none in a gap."""
        snapshots = []
        for host in self._hosts.values():
            snapshot = host.at(moment)
            if snapshot and moment - snapshot.time <= snapshot.gap_seconds:
                snapshots.append(snapshot)
        return snapshots

    def step(self, moment: float, forward: bool) -> float | None:
        """The time of the neighbouring sample, of a host that was on screen if it has one."""
        on_screen = [self._hosts[snapshot.host] for snapshot in self.at(moment)[:1]]
        every_host = list(self._hosts.values())
        return _nearest(on_screen, moment, forward) or _nearest(every_host, moment, forward)


def _nearest(hosts: list[_HostArchive], moment: float, forward: bool) -> float | None:
    if forward:
        return min(filter(None, (host.after(moment) for host in hosts)), default=None)
    return max(filter(None, (host.before(moment) for host in hosts)), default=None)
