"""One process at one moment. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from gputui.model.types import Amount, Count, Percent, Whole

ProcessKey = tuple[int, Optional[int], int, Optional[int]]


class Process(Struct, frozen=True, gc=False):
    """One process on one GPU."""

    pid: Whole
    gpu: Whole
    user: Optional[str] = None
    job: Optional[str] = None
    command: Optional[str] = None
    instance: Count = None
    type: str = "C"
    uid: Count = None
    array_job: Optional[str] = None
    container: Optional[str] = None
    error: Optional[str] = None
    start_ticks: Count = None
    state: Optional[str] = None
    gpu_memory_bytes: Count = None
    host_memory_bytes: Count = None
    utilization_percent: Percent = None
    cpu_percent: Amount = None
    running_seconds: Count = None
    rank: Count = None
    rank_count: Count = None
    rank_group: Optional[str] = None  # the same in all the ranks of one launch, on every host
    orphan: bool = False
    notebook: Optional[str] = None
    stacks_readable: Optional[bool] = None
    # The job's limits on this host. They are repeated in each of its processes, so never add them up.
    cores: Amount = None
    job_cores: Amount = None
    job_memory_limit_bytes: Count = None
    oom_kills: Count = None
    time_limit_seconds: Count = None
    time_left_seconds: Count = None
    job_memory_bytes: Count = None
    log_age_seconds: Count = None
    # Workers are the descendants that are not on a GPU themselves.
    worker_count: Count = None
    workers_active: Count = None
    workers_blocked: Count = None
    worker_cpu_percent: Amount = None
    worker_read_bytes_per_second: Count = None
    worker_written_bytes_per_second: Count = None

    @property
    def key(self) -> ProcessKey:
        return (self.pid, self.start_ticks, self.gpu, self.instance)

    @property
    def short_command(self) -> str:
        """Without the program's folder, so that the script's name survives a narrow column."""
        program, space, rest = (self.command or "").partition(" ")
        if program.startswith("/"):
            program = program.rpartition("/")[2]
        return program + space + rest

    @property
    def title(self) -> str:
        """What to call it in a table: the command, after whatever says more than the command does."""
        title = self.short_command
        if self.notebook:
            title = f"{self.notebook} ({title})"
        if self.orphan:
            title = f"(orphan) {title}"
        return title

    @property
    def program(self) -> str:
        """The executable's name, and for Python the script or module as well."""
        name, *arguments = self.short_command.split(" ")
        if name.startswith("python"):
            for word in arguments:
                if not word.startswith("-"):
                    return f"{name} {word}"
        return name

    def in_job(self, job: str) -> bool:
        """An array's own number means all its elements."""
        if job in (self.job, self.array_job):
            return True
        return (self.array_job or "").startswith(job + "_")
