"""What the shared options mean."""

from __future__ import annotations

import os
import pwd
from argparse import Namespace
from contextlib import suppress

from gputui.cli.parser import MYSELF
from gputui.collect.errands import Errands
from gputui.draw.line import Look
from gputui.errors import BadUsage
from gputui.model import Snapshot
from gputui.query import Query, names_gpu

_LOOK_UP_SECONDS = 0.3


def look_of(options: Namespace) -> Look:
    return Look.of_terminal(options.ascii, options.no_color)


def query_of(options: Namespace, by_uid: bool = False) -> Query:
    """Your uid may differ on another host, so a bare -u becomes a number only if `by_uid`."""
    users = options.user or []
    mine = set(users) == {MYSELF} and not by_uid
    return Query(
        users=() if mine else tuple(str(os.getuid()) if user == MYSELF else user for user in users),
        pids=tuple(map(int, options.pid or ())),
        jobs=tuple(options.job or ()),
        gpus=tuple(options.id or ()),
        mine=mine,
    )


def _is_account(name: str) -> bool:
    for spelling in (name, name.lower()):
        with suppress(KeyError):
            return bool(pwd.getpwnam(spelling))
    return False


def check_filters(query: Query, snapshot: Snapshot) -> None:
    """Refuses a user or a GPU that this node does not have. A directory service that is slow gets the benefit."""
    present = sorted({process.user for process in snapshot.processes if process.user})
    absent = [name for name in query.users if not name.isdecimal() and name.lower() not in map(str.lower, present)]
    for name, exists in Errands(_is_account).gather(absent, _LOOK_UP_SECONDS).items():
        if not exists:
            raise BadUsage(f"-u/--user: there is no user '{name}'. On the GPUs now: {', '.join(present) or 'nobody'}.")
    for name in query.gpus:
        # A GPU that cannot be read has no UUID to match, and may well be the one that is meant.
        unnamed = not name.isdecimal() and any(gpu.uuid is None for gpu in snapshot.gpus)
        if not unnamed and not any(names_gpu(name, gpu) for gpu in snapshot.gpus):
            choices = ", ".join(str(gpu.index) for gpu in snapshot.gpus)
            raise BadUsage(f"-i/--id: there is no GPU '{name}' here. Choose from {choices}, or a UUID or bus id.")
