"""What to watch and how often, and the filters -u, -p, -j and -i."""

from __future__ import annotations

import os
import pwd
from argparse import ArgumentParser
from contextlib import suppress

from gputui.base.background import call_for_each
from gputui.base.errors import BadUsage
from gputui.cli import values
from gputui.cli.options.common import LookOptions, NotifyOptions, PatienceOptions, ProfileOptions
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
    add(
        "-j",
        "--job",
        metavar="IDS",
        type=values.jobs,
        action="extend",
        help="job ids, such as 8054170 or 123_4",
    )
    add(
        "-i",
        "--id",
        metavar="GPUS",
        type=values.gpus,
        action="extend",
        help="GPU indices such as 0-3, UUIDs or bus ids",
    )


def _is_account(name: str) -> bool:
    for spelling in (name, name.lower()):
        with suppress(KeyError):
            return bool(pwd.getpwnam(spelling))
    return False


def check_filters(query: Query, snapshot: Snapshot) -> None:
    """Refuses a user or a GPU that this node does not have."""
    _check_users(query, snapshot)
    for name in query.gpus:
        _check_gpu(name, snapshot)


def _check_users(query: Query, snapshot: Snapshot) -> None:
    """A directory service that is slow gets the benefit of the doubt."""
    present = sorted({process.user for process in snapshot.processes if process.user})
    absent = []
    for name in query.users:
        if not name.isdecimal() and name.lower() not in map(str.lower, present):
            absent.append(name)
    answers = call_for_each(_is_account, absent, _LOOK_UP_SECONDS)
    for name, exists in answers.items():
        if not exists:
            names = ", ".join(present) or "nobody"
            raise BadUsage(f"-u/--user: there is no user '{name}'. On the GPUs now: {names}.")


def _check_gpu(name: str, snapshot: Snapshot) -> None:
    for gpu in snapshot.gpus:
        # A GPU that cannot be read has no UUID to match, and may well be the one that is meant.
        may_be_meant = gpu.uuid is None and not name.isdecimal()
        if may_be_meant or names_gpu(name, gpu):
            return
    choices = ", ".join(str(gpu.index) for gpu in snapshot.gpus)
    advice = f"Choose from {choices}, or a UUID or bus id."
    raise BadUsage(f"-i/--id: there is no GPU '{name}' here. {advice}")


class SourceOptions(FilterOptions):
    interval: float
    host: list[str] | None
    remote_command: str | None
    demo: bool


class ListOptions(SourceOptions, LookOptions, PatienceOptions, NotifyOptions, ProfileOptions):
    """What the list of jobs needs, whether `gputui jobs` or plain `gputui` opens it."""

    readonly: bool
    no_bell: bool
    mouse: bool


def add_source_options(parser: ArgumentParser, interval: float = 1) -> None:
    add = parser.add_argument
    values.add_interval_option(parser, interval)
    add(
        "--host",
        metavar="HOSTS",
        action="append",
        help="watch these over ssh, such as 'gpu[01-04],box'",
    )
    add("--remote-command", metavar="COMMAND", help="how to start gputui on other hosts")
    add("--demo", action="store_true", help="use a simulated node")
