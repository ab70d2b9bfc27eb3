"""Keeps one user's waiters from being given the same GPU.

A job may need minutes to reach its GPU, which looks free until then. So a waiter writes down what
it was given, and the others pass that over until the job has started or is gone. The notes are in
a file, since the waiter itself ends before its job begins.
"""

from __future__ import annotations

import fcntl
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Optional

import msgspec

from gputui.base.background import BackgroundCalls

_LAUNCH_SECONDS = 120  # for the job to show itself, on the GPU or by naming it
_PAUSE_SECONDS = 10  # for a job that has shown itself to do so again
_SETTLING_SECONDS = 30  # on the GPU, for it to take its memory
_LONGEST_SECONDS = 3600  # a shell or an editor may inherit the name, and keep it for weeks

# Not TMPDIR or XDG_RUNTIME_DIR, which differ between a login, cron and a batch job.
_SHARED_FOLDER = Path("/tmp")
_LOCK_SECONDS = 2.0
_READ_SECONDS = 0.5
_UUID = re.compile(r"(?:GPU|MIG)-[\w/-]+")


class Reservation(msgspec.Struct):
    made_at: float
    expires_at: float  # unless its job is seen again
    earlier_users: frozenset[int]  # PIDs on the GPU when it was given
    earlier_mentions: frozenset[int]  # PIDs that named it even then
    used_since: Optional[float] = None

    def holds(self, now: float, users: frozenset[int], mentions: frozenset[int]) -> bool:
        """Also takes note of what is seen of the job."""
        if users - self.earlier_users:
            self.used_since = self.used_since or now
        else:
            self.used_since = None
        if self.used_since and now - self.used_since >= _SETTLING_SECONDS:
            return False
        if self.used_since or mentions - self.earlier_mentions:
            self.expires_at = now + _PAUSE_SECONDS
        return now < self.expires_at


class Turn:
    """One waiter's look at the reservations, during which no other can change them."""

    def __init__(
        self, saved: dict[str, Reservation], users: Mapping[str, frozenset[int]], now: float
    ) -> None:
        """`users` has the PIDs on each GPU that this waiter sees, by UUID."""
        self._users = users
        self._now = now
        self.reservations = {uuid: each for uuid, each in saved.items() if self._holds(uuid, each)}

    def reserve(self, uuids: Iterable[str]) -> None:
        now = self._now
        for uuid in uuids:
            users, mentions = self._users[uuid], self._mentions(uuid)
            self.reservations[uuid] = Reservation(now, now + _LAUNCH_SECONDS, users, mentions)

    def _holds(self, uuid: str, reservation: Reservation) -> bool:
        if abs(self._now - reservation.made_at) >= _LONGEST_SECONDS:  # the clock may be set back
            return False
        if uuid not in self._users:
            return True  # for a waiter that sees this GPU to decide
        return reservation.holds(self._now, self._users[uuid], self._mentions(uuid))

    def _mentions(self, uuid: str) -> frozenset[int]:
        return frozenset(pid for pid, uuids in self._named_by_pid.items() if uuid in uuids)

    @cached_property
    def _named_by_pid(self) -> dict[int, list[str]]:
        pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
        return _reads.gather(pids, _READ_SECONDS)


def _uuids_named_by(pid: int) -> list[str]:
    """In the environment or command line of one of the user's own processes, unless it is a waiter."""
    folder = Path(f"/proc/{pid}")
    with suppress(OSError):
        if folder.stat().st_uid == os.geteuid():
            command = (folder / "cmdline").read_bytes()
            if b"gputui\0free\0" not in command:
                return _UUID.findall(os.fsdecode(command + (folder / "environ").read_bytes()))
    return []


# Reading a process blocks for as long as it is stuck in the driver.
_reads = BackgroundCalls(_uuids_named_by)


@contextmanager
def take_turn(users: Mapping[str, frozenset[int]]) -> Iterator[Turn]:
    """Raises TimeoutError if another waiter is stopped in its turn, and OSError if /tmp is unusable."""
    folder = _own_folder()
    file = folder / "reservations.json"
    with _locked(folder):
        saved: dict[str, Reservation] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):  # a crash of the host may empty it
            saved = msgspec.json.decode(file.read_bytes(), type=dict[str, Reservation])
        turn = Turn(saved, users, time.time())
        yield turn
        if saved or turn.reservations:
            draft = folder / "draft"
            draft.write_bytes(msgspec.json.encode(turn.reservations))
            draft.replace(file)


def _own_folder() -> Path:
    """Anyone can take a name in /tmp first, so it is the first of a series that is really ours."""
    prefix = f"gputui-turns-{os.geteuid()}-"
    # An earlier name may have come free since our folder was made.
    existing = sorted(_SHARED_FOLDER.glob(prefix + "*"))
    if ours := list(filter(_is_private, existing)):
        return ours[0]
    numbers = count()
    while True:
        folder = _SHARED_FOLDER / f"{prefix}{next(numbers)}"
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            if _is_private(folder):  # another of our waiters has just made it
                return folder
        else:
            return folder


def _is_private(folder: Path) -> bool:
    try:
        found = folder.lstat()
    except FileNotFoundError:
        return False
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
    return is_ours and not found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The kernel frees the lock of a waiter that is killed."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    deadline = time.monotonic() + _LOCK_SECONDS
    try:
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
