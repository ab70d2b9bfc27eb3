"""`gputui --attached`: what --job and --host start on each node."""

from __future__ import annotations

from gputui.cli.options.source import SourceOptions
from gputui.collect.proc.jobs import slurm_indices_in
from gputui.output import console
from gputui.sources.demo.source import Demo
from gputui.sources.local import Local
from gputui.sources.remote.agent import Agent, job_view
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream


def serve(options: SourceOptions, given_gpus: str) -> int:
    source = Demo(options.interval) if options.demo else Local(options.interval, WARM_UP_SECONDS)
    agent = Agent(source)
    given = slurm_indices_in(given_gpus)
    for snapshot in Stream(source, console.warn).read():
        agent.send(job_view(snapshot, options.job[0], given) if options.job else snapshot)
    return 0
