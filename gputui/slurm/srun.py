"""srun: how to start a step that stays out of a job's way, and which srun started a task."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import psutil

from gputui.base.text import without_domain
from gputui.slurm import commands
from gputui.slurm.commands import WATCHER_NAME
from gputui.slurm.facts import NodeShare
from gputui.slurm.squeue import SlurmJob

PORT_VARIABLE = "SLURM_SRUN_COMM_PORT"
# Before it, a step keeps its GPUs even with --overlap, and the job's next srun waits for them.
_SHARES_GPUS = (22, 5)
_HAS_EXTERNAL_LAUNCHER = (23, 11)
_BUSY_SECONDS = 2  # a step that overlaps has nothing to wait for


class SlurmVersion(NamedTuple):
    release: tuple[int, int]  # year and month
    text: str

    @property
    def shares_gpus(self) -> bool:
        return self.release >= _SHARES_GPUS


@cache
def version() -> SlurmVersion | None:
    """Of srun, which a controller is never older than."""
    try:
        return parse_version(commands.ask(["srun", "--version"]))
    except commands.SlurmUnreachable:
        return None


def parse_version(text: str) -> SlurmVersion | None:
    found = re.search(r"^slurm\S* ((\d+)\.(\d+)[\w.-]*)", text, re.MULTILINE)
    if found is None:
        return None
    return SlurmVersion((int(found[2]), int(found[3])), found[1])


def why_no_steps() -> str:
    """Empty where a step is harmless."""
    known = version()
    if known is None:
        return "srun is not used, since it did not give Slurm's version"
    if not known.shares_gpus:
        return f"srun is not used, since on Slurm {known.text} it would hold up the job"
    return ""


def step_commands(node: str, job: SlurmJob, share: NodeShare) -> list[list[str]]:
    """Ways to start a program beside the job, the likeliest first.

    Each is for one node, since one srun for all would mix their lines.
    """
    known = version()
    if known is None or not known.shares_gpus:
        return []
    srun = ["srun", f"--jobid={job.number}", "--overlap", "-N1", "-n1", f"--nodelist={node}"]
    if share.component.het_group is not None:
        srun.append(f"--het-group={share.component.het_group}")
    srun += [WATCHER_NAME, f"--immediate={_BUSY_SECONDS}", "--export=ALL"]
    if not share.gpu_count:
        return [srun]
    return [[*srun, request] for request in _gpu_requests(share.gpu_count, known.release)]


def _gpu_requests(count: int, release: tuple[int, int]) -> list[str]:
    """Each is refused for some allocations, or gives only the GPUs on the socket of the job's cores."""
    in_all = f"--gpus={count}"
    on_the_node = f"--gres=gpu:{count}"
    if release == _SHARES_GPUS:
        return [in_all, on_the_node]
    if release < _HAS_EXTERNAL_LAUNCHER:
        return [on_the_node, in_all]
    # Such a step takes no resources, and may use all that the job has on the node.
    return [on_the_node, "--external-launcher", in_all]


def sruns_among(pids: Iterable[int]) -> list[int]:
    return list(filter(_is_srun, pids))


def _is_srun(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/comm", "rb", buffering=0) as name:  # pathlib takes twice as long
            return name.read() == b"srun\n"
    except OSError:
        return False


def launcher_of(task_environment: Mapping[str, str], sruns: list[int]) -> int | None:
    """An srun that made its own job does not show the job's number, but its tasks know its port."""
    submitted_on = task_environment.get("SLURM_SUBMIT_HOST", "")
    if without_domain(submitted_on) != without_domain(socket.gethostname()):
        return None
    for srun in sruns:
        if task_environment.get(PORT_VARIABLE) in _ports_of(srun):
            return srun
    return None


def _ports_of(pid: int) -> list[str]:
    try:
        connections = psutil.Process(pid).net_connections("tcp")
    except psutil.Error:
        return []
    return [str(each.laddr.port) for each in connections if each.status == psutil.CONN_LISTEN]
