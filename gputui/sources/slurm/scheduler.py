"""Questions for the scheduler. Nothing here changes a job."""

from __future__ import annotations

import os
import re
import subprocess
import time
from typing import NamedTuple

from gputui.base import units
from gputui.base.errors import Failure
from gputui.base.hostlist import expand
from gputui.base.text import clean

TIMEOUT_SECONDS = 10.0
_KEPT_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_FORMAT = "%i|%A|%T|%U|%u|%M|%l|%N|%j"  # the name comes last, since it may hold a |


class Unreachable(Failure):
    pass


class Job(NamedTuple):
    id: str  # as users see it: 123_4
    number: str  # as srun and cgroups want it
    state: str
    uid: str
    user: str
    started: float
    limit: str
    nodes: str
    name: str

    @property
    def is_running(self) -> bool:
        return self.state == "RUNNING"

    def describe(self) -> str:
        limit = f" of {self.limit}" if self.limit else ""
        return f"job {self.id} {self.name[:24]}  {units.age(time.time() - self.started)}{limit}"


class Share(NamedTuple):
    """A job's GPUs on one node."""

    gpus: int
    indices: tuple[int, ...]


def environment() -> dict[str, str]:
    """Inherited Slurm variables act as flags."""
    flags = ("SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_")
    return {name: value for name, value in os.environ.items() if name in _KEPT_SETTINGS or not name.startswith(flags)}


def _run(command: list[str], timeout: float) -> str:
    try:
        done = subprocess.run(
            command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"Slurm did not answer {command[0]} within {timeout:.0f} s") from None
    except OSError as error:
        raise Unreachable(f"cannot run {command[0]}: {error.strerror}") from None
    error_text = os.fsdecode(done.stderr).strip()
    if done.returncode and "Invalid job id" not in error_text:
        raise Unreachable("Slurm cannot be reached: " + clean(error_text.rpartition("\n")[2]))
    return os.fsdecode(done.stdout)


def _seconds(text: str) -> int | None:
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    return sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1))) if found else None


def _squeue(options: list[str], timeout: float) -> list[Job]:
    jobs = []
    for line in _run(["squeue", "--noheader", f"--format={_FORMAT}", *options], timeout).split("\n"):
        if len(parts := clean(line).split("|", 8)) == 9 and parts[1].isdecimal():
            shown, number, state, uid, user, elapsed, limit, nodes, name = parts
            started, allowed = time.time() - (_seconds(elapsed) or 0), _seconds(limit)
            jobs.append(
                Job(shown, number, state, uid, user, started, units.duration(allowed) if allowed else "", nodes, name)
            )
    return jobs


def find(job_id: str, timeout: float = TIMEOUT_SECONDS) -> list[Job]:
    """Several for an array's own number, and none for a job that Slurm does not know."""
    if not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", job_id):
        return []
    return _squeue(["--states=all", f"--jobs={job_id}"], timeout)


def my_running_jobs(timeout: float = TIMEOUT_SECONDS) -> list[Job]:
    return _squeue(["--states=RUNNING", f"--user={os.getuid()}"], timeout)


def parse_shares(text: str, number: str) -> dict[str, Share]:
    record = next(
        (part for part in re.split(r"^(?=JobId=)", text, flags=re.M) if part.startswith(f"JobId={number} ")), ""
    )
    shares = {}
    for nodes, resources in re.findall(r"^ +Nodes=(\S+) .*?GRES(?:_IDX)?=(\S*)", record, re.M):
        count = 0
        indices: list[int] = []
        for name, detail in re.findall(r"(?:^|,)(gpu[^(,]*)\(([^)]*)\)", resources):
            if detail.startswith("IDX:"):
                ranges = re.findall(r"(\d+)(?:-(\d+))?", detail)
                found = [index for low, high in ranges for index in range(int(low), int(high or low) + 1)]
                count, indices = count + len(found), indices + found
            elif amount := re.search(r"CNT:(\d+)", detail) or re.search(r":(\d+)$", name):
                count += int(amount[1])
        if count or "shard" in resources or "mps" in resources:
            shares.update(dict.fromkeys(expand(nodes), Share(count, tuple(indices))))
    return shares


def shares(job: Job) -> dict[str, Share]:
    """By node, without the nodes on which the job has no GPU."""
    return parse_shares(_run(["scontrol", "show", "job", "-dd", job.number], TIMEOUT_SECONDS), job.number)


def my_gpu_jobs() -> list[Job]:
    jobs = my_running_jobs()
    if not jobs:
        return []
    resources = ",".join(f"tres-{kind}:300" for kind in ("alloc", "per-node", "per-job", "per-task", "per-socket"))
    held = _run(["squeue", "--noheader", f"--user={os.getuid()}", f"--Format=JobID:32,{resources}"], TIMEOUT_SECONDS)
    with_gpus = {line.split()[0] for line in held.splitlines() if re.search("gpu|shard", line)}
    # --exclusive gives a node's GPUs without naming them, which only a question for each job reveals.
    return [job for job in jobs if job.number in with_gpus] or [job for job in jobs[:10] if shares(job)]
