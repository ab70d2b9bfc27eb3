"""Which GPUs a job has on each node, as scontrol lists them."""

from __future__ import annotations

import re
from typing import NamedTuple

from gputui.base.hostlist import expand
from gputui.slurm.commands import ask, record_of
from gputui.slurm.squeue import JobComponent, SlurmJob

# Nodes=gpu[01-02] CPU_IDs=0 Mem=1000 GRES=nic(CNT:2),gpu:h100:3(IDX:0-1,3)
_NODES_LINE = re.compile(r"^ +Nodes=(\S+) .*?GRES(?:_IDX)?=(\S*)", re.MULTILINE)
_GPU_RESOURCE = re.compile(r"(?:^|,)(gpu[^(,]*)\(([^)]*)\)")


class NodeShare(NamedTuple):
    """A job's GPUs on one node. The count is 0 where it has only parts of them, by shard or MPS."""

    component: JobComponent
    gpu_count: int
    indices: tuple[int, ...]


def shares_of(job: SlurmJob) -> dict[str, NodeShare]:
    """By node, without the nodes on which the job has no GPU."""
    shares: dict[str, NodeShare] = {}
    text = ask(["scontrol", "show", "job", "-dd", job.number])  # a leader's lists every component
    for component in job.components:
        for node, share in parse_shares(text, component).items():
            shares.setdefault(node, share)
    return shares


def parse_shares(text: str, component: JobComponent) -> dict[str, NodeShare]:
    shares = {}
    for nodes, resources in _NODES_LINE.findall(record_of(component.number, text)):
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
