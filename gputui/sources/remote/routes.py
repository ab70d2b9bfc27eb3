"""The command lines that start gputui on another node."""

from __future__ import annotations

import os
import shlex
import sys
from typing import NamedTuple

from gputui.sources.remote.agent import PROTOCOL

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


class HostRoutes(NamedTuple):
    host: str
    routes: tuple[list[str], ...]  # the later ones are for when the earlier are refused
    note: str = ""  # said after the reasons, if none of them works
    gpu_count: int = 0  # that a route has to show


class AgentCommand(NamedTuple):
    """How the user wants gputui started there."""

    interval: float
    remote_command: str | None

    def words(self, *options: str) -> list[str]:
        arguments = ["--json", "--follow", f"--interval={self.interval:g}", "--attached"]
        arguments += [f"--protocol={PROTOCOL}", *options]
        return ["sh", "-c", self._script(), "sh", *arguments]

    def _script(self) -> str:
        if self.remote_command:
            return f'{self.remote_command} "$@"'
        own = shlex.quote(own_path())
        return f'if [ -x {own} ]; then exec {own} "$@"; else exec gputui "$@"; fi'


def own_path() -> str:
    started_as = os.path.abspath(sys.argv[0])
    if os.path.basename(started_as) == "gputui":
        return started_as
    return os.path.join(sys.prefix, "bin", "gputui")


def over_ssh(host: str, command: list[str]) -> list[str]:
    ssh = ["ssh", "-T", "-x"]
    for option in _SSH_OPTIONS:
        ssh += ["-o", option]
    return [*ssh, "--", host, shlex.join(command)]


def host_target(host: str, interval: float, remote_command: str | None) -> HostRoutes:
    agent = AgentCommand(interval, remote_command).words()
    return HostRoutes(host, (over_ssh(host, agent),))
