"""`gputui --attached`: what --job and --host start on each node."""

from __future__ import annotations

from argparse import Namespace

from gputui.collect.jobs import slurm_indices_in
from gputui.output import console
from gputui.sources.agent import Agent, job_view
from gputui.sources.demo import Demo
from gputui.sources.local import Local
from gputui.sources.source import WARM_UP_SECONDS
from gputui.sources.stream import Stream


def main(options: Namespace) -> int:
    source = Demo(options.interval) if options.demo else Local(options.interval, WARM_UP_SECONDS)
    agent = Agent(source)
    given = slurm_indices_in(options.given)
    for snapshot in Stream(source, console.warn).read():
        agent.send(job_view(snapshot, options.job[0], given) if options.job else snapshot)
    return 0
