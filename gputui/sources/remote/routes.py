"""The command lines that start gputui on another node."""

from __future__ import annotations

import os
import shlex
import sys
from typing import NamedTuple

from gputui.sources.slurm.scheduler import Share

NOT_INSTALLED = 127
_SSH_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=8",
    "ServerAliveInterval=5",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # uses a shared connection that exists, and leaves none behind
    "RemoteCommand=none",
)


class Target(NamedTuple):
    host: str
    routes: tuple[list[str], ...]  # the later ones are for when the earlier are refused


def _own_path() -> str:
    started_as = os.path.abspath(sys.argv[0])
    return started_as if os.path.basename(started_as) == "gputui" else os.path.join(sys.prefix, "bin", "gputui")


def _agent(interval: float, remote_command: str | None, *options: str) -> list[str]:
    own = shlex.quote(_own_path())
    script = f'if [ -x {own} ]; then exec {own} "$@"; else exec gputui "$@"; fi'
    arguments = ["--json", "--follow", f"--interval={interval:g}", "--attached", *options]
    return ["sh", "-c", f'{remote_command} "$@"' if remote_command else script, "sh", *arguments]


def _ssh(host: str, command: list[str]) -> list[str]:
    options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
    return ["ssh", "-T", "-x", *options, "--", host, shlex.join(command)]


def host_target(host: str, interval: float, remote_command: str | None) -> Target:
    return Target(host, (_ssh(host, _agent(interval, remote_command)),))


def job_target(host: str, number: str, share: Share, interval: float, remote_command: str | None) -> Target:
    agent = _agent(interval, remote_command, f"--job={number}", f"--given={','.join(map(str, share.indices))}")
    # One srun for each node, since one for all would mix their lines. Only --gpus suits every kind of allocation.
    srun = ["srun", f"--jobid={number}", "--overlap", "-N1", "-n1", f"--nodelist={host}", "--job-name=gputui"]
    srun += [*([f"--gpus={share.gpus}"] if share.gpus else []), "--immediate=10", "--export=ALL"]
    return Target(host, ([*srun, *agent], _ssh(host, agent)))
