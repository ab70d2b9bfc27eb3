"""What is settled when a process starts: its owner, command, job and rank. Each is read once."""

from __future__ import annotations

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from gputui.base.text import ELLIPSIS, clean, without_domain
from gputui.collect.proc import jobs, ptrace, ranks
from gputui.collect.proc.files import command_of, environment_of, uid_of
from gputui.collect.proc.ranks import Environment, LaunchRank
from gputui.collect.proc.stat import BLOCKED, Stat, read_stat
from gputui.model.command import is_interpreter, is_pool_worker

_MOST_NAME = 200
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)\.")
_UNIX_TIME = re.compile(r"\d{1,11}")
# Orphans pass to PID 1, or to one of these.
_REAPERS = ("systemd", "init", "tini", "docker-init", "dumb-init", "catatonit")
# In a container, PID 1 can also be the launcher.
_LAUNCHER = re.compile(r"python|torch|pt_|mpi|rte|hydra|deepspeed|accelerate|sh$")


class ProcessOwner(Struct, frozen=True):
    """What can be read even of a process that is blocked."""

    uid: int | None
    cgroup: str


class TimeLimit(Struct, frozen=True):
    start: float
    end: float


class Launch(Struct, frozen=True):
    command: str | None = None
    job: str | None = None
    array_job: str | None = None
    container: str | None = None
    job_name: str | None = None
    scheduler: str | None = None
    parent_command: str | None = None
    time_limit: TimeLimit | None = None
    notebook: str | None = None
    stacks_readable: bool = False
    rank: LaunchRank | None = None
    rank_group: str | None = None
    launcher: Stat | None = None  # or whoever adopted it, if it was an orphan already
    leader: Stat | None = None  # the ancestor that is of its group too, if that is on a GPU
    is_provisional: bool = False  # an ancestor that matters could not be read just now

    @property
    def slurm_job(self) -> str | None:
        if self.scheduler == "slurm":
            return self.job
        return None

    def leading(self, member: Launch) -> Launch:
        """The same, for a process that has turned out to be the leader of `member`."""
        rank = member.rank
        # Under Lightning, the script that was started by hand launches the others, and is rank 0.
        if rank and rank.variable == ranks.LOCAL_RANK and not (self.rank and self.rank.number):
            return replace(self, rank=replace(rank, number=0), rank_group=member.rank_group)
        return replace(self, rank_group=self.rank_group or member.rank_group)


class _Ancestor(Struct, frozen=True):
    stat: Stat
    command: str
    environment: Environment


def read_owner(pid: int) -> ProcessOwner:
    return ProcessOwner(uid_of(pid), jobs.read_cgroup(pid))


def is_reaper(process: Stat) -> bool:
    if process.name in _REAPERS:
        return True
    return process.pid == 1 and not _LAUNCHER.search(process.name)


