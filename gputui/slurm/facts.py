"""What scontrol tells of a job: its logs, its time limit, and its GPUs on each node."""

from __future__ import annotations

import re
import threading
import time
from typing import NamedTuple

from gputui.base.hostlist import expand
from gputui.slurm import commands
from gputui.slurm.squeue import JobComponent, SlurmJob

_NO_TIME_LIMIT = "365-00:00:00"  # what the backfill scheduler writes for UNLIMITED
_FRESH_SECONDS = 600
_RETRY_SECONDS = 60  # once the time seems to be up, since the limit may have been raised
_MOST_JOBS = 1000
# Nodes=gpu[01-02] CPU_IDs=0 Mem=1000 GRES=nic(CNT:2),gpu:h100:3(IDX:0-1,3)
_NODES_LINE = re.compile(r"^ +Nodes=(\S+) .*?GRES(?:_IDX)?=(\S*)", re.MULTILINE)
_GPU_RESOURCE = re.compile(r"(?:^|,)(gpu[^(,]*)\(([^)]*)\)")


class JobFacts(NamedTuple):
    """The job's owner chose the two paths, so they are outside text, and may name any file."""

    stdout: str | None
    stderr: str | None
    start_time: float | None
    end_time: float | None  # None if the job has no time limit
    state: str | None


class FactsReply(NamedTuple):
    facts: JobFacts | None
    error: str | None
    asked_at: float


_replies: dict[str, FactsReply] = {}


def is_fresh(job: str) -> bool:
    reply = _replies.get(job)
    if reply is None:
        return False
    age = time.monotonic() - reply.asked_at
    end_time = reply.facts and reply.facts.end_time
    if end_time and end_time < time.time():
        return age < _RETRY_SECONDS
    return age < _FRESH_SECONDS


def ask(job: str) -> FactsReply:
    """Blocks for up to a few seconds, unless there is a fresh reply: the controller is asked seldom."""
    if is_fresh(job):
        return _replies[job]
    if len(_replies) >= _MOST_JOBS:
        _replies.clear()
    try:
        reply = FactsReply(job_facts(job), None, time.monotonic())
    except commands.SlurmUnreachable as error:
        reply = FactsReply(known_facts(job), str(error), time.monotonic())
    _replies[job] = reply
    return reply


def ask_soon(job: str) -> None:
    if not is_fresh(job):
        threading.Thread(target=ask, args=[job], name="scontrol", daemon=True).start()


def known_facts(job: str) -> JobFacts | None:
    """Never blocks."""
    reply = _replies.get(job)
    if reply is None:
        return None
    return reply.facts


def job_facts(job: str) -> JobFacts | None:
    """Asks anew. None if Slurm does not know a job of that number."""
    if not re.fullmatch("[0-9]{1,10}", job):
        return None
    text = commands.ask(["scontrol", "show", "job", job], commands.BRIEF_SECONDS)
    record = _record_of(job, text)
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


class NodeShare(NamedTuple):
    """A job's GPUs on one node. The count is 0 where it has only parts of them, by shard or MPS."""

    component: JobComponent
    gpu_count: int
    indices: tuple[int, ...]


def shares_of(job: SlurmJob) -> dict[str, NodeShare]:
    """By node, without the nodes on which the job has no GPU."""
    shares: dict[str, NodeShare] = {}
    text = commands.ask(
        ["scontrol", "show", "job", "-dd", job.number]
    )  # a leader's lists every component
    for component in job.components:
        for node, share in parse_shares(text, component).items():
            shares.setdefault(node, share)
    return shares


def parse_shares(text: str, component: JobComponent) -> dict[str, NodeShare]:
    shares = {}
    for nodes, resources in _NODES_LINE.findall(_record_of(component.number, text)):
        share = _share(component, resources)
        if share.gpu_count or "shard" in resources or "mps" in resources:
            shares.update(dict.fromkeys(expand(nodes), share))
    return shares


def _share(component: JobComponent, resources: str) -> NodeShare:
    indices: list[int] = []
    unnumbered = 0
    for name, detail in _GPU_RESOURCE.findall(resources):
        if detail.startswith("IDX:"):
            for low, high in re.findall(r"(\d+)(?:-(\d+))?", detail):
                indices += range(int(low), int(high or low) + 1)
        elif amount := re.search(r"CNT:(\d+)", detail) or re.search(r":(\d+)$", name):
            unnumbered += int(amount[1])
    return NodeShare(component, len(indices) + unnumbered, tuple(indices))


def _record_of(number: str, text: str) -> str:
    """One job's part of `scontrol show job`, which also lists the rest of its array."""
    for record in re.split(r"^(?=JobId=)", text, flags=re.MULTILINE):
        if record.startswith(f"JobId={number} "):
            return record
    return ""
