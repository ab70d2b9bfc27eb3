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
    from gputui.slurm.my_jobs import MyJobs
    from gputui.sources.slurm.routing import JobSource, WatchSettings

T = TypeVar("T")


class Subject(NamedTuple):
    source: Source
    query: Query


def with_subject(
    options: SourceOptions,
    use: Callable[[Subject], T],
    interval: float | None,
    warm_up: float = 0,
    waits: bool = False,
    use_all: Callable[[MyJobs], T | None] | None = None,
) -> T:
    """Calls `use` on what the options name; and where there is no GPU, on the user's own job.

    There, `use_all` first gets all the user's jobs, and declines them by returning None.
    `waits` says that a job which does not run yet will do.
    """
    finder = _Finder(options, options.query(), interval, warm_up, waits)
    try:
        return use(finder.named())
    except NoGpu as no_gpu:
        my_jobs = finder.my_jobs(no_gpu)
        if use_all and (result := use_all(my_jobs)) is not None:
            return result
        if not my_jobs.running:
            raise NoGpu(f"you have no running GPU job, and {no_gpu}") from None
        return use(finder.only_running_job(my_jobs))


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
    waits: bool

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

    def my_jobs(self, no_gpu: NoGpu) -> MyJobs:
        if len(self.query.jobs) == 1 or not commands.is_installed():
            raise no_gpu
        if self.query.jobs:
            problem = "there is no GPU here, and jobs on other nodes are watched one at a time"
            raise BadUsage(f"-j/--job: {problem}. `gputui jobs --job` lists several.")
        from gputui.slurm.my_jobs import MyJobs

        my_jobs = MyJobs()
        try:
            my_jobs.look()
        except commands.SlurmUnreachable:
            raise no_gpu from None
        return my_jobs

    def only_running_job(self, my_jobs: MyJobs) -> Subject:
        from gputui.sources.slurm.routing import only_running_job

        return self._of_job(only_running_job(my_jobs.running, self._settings()))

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
        return WatchSettings(agent_command, self.interval, self.warm_up, self.waits)

    def _of_job(self, found: JobSource) -> Subject:
        return Subject(found.source, replace(self.query, jobs=(found.number,)))
