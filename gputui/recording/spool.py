"""Lists that are kept in a temporary file, so that sorting or splitting a long stream takes little memory."""

from __future__ import annotations

import heapq
import io
import pickle
import tempfile
from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import IO, Any, Generic, NamedTuple, TypeVar

from zlib_ng import zlib_ng

from gputui.base.errors import Failure
from gputui.base.units import MIB

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_BATCH_ITEMS = 100


def scratch_file() -> IO[bytes]:
    """For spools. It reaches the disk only if they grow large."""
    return tempfile.SpooledTemporaryFile(MIB)


class _StoredItems(NamedTuple):
    lowest: Any  # by the spool's order
    offset: int
    size: int


class Spool(Generic[Item]):
    """Many spools can share one file. Only this process writes to it, so pickle is safe."""

    def __init__(self, file: IO[bytes], order: Callable[[Item], Any] = lambda _: 0) -> None:
        self.count = 0
        self._file = file
        self._order = order
        self._batches: list[_StoredItems] = []
        self._pending: list[Item] = []

    def append(self, item: Item) -> None:
        self.count += 1
        self._pending.append(item)
        if len(self._pending) == _BATCH_ITEMS:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        data = zlib_ng.compress(pickle.dumps(self._pending), 1)
        try:
            offset = self._file.seek(0, io.SEEK_END)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            problem = f"cannot write a temporary file: {error.strerror}"
            raise Failure(f"{problem}. Set TMPDIR to a folder with room.") from None
        self._batches.append(_StoredItems(min(map(self._order, self._pending)), offset, len(data)))
        self._pending = []

    def __iter__(self) -> Iterator[Item]:
        self.flush()
        return chain.from_iterable(map(self._load, self._batches))

    def in_order(self) -> Iterator[Item]:
        """Holds only the batches that overlap. No two items may be equal in the order."""
        self.flush()
        held: list[tuple[Any, Item]] = []
        for batch in sorted(self._batches):
            while held and held[0][0] < batch.lowest:
                yield heapq.heappop(held)[1]
            for item in self._load(batch):
                heapq.heappush(held, (self._order(item), item))
        while held:
            yield heapq.heappop(held)[1]

    def _load(self, batch: _StoredItems) -> list[Item]:
        self._file.seek(batch.offset)
        items: list[Item] = pickle.loads(zlib_ng.decompress(self._file.read(batch.size)))
        return items


def grouped(
    pairs: Iterator[tuple[Key, Item]], file: IO[bytes]
) -> Iterator[tuple[Key, Iterator[Item]]]:
    """Each key with its items, which must be read to their end before the next key is asked for.

    Most streams have one key, so the first key's items pass straight through.
    """
    first = next(pairs, None)
    if first is None:
        return
    others: dict[Key, Spool[Item]] = {}

    def of_first_key() -> Iterator[Item]:
        for key, item in chain([first], pairs):
            if key == first[0]:
                yield item
                continue
            if key not in others:
                others[key] = Spool(file)
            others[key].append(item)

    yield first[0], of_first_key()
    for key, spool in others.items():
        yield key, iter(spool)
