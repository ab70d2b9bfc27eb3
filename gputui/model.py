"""One frozen snapshot per host per tick. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Optional, Union

from msgspec import Meta, Struct

from gputui.clock import Instant
from gputui.units import MIB

VERSION = 1
# More than an idle card reports as used, and less than any CUDA context takes.
EMPTY_BYTES = 64 * MIB

Whole = Annotated[int, Meta(ge=0, le=2**62)]
Count = Optional[Whole]
Amount = Union[Whole, Annotated[float, Meta(ge=0, le=2**62)], None]
Percent = Union[Annotated[int, Meta(ge=0, le=100)], Annotated[float, Meta(ge=0, le=100)], None]


class Instance(Struct, frozen=True, gc=False):
    """A MIG slice of a GPU."""

    index: Whole
    uuid: Optional[str] = None
    name: Optional[str] = None
    gpu_instance: Count = None
    memory_used_bytes: Count = None
    memory_total_bytes: Count = None
    process_count: Count = None
    free: bool = False

    @property
    def profile(self) -> str:
        return (self.name or "").rpartition("MIG ")[2] or "MIG"


class Gpu(Struct, frozen=True, gc=False):
    index: Whole
    uuid: Optional[str] = None
    name: Optional[str] = None
    error: Optional[str] = None
    stale_seconds: Amount = None
    # What changes on every tick stands together, which makes recordings smaller.
    utilization_percent: Percent = None
    memory_used_bytes: Count = None
    temperature_celsius: Amount = None
    power_watts: Amount = None
    memory_bandwidth_percent: Percent = None
    clock_mhz: Count = None
    clock_reasons: Optional[tuple[str, ...]] = None
    memory_total_bytes: Count = None
    memory_reserved_bytes: Count = None
    memory_unaccounted_bytes: Count = None
    memory_shared: bool = False
    power_limit_watts: Amount = None
    free: bool = False
    process_count: Count = None
    compute_user_count: Count = None
    processes_error: Optional[str] = None
    allocated_to: Optional[str] = None
    bus_id: Optional[str] = None
    minor: Count = None
    clock_max_mhz: Count = None
    memory_clock_mhz: Count = None
    memory_clock_max_mhz: Count = None
    pstate: Count = None
    fan_percent: Count = None
    pcie_generation: Count = None
    pcie_generation_max: Count = None
    pcie_width: Count = None
    pcie_width_max: Count = None
    encoder_percent: Percent = None
    decoder_percent: Percent = None
    ecc_corrected: Count = None
    ecc_uncorrected: Count = None
    remap_pending: Optional[bool] = None
    remap_failed: Optional[bool] = None
    xids: tuple[Whole, ...] = ()
    compute_mode: Optional[str] = None
    persistence_mode: Optional[bool] = None
    display_active: Optional[bool] = None
    mig_mode: Optional[bool] = None
    sm_activity_percent: Percent = None
    occupancy_percent: Percent = None
    tensor_activity_percent: Percent = None
    pcie_sent_bytes_per_second: Count = None
    pcie_received_bytes_per_second: Count = None
    nvlink_sent_bytes_per_second: Count = None
    nvlink_received_bytes_per_second: Count = None
    instances: tuple[Instance, ...] = ()

    @property
    def key(self) -> str:
        return self.uuid or f"#{self.index}"

    @property
    def short_name(self) -> str:
        name = self.name or "unknown GPU"
        for brand in ("NVIDIA ", "GeForce ", "Tesla "):
            name = name.removeprefix(brand)
        return name.partition(" HBM")[0]

    @property
    def memory_free_bytes(self) -> int | None:
        if self.memory_total_bytes is None or self.memory_used_bytes is None:
            return None
        return max(self.memory_total_bytes - self.memory_used_bytes - (self.memory_reserved_bytes or 0), 0)

    def unread(self, error: str | None, stale_seconds: float | None) -> Gpu:
        """The same GPU with nothing known but what never changes."""
        return Gpu(
            self.index,
            self.uuid,
            self.name,
            error,
            stale_seconds,
            memory_total_bytes=self.memory_total_bytes,
            bus_id=self.bus_id,
            minor=self.minor,
            allocated_to=self.allocated_to,
        )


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


class Finding(Struct, frozen=True, gc=False):
    kind: str
    severity: str
    gpus: tuple[int, ...]
    pids: tuple[int, ...]
    since: Instant
    message: str
    advice: str
    host: str = ""
    until: Optional[Instant] = None

    @property
    def rank(self) -> int:
        return ("note", "warning", "critical").index(self.severity)

    @property
    def is_trouble(self) -> bool:
        return self.severity != "note"

    def concerns_any(self, processes: Iterable[Process]) -> bool:
        return any(process.pid in self.pids for process in processes)


class Snapshot(Struct, frozen=True, gc=False, kw_only=True):
    version: int = VERSION
    time: Instant
    host: str
    driver: Optional[str] = None
    cuda: Optional[str] = None
    error: Optional[str] = None
    stale_seconds: Amount = None
    interval_seconds: Amount = None
    uid: Count = None
    cpu_percent: Percent = None
    memory_used_bytes: Count = None
    memory_total_bytes: Count = None
    gpus: tuple[Gpu, ...]
    processes: tuple[Process, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def gap_seconds(self) -> float:
        """Samples further apart than this leave the time between them unobserved."""
        interval = self.interval_seconds or 20
        return max(3 * interval, interval + 3)

    def is_mine(self, process: Process) -> bool:
        return process.uid is not None and process.uid == self.uid
