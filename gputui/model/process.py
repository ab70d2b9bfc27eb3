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

    @property
    def key(self) -> ProcessKey:
        return (self.pid, self.start_ticks, self.gpu, self.instance)

    @property
    def short_command(self) -> str:
        """Without the program's folder, so that the script's name survives a narrow column."""
        program, space, rest = (self.command or "").partition(" ")
        return (program.rpartition("/")[2] if program.startswith("/") else program) + space + rest

    @property
    def program(self) -> str:
        """The executable's name, and for Python the script or module as well."""
        name, *arguments = self.short_command.split(" ")
        if name.startswith("python"):
            return " ".join([name, *[word for word in arguments if not word.startswith("-")][:1]])
        return name

    def in_job(self, job: str) -> bool:
        """An array's own number means all its elements."""
        return job in (self.job, self.array_job) or (self.array_job or "").startswith(job + "_")
