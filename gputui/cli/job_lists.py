"""Decides whose jobs to list, and shows them in the live view."""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable
from contextlib import ExitStack, suppress

from gputui.base.errors import BadUsage
from gputui.cli.options.source import ListOptions
from gputui.cli.subject import hosts_source
from gputui.model.query import Query
from gputui.model.table import Order, TableSettings
from gputui.notify.event import Event
from gputui.notify.jobs import JobNews
from gputui.notify.notifier import Notifier
from gputui.slurm import commands
from gputui.slurm.my_jobs import MyJobs
from gputui.sources.jobs.slurm import ListSettings, SlurmJobs
from gputui.sources.jobs.source import JobList
from gputui.sources.remote.routes import AgentCommand
from gputui.sources.source import WARM_UP_SECONDS

LIST_INTERVAL = 5.0


def find_list(options: ListOptions, interval: float = LIST_INTERVAL) -> JobList:
    query = options.query()
    if options.demo:
        if options.host:
            raise BadUsage("--demo simulates one node, and cannot be combined with --host.")
        from gputui.sources.jobs.demo import DemoJobs

        return DemoJobs(min(interval, 1), query, options.patience)
    if options.host:
        from gputui.sources.jobs.hosts import HostJobs

        source = hosts_source(options.host, min(interval, 1), options.remote_command)
        return HostJobs(source, query, options.patience)
    if not commands.is_installed():
        return _of_this_node(options, interval)
    my_jobs = MyJobs()
    try:
        my_jobs.look()
    except commands.SlurmUnreachable as error:
        from gputui.sources.slurm.routing import seen_from_here

        if seen_from_here() is None:
            raise
        jobs = _of_this_node(options, interval)
        jobs.remark = f"These are the jobs of this node. {error}."
        return jobs
    return list_of(my_jobs, options, interval)


def _of_this_node(options: ListOptions, interval: float) -> JobList:
    from gputui.sources.jobs.hosts import HostJobs
    from gputui.sources.local import Local

    return HostJobs(Local(min(interval, 1), WARM_UP_SECONDS), options.query(), options.patience)


def list_of(my_jobs: MyJobs, options: ListOptions, interval: float = LIST_INTERVAL) -> JobList:
    query = options.query()
    refuse_other_users(query)
    agent_command = AgentCommand(max(options.interval, interval), options.remote_command)
    return SlurmJobs(my_jobs, ListSettings(agent_command, options.patience, query))


def refuse_other_users(query: Query) -> None:
    name = None
    with suppress(KeyError):
        name = pwd.getpwuid(os.getuid()).pw_name
    if not query.admits_user(name, os.getuid()):
        advice = "`squeue -u` lists those of others, and --host shows a node with everyone's."
        raise BadUsage(f"-u/--user: Slurm lets you enter only your own jobs. {advice}")


def tell_of_news(
    jobs: JobList, notifier: Notifier, echo: Callable[[Event], None] | None = None
) -> None:
    """On the list's own thread, so that a blocked terminal holds up no message."""
    news = JobNews()

    def tell() -> None:
        warnings, failures = news.among(jobs.rows)
        notifier.tell(warnings)
        for event in failures:
            notifier.send(event)
        if echo:
            for event in [*map(Event.of_warning, warnings), *failures]:
                echo(event)

    jobs.listeners.append(tell)


def show_list(
    jobs: JobList,
    options: ListOptions,
    order: Order,
    arrange_processes: Callable[[TableSettings], TableSettings] = lambda saved: saved,
) -> int:
    from gputui.cli import live
    from gputui.tui.feed import Feed
    from gputui.tui.job_layout import first_list_frame
    from gputui.tui.state import ViewState
    from gputui.tui.terminal import alternate_screen

    saved, warning = live.saved_table_settings()
    feed = Feed(jobs, options.patience)
    state = ViewState(feed, options.query(), TableSettings(order), options.readonly)
    width, height = os.get_terminal_size()
    first_frame = first_list_frame(jobs, state, width, height)
    with alternate_screen.showing(first_frame, width, options.look()), ExitStack() as cleanup:
        live.load_textual()
        from gputui.tui.jobs_app import JobsView

        app = JobsView(state, jobs, options.look(), arrange_processes(saved), warning)
        app.rings, app.profiles = not options.no_bell, not options.no_profile
        if notifier := options.notifier(app.warn):
            cleanup.callback(notifier.close)
            tell_of_news(jobs, notifier)
        cleanup.callback(jobs.stop)
        app.after_first_frame = feed.start
        status = live.run(app, options.mouse)
    if jobs.failure:
        raise jobs.failure
    return status
