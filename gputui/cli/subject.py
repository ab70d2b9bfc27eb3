"""Decides what to watch: this node, the demo, other hosts, or a Slurm job.

Each branch imports only what it needs, since start-up time is most of a snapshot's cost.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from gputui.base.errors import BadUsage, NoGpu
from gputui.cli.options.source import SourceOptions
from gputui.model.query import Query
from gputui.slurm import commands
from gputui.sources.source import Source

if TYPE_CHECKING:
    from gputui.sources.slurm.routing import JobSource, WatchSettings

T = TypeVar("T")
Choose = Callable[[Sequence[str]], int]


class Subject(NamedTuple):
    source: Source
    query: Query


def with_subject(
    options: SourceOptions,
    use: Callable[[Subject], T],
    interval: float | None,
    warm_up: float = 0,
    choose: Choose | None = None,
) -> T:
    """Calls `use` on what the options name; and where there is no GPU, on the user's own job."""
    finder = _Finder(options, options.query(), interval, warm_up, choose)
    try:
        return use(finder.named())
    except NoGpu as no_gpu:
        return use(finder.own_job(no_gpu))


def hosts_source(lists: Sequence[str], interval: float, remote_command: str | None) -> Source:
    """`lists` are the values of --host, such as gpu[01-04],box."""
    from gputui.base.hostlist import expand
    from gputui.sources.remote.routes import host_target
    from gputui.sources.remote.source import RemoteSource

    hosts = expand(",".join(lists))
    return RemoteSource([host_target(host, interval, remote_command) for host in hosts], interval)


def mention_other_jobs(source: Source) -> None:
    """A login on a compute node is adopted into one job, and may see only that job's GPUs."""
    from gputui.collect.proc.jobs import own_job

    is_this_node = source.can_signal and not source.hosts
    if is_this_node and (job := own_job()) and commands.is_installed():
        from gputui.sources.slurm.routing import other_jobs_notice

        source.notice = other_jobs_notice(job)


class _Finder(NamedTuple):
    options: SourceOptions
    query: Query
    interval: float | None  # None for a single sample
    warm_up: float
    choose: Choose | None

    def named(self) -> Subject:
        if self.options.demo:
            return Subject(self._demo(), self.query)
        if hosts := self.options.host:
            source = hosts_source(hosts, self.options.interval, self.options.remote_command)
            return Subject(source, self.query)
        if len(self.query.jobs) == 1 and commands.is_installed():
            from gputui.sources.slurm.routing import named_job

            if found := named_job(self.query.jobs[0], self._settings()):
                return self._of_job(found)
        return Subject(self._this_node(), self.query)

    def own_job(self, no_gpu: NoGpu) -> Subject:
        if len(self.query.jobs) == 1 or not commands.is_installed():
            raise no_gpu
        if self.query.jobs:
            raise BadUsage(
                "-j/--job: there is no GPU here, and jobs on other nodes are watched one at a time."
            )
        from gputui.sources.slurm.routing import own_job

        return self._of_job(own_job(no_gpu, self._settings()))

    def _demo(self) -> Source:
        if self.options.host:
            raise BadUsage("--demo simulates one node, and cannot be combined with --host.")
        from gputui.sources.demo.source import Demo

        return Demo(self.interval)

    def _this_node(self) -> Source:
        from gputui.collect.proc.jobs import own_job
        from gputui.sources.local import Local

        job = own_job()
        if job is None:
            return Local(self.interval, self.warm_up)
        from gputui.sources.slurm.allocation import Allocation, LocalWithJob

        return LocalWithJob(self.interval, self.warm_up, Allocation.of_own_job(job))

    def _settings(self) -> WatchSettings:
        from gputui.sources.remote.routes import AgentCommand
        from gputui.sources.slurm.routing import WatchSettings

        agent_command = AgentCommand(self.options.interval, self.options.remote_command)
        return WatchSettings(agent_command, self.interval, self.warm_up, self.choose)

    def _of_job(self, found: JobSource) -> Subject:
        return Subject(found.source, replace(self.query, jobs=(found.number,)))
