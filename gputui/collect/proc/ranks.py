"""A process's rank, from the variables that launchers set."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec import Struct

Environment = Mapping[str, str]

LOCAL_RANK = "LOCAL_RANK"
_SLURM_RANK = "SLURM_PROCID"
# Each rank's variable, with the one for their number. Launchers nest, and their
# children inherit the outer ones' variables, so the innermost comes first.
_VARIABLES = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "PMIX_RANK": "SLURM_STEP_NUM_TASKS",
    _SLURM_RANK: "SLURM_STEP_NUM_TASKS",
    LOCAL_RANK: "WORLD_SIZE",
}
_MPI_NAMES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME")
_THIS_HOST = re.compile(r"localhost|127\.|0\.0\.0\.0|::1")
_MOST_DIGITS = 9


class LaunchRank(Struct, frozen=True):
    variable: str
    number: int
    total: int | None


def _number(environment: Environment, name: str) -> int | None:
    text = environment.get(name, "").strip()
    if text.isdecimal() and len(text) <= _MOST_DIGITS:
        return int(text)
    return None


def _is_a_rank(variable: str, total: int | None, environment: Environment) -> bool:
    if variable == LOCAL_RANK:  # all that Lightning sets; on the first node it is the rank
        return environment.get("NODE_RANK", "0") == "0"
    if variable == _SLURM_RANK and "SLURM_STEP_ID" not in environment:
        return environment.get("ENVIRONMENT") != "BATCH"  # a batch script calls itself task 0
    if variable in (_SLURM_RANK, "PMIX_RANK", "PMI_RANK"):
        return total != 1  # whatever srun starts has these
    return True


def rank_in(environment: Environment) -> LaunchRank | None:
    local_rank = _number(environment, LOCAL_RANK) or 0
    for variable, total_variable in _VARIABLES.items():
        if variable not in environment:
            continue
        number = _number(environment, variable)
        total = _number(environment, total_variable)
        # No rank is below its own local rank. This one was inherited, as from `srun --pty bash`.
        if number is None or number < local_rank:
            continue
        if _is_a_rank(variable, total, environment):
            return LaunchRank(variable, number, total)
    return None


def _meeting_point(environment: Environment, here: str) -> str | None:
    address = environment.get("MASTER_ADDR")
    port = environment.get("MASTER_PORT")
    if not address or not port:
        return None
    if _THIS_HOST.match(address):
        address = here
    return f"{address}:{port}"


def group_of(rank: LaunchRank, environment: Environment, job: str | None, here: str) -> str | None:
    """A name for the launch that is the same on every host, if the environment has one."""
    if rank.variable in ("RANK", LOCAL_RANK):
        if meeting_point := _meeting_point(environment, here):
            return f"master {meeting_point}"
        run = environment.get("TORCHELASTIC_RUN_ID", "none")
        if run != "none":
            return f"run {run}"
    elif rank.variable != _SLURM_RANK:
        for name in filter(None, map(environment.get, _MPI_NAMES)):
            return f"mpi {name}"
    if job is None:
        return None
    # Only srun's own ranks share a step: mpirun starts those on other hosts in a step that its own host is not in.
    if rank.variable == _SLURM_RANK and "SLURM_STEP_ID" in environment:
        return f"step {job}.{environment['SLURM_STEP_ID']}"
    return f"job {job}"
