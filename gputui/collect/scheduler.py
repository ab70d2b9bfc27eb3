"""Running Slurm's commands. Nothing here changes a job, and every call blocks."""

from __future__ import annotations

import os
import re
import subprocess
from typing import NamedTuple

from gputui.base.errors import Failure
from gputui.base.text import clean

TIMEOUT_SECONDS = 10.0
BRIEF_SECONDS = 3.0  # for an answer that we can do without
_NO_TIME_LIMIT = "365-00:00:00"  # what the backfill scheduler writes for UNLIMITED
_FLAG_PREFIXES = ("SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_")
_KEPT_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")


class Unreachable(Failure):
    """Slurm is missing, slow or down, which says nothing about any job."""


class JobFacts(NamedTuple):
    """The job's owner chose the two paths, so they are outside text, and may name any file."""

    stdout: str | None
    stderr: str | None
    start_time: float | None
    end_time: float | None  # None if the job has no time limit
    state: str | None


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
            env={**environment(), "SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"Slurm did not answer {program} within {timeout:.0f} s") from None
    except OSError as error:
        raise Unreachable(f"cannot run {program}: {error.strerror}") from None
    errors = os.fsdecode(done.stderr).strip()
    if done.returncode and "Invalid job id" not in errors:
        last_line = errors.rpartition("\n")[2]
        raise Unreachable(f"Slurm cannot be reached: {clean(last_line)}")
    return os.fsdecode(done.stdout)


def record_of(number: str, text: str) -> str:
    """One job's part of `scontrol show job`, which also lists the rest of its array."""
    for record in re.split(r"^(?=JobId=)", text, flags=re.MULTILINE):
        if record.startswith(f"JobId={number} "):
            return record
    return ""


def job_facts(job: str, timeout: float = BRIEF_SECONDS) -> JobFacts | None:
    """None if Slurm does not know a job of that number."""
    if not re.fullmatch("[0-9]{1,10}", job):
        return None
    record = record_of(job, ask(["scontrol", "show", "job", job], timeout))
    if not record:
        return None
    end_time = None
    limit = _field(record, r"RunTime=\S+ TimeLimit=(\d\S*)")
    if limit and limit != _NO_TIME_LIMIT:
        end_time = _time(record, r"StartTime=\S+ EndTime=(\d+) ")
    return JobFacts(
        stdout=_field(record, "StdOut=(.+)"),
        stderr=_field(record, "StdErr=(.+)"),
        start_time=_time(record, r"StartTime=(\d+) "),
        end_time=end_time,
        state=_field(record, r"JobState=(\w+)"),
    )


def _field(record: str, start_of_line: str) -> str | None:
    found = re.search(f"^ +{start_of_line}", record, re.MULTILINE)
    if found is None:
        return None
    return found[1]


def _time(record: str, start_of_line: str) -> float | None:
    seconds = _field(record, start_of_line)
    if seconds is None:
        return None
    return float(seconds)
