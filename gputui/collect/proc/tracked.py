"""What is known of one GPU process, from tick to tick."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from gputui.base.text import clean
from gputui.collect.proc import jobs
from gputui.collect.proc.launch import Launch, ProcessOwner
from gputui.collect.proc.stat import TICKS_PER_SECOND, Stat, uptime
from gputui.collect.proc.workers import SHORTEST_SAMPLE_SECONDS
from gputui.model.requests import Identity

Fields = dict[str, Any]  # of a Process


class KnownProcess(Struct, frozen=True):
    """What is known of a process at one tick, for another thread to read."""

    identity: Identity
    stat: Stat
    owner: ProcessOwner
    launch: Launch

    @property
    def team(self) -> Hashable:
        """What the processes that work together have in common."""
        return self.launch.job or self.launch.rank_group or self.identity


class Tracked:
    """`fields` are those of a Process. Each is written only when it has been read again."""

    def __init__(self, stat: Stat) -> None:
        self.identity = Identity(stat.pid, stat.start_ticks)
        self.owner: ProcessOwner | None = None
        self.launch = Launch()
        self.is_current = False  # the launch is that of the program that it runs now
        self.is_foreign = False
        self.fields: Fields = {
            "start_ticks": stat.start_ticks,
            "command": _in_brackets(stat),
            "cpu_percent": None,
        }
        self.cpu_seconds = stat.cpu_seconds
        self.counted_at = stat.read_at
        self._started_at = stat.start_ticks / TICKS_PER_SECOND
        self.set_stat(stat)
        self.count(stat.cpu_seconds, stat.read_at, max(uptime(), self._started_at))

    def count(self, cpu_seconds: float, now: float, seconds_up: float) -> None:
        fields = self.fields
        fields["running_seconds"] = int(seconds_up - self._started_at)
        seconds = now - self.counted_at
        if seconds > SHORTEST_SAMPLE_SECONDS:
            fields["cpu_percent"] = round(100 * (cpu_seconds - self.cpu_seconds) / seconds, 0)
            self.cpu_seconds = cpu_seconds
            self.counted_at = now

    def set_stat(self, stat: Stat) -> None:
        self.stat = stat
        self.fields["state"] = stat.state
        self.fields["host_memory_bytes"] = stat.resident_bytes

    def set_owner(self, owner: ProcessOwner | None) -> None:
        self.owner = owner
        self.is_foreign = owner is None
        if owner is None or owner.uid is None:
            return
        self.fields.update(uid=owner.uid, user=str(owner.uid))
        if self.launch.command is None:
            self.fields["job"] = jobs.job_in_cgroup(owner.cgroup)
            self.fields["scheduler"] = jobs.scheduler_of(owner.cgroup, {})
            self.fields["container"] = jobs.container_of(owner.cgroup, {})

    def set_launch(self, launch: Launch) -> None:
        self.is_current = not launch.is_provisional
        self._take(_with_what_was_lost(launch, self.launch))

    def lead(self, member: Launch) -> None:
        self._take(self.launch.leading(member))

    def _take(self, launch: Launch) -> None:
        self.launch = launch
        self.fields.update(
            command=launch.command or _in_brackets(self.stat),
            job=launch.job,
            array_job=launch.array_job,
            job_name=launch.job_name,
            scheduler=launch.scheduler,
            parent_command=launch.parent_command,
            container=launch.container,
            notebook=launch.notebook,
            stacks_readable=launch.stacks_readable,
            rank_group=launch.rank_group,
        )
        if rank := launch.rank:
            self.fields.update(rank=rank.number, rank_count=rank.total)


def _in_brackets(stat: Stat) -> str:
    return f"[{clean(stat.name)}]"


def _with_what_was_lost(launch: Launch, earlier: Launch) -> Launch:
    """A process that rewrites its title wipes its environment, and is still the same rank of the same job."""
    if earlier.command is None:
        return launch
    merged = {}
    for name in Launch.__struct_fields__:
        merged[name] = getattr(launch, name) or getattr(earlier, name)
    merged["stacks_readable"] = launch.stacks_readable
    if launch.command != earlier.command:  # its new title says more than its parent's command
        merged["parent_command"] = launch.parent_command
    merged["launcher"] = earlier.launcher or launch.launcher
    return Launch(**merged)
