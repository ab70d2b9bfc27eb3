"""One process at one moment. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Optional

from msgspec import Struct
from msgspec.structs import force_setattr

from gputui.base.secrets import mask_command
from gputui.model.command import program_name, script_name, without_folder
from gputui.model.progress import Progress
from gputui.model.types import Amount, Count, Percent, Whole

ProcessKey = tuple[int, Optional[int], int, Optional[int]]
process_key: Callable[[Process], ProcessKey] = attrgetter("pid", "start_ticks", "gpu", "instance")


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
    job_name: Optional[str] = None  # the scheduler's name for the job
    scheduler: Optional[str] = None  # slurm, pbs, lsf or sge
    parent_command: Optional[str] = None  # of a pool's worker, whose own command says nothing
    progress: Optional[Progress] = None  # from its log, which its fellow ranks may share

    def __post_init__(self) -> None:
        """Runs on decoding too, so that no recording, log or remote host can bring a secret in."""
        masked = mask_command(self.command)
        if masked != self.command:
            force_setattr(self, "command", masked)
        if self.parent_command:
            force_setattr(self, "parent_command", mask_command(self.parent_command))

    @property
    def key(self) -> ProcessKey:
        return process_key(self)

    @property
    def short_command(self) -> str:
        return without_folder(self.parent_command or self.command or "")

    @property
    def title(self) -> str:
        """What to call it in a table: the command, after whatever says more than the command does."""
        title = self.short_command
        if self.parent_command:
            title = f"{title} (worker)"
        if self.notebook:
            title = f"{self.notebook} ({title})"
        if self.orphan:
            title = f"(orphan) {title}"
        return title

    @property
    def script(self) -> str:
        """The short name of what it runs: `train.py`. Empty if its command is unknown."""
        return script_name(self.parent_command or self.command or "")

    @property
    def program(self) -> str:
        """The same, after its interpreter if it has one: `python train.py`."""
        return program_name(self.parent_command or self.command or "")

    @property
    def is_mps_server(self) -> bool:
        return (self.command or "").endswith("nvidia-cuda-mps-server")

    def in_job(self, job: str) -> bool:
        """An array's own number means all its elements."""
        if job in (self.job, self.array_job):
            return True
        return (self.array_job or self.job or "").startswith((f"{job}_", f"{job}[", f"{job}."))
