"""Decides what to watch: this node, the demo, other hosts, or a Slurm job."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gputui.base.errors import BadUsage, NoGpu
from gputui.cli.options.source import SourceOptions
from gputui.model.query import Query
from gputui.sources.source import Source

T = TypeVar("T")
Choose = Callable[[Sequence[str]], int]


class Subject(NamedTuple):
    source: Source
    query: Query


def _choose(
    options: SourceOptions, query: Query, interval: float | None, warm_up: float, choose: Choose | None
) -> Subject:
    # Each branch imports only what it needs, since start-up time is most of a snapshot's cost.
    if options.demo and options.host:
        raise BadUsage("--demo simulates one node, and cannot be combined with --host.")
    if options.demo:
        from gputui.sources.demo.source import Demo

        return Subject(Demo(interval), query)
    if options.host:
        from gputui.base import hostlist
        from gputui.sources.remote import routes
        from gputui.sources.remote.source import Remote

        hosts = hostlist.expand(",".join(options.host))
        targets = [routes.host_target(host, options.interval, options.remote_command) for host in hosts]
        return Subject(Remote(targets, options.interval), query)
    if len(query.jobs) == 1 and shutil.which("squeue"):
        from gputui.sources.slurm.routing import Reach, named_job

        if found := named_job(query.jobs[0], Reach(options.interval, options.remote_command, choose)):
            return _of_job(*found, query)
    from gputui.sources.local import Local

    return Subject(Local(interval, warm_up), query)


def _of_job(source: Source, number: str, query: Query) -> Subject:
    return Subject(source, replace(query, jobs=(number,)))


def with_subject(
    options: SourceOptions,
    use: Callable[[Subject], T],
    interval: float | None,
    warm_up: float = 0,
    choose: Choose | None = None,
) -> T:
    """Calls `use` on what the options name; and on a login node, which has no GPU, on the user's own job."""
    query = options.query()
    try:
        return use(_choose(options, query, interval, warm_up, choose))
    except NoGpu as no_gpu:
        if query.jobs[1:] and shutil.which("squeue"):
            raise BadUsage(
                "-j/--job: there is no GPU here, and jobs on other nodes are watched one at a time."
            ) from None
        if query.jobs or not shutil.which("squeue"):
            raise
        from gputui.sources.slurm.routing import Reach, own_job

        return use(_of_job(*own_job(no_gpu, Reach(options.interval, options.remote_command, choose)), query))


def mention_other_jobs(source: Source) -> None:
    """A login on a compute node is adopted into one job, and may see only that job's GPUs."""
    from gputui.collect.proc.jobs import own_job

    if source.can_signal and not source.hosts and (job := own_job()) and shutil.which("squeue"):
        from gputui.sources.slurm.routing import other_jobs_notice

        source.notice = other_jobs_notice(job)
