"""The srun processes of this host. What a step's tasks print passes through the one that started them."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Mapping

import psutil

from gputui.collect.proc.files import read_text

PORT_VARIABLE = "SLURM_SRUN_COMM_PORT"


def sruns_among(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if read_text(f"/proc/{pid}/comm") == "srun\n"]


def launcher_of(task_environment: Mapping[str, str], sruns: list[int]) -> int | None:
    """An srun that made its own job does not show the job's number, but its tasks know its port."""
    submitted_on = task_environment.get("SLURM_SUBMIT_HOST", "")
    if _short_name(submitted_on) != _short_name(socket.gethostname()):
        return None
    for srun in sruns:
        if task_environment.get(PORT_VARIABLE) in _ports_of(srun):
            return srun
    return None


def _short_name(host: str) -> str:
    return host.partition(".")[0]


def _ports_of(pid: int) -> list[str]:
    try:
        connections = psutil.Process(pid).net_connections("tcp")
    except psutil.Error:
        return []
    return [str(each.laddr.port) for each in connections if each.status == psutil.CONN_LISTEN]
