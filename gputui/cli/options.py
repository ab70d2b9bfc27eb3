"""What the shared options mean."""

from __future__ import annotations

import os
from argparse import Namespace

from gputui.cli.parser import MYSELF
from gputui.draw.line import Look
from gputui.errors import BadUsage
from gputui.model import Snapshot
from gputui.query import Query, names_gpu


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


def check_gpu_names(query: Query, snapshot: Snapshot) -> None:
    for name in query.gpus:
        # A GPU that cannot be read has no UUID to match, and may well be the one that is meant.
        unnamed = not name.isdecimal() and any(gpu.uuid is None for gpu in snapshot.gpus)
        if not unnamed and not any(names_gpu(name, gpu) for gpu in snapshot.gpus):
            choices = ", ".join(str(gpu.index) for gpu in snapshot.gpus)
            raise BadUsage(f"-i/--id: there is no GPU '{name}' here. Choose from {choices}, or a UUID or bus id.")
