"""Running Slurm's commands."""

from __future__ import annotations

import os
import shutil
import subprocess

from gputui.base.errors import Failure
from gputui.base.text import clean

WATCHER_NAME = "--job-name=gputui"  # of the step that we start in a job
TIMEOUT_SECONDS = 10.0
BRIEF_SECONDS = 3.0  # for an answer that we can do without
_FLAG_PREFIXES = ("SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_", "SACCT_", "SINFO_")
_KEPT_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_PLAIN_OUTPUT = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}  # no array's list is cut short


class SlurmUnreachable(Failure):
    """Slurm is missing, slow or down, which says nothing about any job."""


def is_installed() -> bool:
    return shutil.which("squeue") is not None


def environment() -> dict[str, str]:
    """Ours, without the Slurm variables that its commands would take for flags."""
    kept = {}
    for name, value in os.environ.items():
        if name in _KEPT_SETTINGS or not name.startswith(_FLAG_PREFIXES):
            kept[name] = value
    return kept


def ask(command: list[str], timeout: float = TIMEOUT_SECONDS) -> str:
    """What the command prints, which is nothing for a job that Slurm does not know."""
    program = command[0]
    try:
        done = subprocess.run(
            command,
            env={**environment(), **_PLAIN_OUTPUT},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlurmUnreachable(f"Slurm did not answer {program} within {timeout:.0f} s") from None
    except OSError as error:
        raise SlurmUnreachable(f"cannot run {program}: {error.strerror}") from None
    errors = os.fsdecode(done.stderr).strip()
    if done.returncode and "Invalid job id" not in errors:
        last_line = errors.rpartition("\n")[2]
        raise SlurmUnreachable(f"Slurm cannot be reached: {clean(last_line)}")
    return os.fsdecode(done.stdout)
