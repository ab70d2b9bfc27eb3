"""-u, -p, -j and -i."""

from __future__ import annotations

import os
import pwd
from argparse import ArgumentParser
from contextlib import suppress

from gputui.base.background import BackgroundCalls
from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.model.query import Query, names_gpu
from gputui.model.snapshot import Snapshot

_MYSELF = "\0"  # what a bare -u stands for; no argument can hold it
_LOOK_UP_SECONDS = 0.3


class FilterOptions:
    user: list[str] | None
    pid: list[str] | None
    job: list[str] | None
    id: list[str] | None

    def query(self, by_uid: bool = False) -> Query:
        """Your uid may differ on another host, so a bare -u becomes a number only if `by_uid`."""
        users = self.user or []
        mine = set(users) == {_MYSELF} and not by_uid
        if mine:
            users = []
        return Query(
            users=tuple(user.replace(_MYSELF, str(os.getuid())) for user in users),
            pids=tuple(map(int, self.pid or ())),
            jobs=tuple(self.job or ()),
            gpus=tuple(self.id or ()),
            mine=mine,
        )


def add_filter_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("filters, each a comma-separated list").add_argument
    add(
        "-u",
        "--user",
        metavar="NAMES",
        nargs="?",
        const=[_MYSELF],
        type=values.users,
        action="extend",
        help="names or uids; alone, it means you",
    )
    add("-p", "--pid", metavar="PIDS", type=values.pids, action="extend", help="process ids")
    add("-j", "--job", metavar="IDS", type=values.jobs, action="extend", help="job ids, such as 8054170 or 123_4")
    add("-i", "--id", metavar="GPUS", type=values.gpus, action="extend", help="GPU indices, UUIDs or bus ids")


def _is_account(name: str) -> bool:
    for spelling in (name, name.lower()):
        with suppress(KeyError):
            return bool(pwd.getpwnam(spelling))
    return False


def check_filters(query: Query, snapshot: Snapshot) -> None:
    """Refuses a user or a GPU that this node does not have. A directory service that is slow gets the benefit."""
    present = sorted({process.user for process in snapshot.processes if process.user})
    absent = [name for name in query.users if not name.isdecimal() and name.lower() not in map(str.lower, present)]
    for name, exists in BackgroundCalls(_is_account).gather(absent, _LOOK_UP_SECONDS).items():
        if not exists:
            raise BadUsage(f"-u/--user: there is no user '{name}'. On the GPUs now: {', '.join(present) or 'nobody'}.")
    for name in query.gpus:
        # A GPU that cannot be read has no UUID to match, and may well be the one that is meant.
        unnamed = not name.isdecimal() and any(gpu.uuid is None for gpu in snapshot.gpus)
        if not unnamed and not any(names_gpu(name, gpu) for gpu in snapshot.gpus):
            choices = ", ".join(str(gpu.index) for gpu in snapshot.gpus)
            raise BadUsage(f"-i/--id: there is no GPU '{name}' here. Choose from {choices}, or a UUID or bus id.")
