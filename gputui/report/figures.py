"""What a report holds. Field names are the JSON keys."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct
from msgspec.structs import asdict

from gputui.base import units
from gputui.base.clock import Instant
from gputui.base.text import counted, listed
from gputui.findings.bottleneck import Bottleneck, Room
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.model.progress import Progress
from gputui.model.snapshot import VERSION
from gputui.model.stacks import StackGroup
from gputui.model.thresholds import HALF_UTILIZATION_PERCENT


class MeanAndPeak(Struct):
    mean: Optional[float]
    peak: Optional[float]


class GpuSummary(Struct):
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
    metrics: dict[str, MeanAndPeak] = {}  # those that have no keys of their own above
    slices: list[SliceSummary] = []  # those that its processes were on

    @property
    def label(self) -> str:
        return str(self.index)

    def columns(self) -> dict[str, object]:
        """For CSV."""
        columns = asdict(self)
        del columns["metrics"], columns["slices"]
        for key, figures in self.metrics.items():
            columns[f"mean_{key}"] = figures.mean
            columns[f"peak_{key}"] = figures.peak
        return columns


class SliceSummary(GpuSummary, kw_only=True):
    instance: int

    @property
    def label(self) -> str:
        return f"{self.index}:{self.instance}"

    @property
    def key(self) -> str:
        """Of its history, among those of its GPU's slices."""
        return self.uuid or f"#{self.label}"


class ProcessSummary(Struct):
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


class JobSummary(Struct, kw_only=True):
    """Cores and RAM are those of the node that used the most."""

    job: Optional[str]
    array_job: Optional[str] = None
    scheduler: Optional[str] = None
    name: str
    user: Optional[str] = None
    pid: Optional[int] = None  # one of its processes
    start: Instant
    end: Instant
    gpu_count: int
    working_seconds: Optional[float] = None
    waiting_seconds: Optional[float] = None
    idle_seconds: Optional[float] = None
    starting_seconds: Optional[float] = None
    utilization_mean_percent: Optional[float] = None  # without start-up and stalls
    cores: Optional[float] = None
    cores_used_mean: Optional[float] = None
    memory_peak_bytes: Optional[int] = None
    memory_limit_bytes: Optional[int] = None
    oom_kills: Optional[int] = None
    time_limit_seconds: Optional[int] = None
    time_left_seconds: Optional[int] = None
    progress: Optional[Progress] = None  # the last that its log told
    bottleneck: Optional[Bottleneck] = None
    room: Optional[Room] = None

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

    @property
    def title(self) -> str:
        number = self.array_job or self.job
        if number and self.name != self.job:
            return f"Job {number} ({self.name})"
        if number:
            return f"Job {number}"
        if self.pid is not None:
            return f"{self.name} (PID {self.pid})"
        return self.name

    def time_in_words(self) -> str | None:
        """As in "working 6m (65%), waiting 3m (32%), starting 17s (3%)"."""
        total = sum(self.times.values())
        parts = []
        for activity, seconds in self.times.items():
            if round(seconds) or seconds == total:
                parts.append(f"{activity} {units.duration(seconds)} ({seconds / total:.0%})")
        spent = ", ".join(parts)
        mean = self.utilization_mean_percent
        if (
            mean is not None and mean < HALF_UTILIZATION_PERCENT
        ):  # or light work would read as health
            spent += f", at a mean utilization of {mean:.0f}%"
        return spent or None

    def bottleneck_in_words(self) -> str | None:
        """With the room for more, if there is any."""
        sentences = []
        if self.bottleneck:
            sentences.append(self.bottleneck.message)
        if self.room and self.room.count:
            sentences.append(self.room.message)
        return " ".join(sentences) or None

    def limits_in_words(self) -> str | None:
        """As in "3.9 of 4 cores, RAM peak 12.0G of 64.0G, 2h of its 8h"."""
        parts = []
        if self.cores and self.cores_used_mean is not None:
            parts.append(f"{self.cores_used_mean:.1f} of {self.cores:g} cores in use")
        if self.memory_peak_bytes is not None:
            memory = f"RAM peak {units.size(self.memory_peak_bytes)}"
            if self.memory_limit_bytes:
                memory += f" of {units.size(self.memory_limit_bytes)}"
            parts.append(memory)
        if self.oom_kills:
            parts.append(f"{counted(self.oom_kills, 'process')} killed for lack of RAM")
        if self.time_limit_seconds and self.time_left_seconds is not None:
            used = max(self.time_limit_seconds - self.time_left_seconds, 0)
            limit = units.duration(self.time_limit_seconds)
            parts.append(f"{units.duration(used)} of its {limit} time limit")
        return ", ".join(parts) or None


class Report(Struct, kw_only=True):
    version: int = VERSION
    job: Optional[str]
    start: Instant
    end: Instant
    gpus: list[GpuSummary]
    processes: list[ProcessSummary]
    findings: list[Finding]
    advice: list[str]
    intervals: list[GpuSummary]
    per_job: list[JobSummary] = []
    ending: Optional[Ending] = None
    request: Optional[str] = None  # the scheduler's flags for next time
    not_judged: list[str] = []
    stacks: list[StackGroup] = []
    # By id, where it covers several and so has no `ending`, or where a job failed after its command.
    failed_jobs: dict[str, Ending] = {}
    gpu_count: int = 1  # the most at once

    @property
    def observed_seconds(self) -> float:
        """Those of GPUs that the job had one after another add up."""
        times = [gpu.observed_seconds for gpu in self.gpus]
        return max(*times, sum(times) / self.gpu_count)

    @property
    def has_failures(self) -> bool:
        """An all-clear would then mislead."""
        return bool(self.failed_jobs) or (self.ending is not None and self.ending.failed)

    def failed_jobs_in_words(self) -> str | None:
        if self.ending and (later := self.failed_jobs.get(self.job or "")):
            error = f" {later.error_sentence}" if later.error else ""
            return f"After that, the job {later.phrase}.{error}"
        each = [f"{job} ({ending.brief or 'error'})" for job, ending in self.failed_jobs.items()]
        return f"{counted(len(each), 'job')} failed: {listed(each)}." if each else None


def tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def whole(value: float | None) -> int | None:
    return None if value is None else round(value)