class LaunchReader:
    """For processes that appear together. They mostly share their ancestors, which are then read once."""

    def __init__(self) -> None:
        self._lineages: dict[int, list[_Ancestor]] = {0: []}
        self._host = without_domain(os.uname().nodename)

    def read(self, stat: Stat, cgroup: str) -> Launch:
        command = command_of(stat.pid)
        environment = environment_of(stat.pid)
        job_environment = self._job_environment(stat, environment)
        job = jobs.job_of(cgroup, job_environment)
        launch = Launch(
            command=command or None,
            job=job,
            array_job=jobs.array_job_of(job, job_environment),
            container=jobs.container_of(cgroup, environment),
            job_name=jobs.name_of(job, job_environment),
            scheduler=jobs.scheduler_of(cgroup, job_environment),
            time_limit=_time_limit_in(job_environment),
            notebook=_notebook_of(command, environment),
            stacks_readable=ptrace.can_read_stacks(stat.pid),
        )
        if rank := ranks.rank_in(environment):
            launch = self._with_rank(launch, stat, rank, environment)
        if starter := self._pool_starter(stat, command):
            launch = self._in_a_pool(launch, starter)
        return launch

    def _with_rank(
        self, launch: Launch, stat: Stat, rank: LaunchRank, environment: Environment
    ) -> Launch:
        launcher = self._launcher_of(stat, rank, environment)
        if rank.total == 1:
            return replace(launch, rank=rank, launcher=launcher)
        here = self._host
        if launch.container:
            here = f"{launch.container}@{here}"  # it may have a loopback of its own
        group = ranks.group_of(rank, environment, launch.job, here)
        if group is None and launcher:
            group = self._group_under(launcher)
        launch = replace(launch, rank=rank, rank_group=_cut(group, _MOST_NAME), launcher=launcher)
        if rank.variable == ranks.LOCAL_RANK and rank.number == 1:
            return replace(launch, leader=launcher)
        return launch

    def _group_under(self, launcher: Stat) -> str:
        return f"PID {launcher.pid} on {clean(self._host)}"

    def _launcher_of(self, stat: Stat, rank: LaunchRank, environment: Environment) -> Stat | None:
        """The nearest ancestor that is not just a wrapper around this one rank."""
        for ancestor in self._lineage(stat.parent):
            if ancestor.environment.get(rank.variable) != environment[rank.variable]:
                return ancestor.stat
        return None

    def _pool_starter(self, stat: Stat, command: str) -> _Ancestor | None:
        """The Python program that spawned or forked it, through any number of pools.

        Or else the ancestor at which the search must stop: one that is blocked, or that adopted it.
        """
        if not is_interpreter(command):
            return None
        starter = None
        for ancestor in self._lineage(stat.parent):
            is_spawned = is_pool_worker(command)
            if ancestor.stat.state == BLOCKED or (is_spawned and is_reaper(ancestor.stat)):
                return ancestor
            is_forked = ancestor.command == command
            if not (is_forked or (is_spawned and _runs_python(ancestor))):
                break
            starter, command = ancestor, ancestor.command
        return starter

    def _in_a_pool(self, launch: Launch, starter: _Ancestor) -> Launch:
        if starter.stat.state == BLOCKED:
            return replace(launch, is_provisional=True)
        launch = replace(launch, launcher=launch.launcher or starter.stat)
        if is_reaper(starter.stat):
            return launch
        if is_pool_worker(launch.command or "") and not is_pool_worker(starter.command):
            launch = replace(launch, parent_command=starter.command)
        group = launch.rank_group or self._group_under(starter.stat)
        return replace(launch, rank_group=group, leader=launch.leader or starter.stat)

    def _job_environment(self, stat: Stat, own: Environment) -> Environment:
        """A process that rewrites its title loses its environment, and its ancestors have the job's."""
        if jobs.job_in_environment(own):
            return own
        for ancestor in self._lineage(stat.parent):
            if jobs.job_in_environment(ancestor.environment):
                return ancestor.environment
        return own

    def _lineage(self, pid: int) -> list[_Ancestor]:
        """That process and its ancestors."""
        lineage: list[_Ancestor] = []
        above = pid
        while above not in self._lineages and (stat := read_stat(above)):
            lineage.append(_read_ancestor(stat))
            above = stat.parent
        return self._lineages.setdefault(pid, lineage + self._lineages.get(above, []))


def _read_ancestor(stat: Stat) -> _Ancestor:
    if stat.state == BLOCKED:
        return _Ancestor(stat, "", {})
    command = command_of(stat.pid)
    # Anyone may read the title of Slurm's step daemon, which names the job.
    if stat.name == "slurmstepd" and (title := _STEP_DAEMON.match(command)):
        return _Ancestor(stat, command, {"SLURM_JOB_ID": title[1]})
    return _Ancestor(stat, command, environment_of(stat.pid))


def _runs_python(ancestor: _Ancestor) -> bool:
    """Its command does not say so if it has rewritten its title."""
    return is_interpreter(ancestor.command) or ptrace.is_python(ancestor.stat.pid)


def _cut(text: str | None, most: int) -> str | None:
    if not text:
        return None
    if len(text) > most:
        text = text[: most - 1] + ELLIPSIS
    return clean(text)


def _notebook_of(command: str, environment: Environment) -> str | None:
    """Programs that a cell starts inherit the variable, and are not notebooks."""
    session = environment.get("JPY_SESSION_NAME")
    if not session or "kernel" not in command.lower():
        return None
    return _cut(os.path.basename(session), _MOST_NAME)


def _time_limit_in(environment: Environment) -> TimeLimit | None:
    """Slurm sets these from 23.02 on. A job with no limit gets an end that is a year away."""
    start = environment.get("SLURM_JOB_START_TIME", "")
    end = environment.get("SLURM_JOB_END_TIME", "")
    if not (_UNIX_TIME.fullmatch(start) and _UNIX_TIME.fullmatch(end)):
        return None
    if not 0 < float(end) - float(start) < 365 * 86400:
        return None
    return TimeLimit(float(start), float(end))
