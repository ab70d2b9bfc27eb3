"""How to start gputui on a job's nodes without getting in the job's way."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from gputui.collect import scheduler
from gputui.sources.remote.routes import Launch, Target, over_ssh
from gputui.sources.slurm.shares import Share
from gputui.sources.slurm.squeue import Job


class Release(NamedTuple):
    year: int
    month: int

    def __str__(self) -> str:
        return f"{self.year}.{self.month:02}"


# Before it, a step keeps its GPUs even with --overlap, and the job's next srun waits for them.
_SHARES_GPUS = Release(22, 5)
_BUSY_SECONDS = 2  # a step that overlaps has nothing to wait for


def job_targets(job: Job, shares: dict[str, Share], launch: Launch) -> list[Target]:
    release = _release()
    return [_target(node, job, share, launch, release) for node, share in shares.items()]


@cache
def _release() -> Release | None:
    """Of srun, which a controller is never older than."""
    try:
        text = scheduler.ask(["srun", "--version"])
    except scheduler.Unreachable:
        return None
    found = re.search(r"^slurm\S* (\d+)\.(\d+)", text, re.MULTILINE)
    if found is None:
        return None
    return Release(int(found[1]), int(found[2]))


def _target(node: str, job: Job, share: Share, launch: Launch, release: Release | None) -> Target:
    numbers = dict.fromkeys([share.component.number, *job.numbers])
    indices = ",".join(map(str, share.indices))
    agent = launch.agent(f"--job={','.join(numbers)}", f"--given={indices}")
    ssh = over_ssh(node, agent)
    if release is None:
        return Target(node, (ssh,), "srun is not used, since it did not give Slurm's version")
    if release < _SHARES_GPUS:
        note = f"srun is not used, since on Slurm {release} it would hold up the job"
        return Target(node, (ssh,), note)
    srun = _srun(node, job, share)
    steps = [[*srun, *request, *agent] for request in _gpu_requests(share, release)]
    return Target(node, (*steps, ssh))


def _srun(node: str, job: Job, share: Share) -> list[str]:
    """One for each node, since one for all would mix their lines."""
    srun = ["srun", f"--jobid={job.number}", "--overlap", "-N1", "-n1", f"--nodelist={node}"]
    if share.component.het_group is not None:
        srun.append(f"--het-group={share.component.het_group}")
    return [*srun, "--job-name=gputui", f"--immediate={_BUSY_SECONDS}", "--export=ALL"]


def _gpu_requests(share: Share, release: Release) -> list[list[str]]:
    """Ways to ask for the job's GPUs, the likeliest first. Each is refused for some allocations."""
    if not share.gpu_count:
        return [[]]
    in_all = [f"--gpus={share.gpu_count}"]
    on_the_node = [f"--gres=gpu:{share.gpu_count}"]
    if release == _SHARES_GPUS:
        return [in_all, on_the_node]
    return [on_the_node, in_all]
