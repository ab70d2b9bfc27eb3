"""`gputui --attached`: what --job and --host start on each node."""

from __future__ import annotations

from gputui.cli.options.source import SourceOptions
from gputui.collect.proc.jobs import slurm_indices_in
from gputui.output import console
from gputui.sources.local import Local
from gputui.sources.remote.agent import Agent
from gputui.sources.slurm.allocation import Allocation
from gputui.sources.source import WARM_UP_SECONDS, Source
from gputui.sources.stream import Stream


def serve(options: SourceOptions, given_gpus: str, protocol: int) -> int:
    source = _source(options)
    agent = Agent(source, protocol)
    snapshots = Stream(source, console.warn).read()
    if options.job:
        allocation = Allocation(options.job, slurm_indices_in(given_gpus))
        snapshots = map(allocation.job_view, snapshots)
    for snapshot in snapshots:
        agent.send(snapshot)
    return 0


def _source(options: SourceOptions) -> Source:
    if options.demo:
        from gputui.sources.demo.source import Demo

        return Demo(options.interval)
    return Local(options.interval, WARM_UP_SECONDS)
