"""The command lines that start gputui on another node."""

from __future__ import annotations

import os
import shlex
import sys
from typing import NamedTuple

_SSH_OPTIONS = (
    # OpenSSH before 7.6 has no RemoteCommand. Naming only that would cancel the user's own list.
    "IgnoreUnknown=*",
    "RemoteCommand=none",
    "BatchMode=yes",
    "ConnectTimeout=8",
    "ServerAliveInterval=5",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # uses a shared connection that exists, and leaves none behind
)


class Target(NamedTuple):
    host: str
    routes: tuple[list[str], ...]  # the later ones are for when the earlier are refused
    note: str = ""  # said after the reasons, if none of them works


class Launch(NamedTuple):
    """How the user wants gputui started there."""

    interval: float
    remote_command: str | None

    def agent(self, *options: str) -> list[str]:
        """Every release must understand these arguments."""
        arguments = ["--json", "--follow", f"--interval={self.interval:g}", "--attached", *options]
        return ["sh", "-c", self._script(), "sh", *arguments]

    def _script(self) -> str:
        if self.remote_command:
            return f'{self.remote_command} "$@"'
        own = shlex.quote(_own_path())
        return f'if [ -x {own} ]; then exec {own} "$@"; else exec gputui "$@"; fi'


def _own_path() -> str:
    started_as = os.path.abspath(sys.argv[0])
    if os.path.basename(started_as) == "gputui":
        return started_as
    return os.path.join(sys.prefix, "bin", "gputui")


def over_ssh(host: str, command: list[str]) -> list[str]:
    ssh = ["ssh", "-T", "-x"]
    for option in _SSH_OPTIONS:
        ssh += ["-o", option]
    return [*ssh, "--", host, shlex.join(command)]


def host_target(host: str, interval: float, remote_command: str | None) -> Target:
    agent = Launch(interval, remote_command).agent()
    return Target(host, (over_ssh(host, agent),))
