"""What a report holds. Field names are the JSON keys."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct

from gputui.base.clock import Instant
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.snapshot import VERSION
from gputui.model.stacks import StackGroup


class GpuUse(Struct):
    host: str
    index: int
    uuid: Optional[str]
    name: Optional[str]
    start: Instant
    end: Instant
    observed_seconds: float
    utilization_mean_percent: Optional[float]
    utilization_peak_percent: Optional[int]
    memory_peak_bytes: Optional[int]
    memory_total_bytes: Optional[int]
    idle_seconds: Optional[float]
    power_mean_watts: Optional[float]
    energy_joules: Optional[float]
    shared_seconds: float
    spinning_seconds: Optional[float] = None
    clock_mean_mhz: Optional[int] = None
    clock_max_mhz: Optional[int] = None


class ProcessUse(Struct):
    host: str
    pid: int
    gpu: int
    user: Optional[str]
    job: Optional[str]
    command: Optional[str]
    start: Instant
    end: Instant
    utilization_mean_percent: Optional[float]
    gpu_memory_peak_bytes: Optional[int]
    cpu_mean_percent: Optional[float]
    host_memory_peak_bytes: Optional[int]
    rank: Optional[int] = None
    worker_cpu_mean_percent: Optional[float] = None


class JobUse(Struct, kw_only=True):
    """Cores and RAM are those of the node that used the most."""

    job: Optional[str]
    name: str
    user: Optional[str]
    pid: Optional[int] = None  # one of its processes
    start: Instant
    end: Instant
    gpu_count: int
    working_seconds: Optional[float]
    waiting_seconds: Optional[float]
    idle_seconds: Optional[float]
    starting_seconds: Optional[float]
    utilization_mean_percent: Optional[float] = None  # without start-up and stalls
    cores: Optional[float] = None
    cores_used_mean: Optional[float] = None
    memory_peak_bytes: Optional[int] = None
    memory_limit_bytes: Optional[int] = None
    oom_kills: Optional[int] = None
    time_limit_seconds: Optional[int] = None
    time_left_seconds: Optional[int] = None

    @property
    def times(self) -> dict[str, float]:
        """Empty where utilization is unknown."""
        times = {
            "working": self.working_seconds or 0,
            "waiting": self.waiting_seconds or 0,
            "idle": self.idle_seconds or 0,
            "starting": self.starting_seconds or 0,
        }
        return times if any(times.values()) else {}


class Report(Struct, kw_only=True):
    version: int = VERSION
    job: Optional[str]
    start: Instant
    end: Instant
    gpus: list[GpuUse]
    processes: list[ProcessUse]
    findings: list[Finding]
    advice: list[str]
    intervals: list[GpuUse]
    per_job: list[JobUse] = []
    ending: Optional[Ending] = None
    request: Optional[str] = None  # the scheduler's flags for next time
    not_judged: list[str] = []
    stacks: list[StackGroup] = []


def tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def whole(value: float | None) -> int | None:
    return None if value is None else round(value)
