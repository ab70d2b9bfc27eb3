"""One GPU at one moment. Field names are the JSON keys, and None is unknown."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct
from msgspec.structs import asdict, force_setattr, replace

from gputui.model.types import Amount, Count, Percent, Whole

# Values of `Gpu.error`.
NOT_RESPONDING = "not responding"  # while other GPUs answer
DRIVER_NOT_RESPONDING = "driver not responding"  # for any GPU
NO_PERMISSION = "no permission"

_NO_RECOVERY = (None, "none")

# Real cards overshoot their limit by a fifth. Broken sensors read 588 W on a 35 W laptop.
_MOST_TIMES_THE_POWER_LIMIT = 3
_MOST_LAPTOP_WATTS = 300
_MOST_WATTS = 5000

_CLOCK_REASONS = {
    0x1: "idle",
    0x2: "application_clocks",
    0x4: "power_cap",
    0x8: "hardware_slowdown",
    0x10: "sync_boost",
    0x20: "software_thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
    0x100: "display_clock",
    0x200: "board_limit",
    0x400: "reliability",
}
# What holds for a slice as it does for its card. Power does not, since it is that of all the slices.
_SHARED_WITH_SLICES = (
    *("index", "error", "stale_seconds", "allocated_to", "compute_mode"),
    *("temperature_celsius", "clock_mhz", "clock_max_mhz", "clock_reasons"),
)


def clock_reasons_of(mask: int) -> tuple[str, ...]:
    return tuple(name for bit, name in _CLOCK_REASONS.items() if mask & bit)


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
    utilization_percent: Percent = None
    sm_activity_percent: Percent = None
    occupancy_percent: Percent = None
    tensor_activity_percent: Percent = None
    dram_activity_percent: Percent = None
    fp32_activity_percent: Percent = None
    fp64_activity_percent: Percent = None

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
    retirement_pending: Optional[bool] = None
    recovery_action: Optional[str] = None
    dram_activity_percent: Percent = None
    fp32_activity_percent: Percent = None
    fp64_activity_percent: Percent = None
    pcie_activity_percent: Percent = None

    def __post_init__(self) -> None:
        """Runs on decoding too, so that impossible power is unknown in recordings and logs."""
        watts = self.power_watts
        if watts is None:
            return
        limit = self.power_limit_watts
        if limit:
            possible = watts <= limit * _MOST_TIMES_THE_POWER_LIMIT
        elif "Laptop" in (self.name or ""):
            possible = watts <= _MOST_LAPTOP_WATTS
        else:
            possible = watts <= _MOST_WATTS
        if not possible:
            force_setattr(self, "power_watts", None)

    def with_readings(self, **values: object) -> Gpu:
        """Use this for a new power: before msgspec 0.21, `replace` skips the check above."""
        gpu = replace(self, **values)
        gpu.__post_init__()
        return gpu

    @property
    def key(self) -> str:
        return self.uuid or f"#{self.index}"

    @property
    def place(self) -> tuple[int, ...]:
        """Its index, and after that a slice's own."""
        return (self.index,)

    @property
    def label(self) -> str:
        """Such as 3, or 3:1 for a slice."""
        return ":".join(map(str, self.place))

    @property
    def whole(self) -> Gpu:
        """The card that a slice is part of."""
        return self

    def slices(self) -> list[GpuSlice]:
        if not self.instances:
            return []
        of_the_card = {field: getattr(self, field) for field in _SHARED_WITH_SLICES}
        slices = []
        for part in self.instances:
            own = asdict(part)
            del own["gpu_instance"]
            slices.append(GpuSlice(**own | of_the_card, card=self, part=part))
        return slices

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
        taken = self.memory_used_bytes + (self.memory_reserved_bytes or 0)
        return max(self.memory_total_bytes - taken, 0)

    @property
    def is_late(self) -> bool:
        """Its figures are old or missing, but nothing is known to be wrong with it."""
        return bool(self.stale_seconds) and not self.error

    @property
    def has_fault(self) -> bool:
        """Of its memory, or one for which the driver asks for a recovery."""
        if self.ecc_uncorrected or self.remap_failed or self.remap_pending:
            return True
        return self.retirement_pending or self.recovery_action not in _NO_RECOVERY

    @property
    def needs_recovery(self) -> bool:
        return self.recovery_action not in _NO_RECOVERY

    def unread(self, error: str | None, stale_seconds: float | None) -> Gpu:
        """The same GPU with nothing known but what says which it is, and where."""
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
            display_active=self.display_active,
        )


class GpuSlice(Gpu, frozen=True, gc=False, kw_only=True):
    """A MIG slice as a GPU of its own, for history, rules and graphs. No snapshot holds one."""

    card: Gpu
    part: Instance

    @property
    def key(self) -> str:
        return self.uuid or f"#{self.label}"

    @property
    def place(self) -> tuple[int, ...]:
        return self.index, self.part.index

    @property
    def whole(self) -> Gpu:
        return self.card
