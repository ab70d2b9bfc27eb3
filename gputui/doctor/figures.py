"""The figures that gputui and nvidia-smi both give, in nvidia-smi's units, and how they compare."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, Optional, Union

from msgspec import Struct

from gputui.base.units import MIB
from gputui.model import metrics
from gputui.model.gpu import Gpu, Instance, clock_reasons_of
from gputui.model.snapshot import Snapshot

Value = Union[float, str, None]
LISTED = "listed"


class Key(NamedTuple):
    subject: str  # such as GPU 0, GPU 0:1 or PID 7718
    figure: str


Sample = dict[Key, Value]


def _mib(size: int) -> int:
    return round(size / MIB)


def _enabled(flag: bool) -> str:
    return "enabled" if flag else "disabled"


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"


def _reasons(names: tuple[str, ...]) -> str:
    return " ".join(names) or "none"


def _reasons_in_mask(text: str) -> str:
    return _reasons(clock_reasons_of(int(text, 16)))


def _compute_mode(text: str) -> str:
    return text.lower().partition("_")[0]  # as in Exclusive_Process


def _pstate(text: str) -> float:
    return float(text.removeprefix("P"))


class Figure(NamedTuple):
    label: str
    field: str  # of Gpu
    query: str  # for nvidia-smi --query-gpu
    tolerance: float = 0
    from_field: Callable[[Any], Value] = float
    from_text: Callable[[str], Value] = float

    def of(self, device: Gpu | Instance) -> Value:
        value = getattr(device, self.field)
        if value is None:
            return None
        return self.from_field(value)


def _word(label: str, field: str, query: str, from_field: Callable[[Any], str]) -> Figure:
    return Figure(label, field, query, 0, from_field, str.lower)


MEMORY_TOTAL = Figure("memory total, MiB", "memory_total_bytes", "memory.total", 1, _mib)
MEMORY_USED = Figure("memory used, MiB", "memory_used_bytes", "memory.used", 8, _mib)
PROCESS_MEMORY = "GPU memory, MiB"
FIGURES = (
    Figure("name", "name", "name", 0, str, str),
    Figure("UUID", "uuid", "uuid", 0, str, str),
    _word("bus id", "bus_id", "pci.bus_id", str.lower),
    MEMORY_TOTAL,
    MEMORY_USED,
    Figure("memory reserved, MiB", "memory_reserved_bytes", "memory.reserved", 1, _mib),
    Figure("utilization, %", "utilization_percent", "utilization.gpu", 5),
    Figure("memory bandwidth, %", "memory_bandwidth_percent", "utilization.memory", 5),
    Figure("encoder, %", "encoder_percent", "utilization.encoder", 5),
    Figure("decoder, %", "decoder_percent", "utilization.decoder", 5),
    Figure("temperature, C", "temperature_celsius", "temperature.gpu", 2),
    Figure("fan, %", "fan_percent", "fan.speed", 2),
    Figure("power, W", "power_watts", "power.draw", 10),
    Figure("power limit, W", "power_limit_watts", "enforced.power.limit", 1),
    Figure("clock, MHz", "clock_mhz", "clocks.sm", 30),
    Figure("highest clock, MHz", "clock_max_mhz", "clocks.max.sm"),
    Figure("memory clock, MHz", "memory_clock_mhz", "clocks.mem", 1),
    Figure("highest memory clock, MHz", "memory_clock_max_mhz", "clocks.max.mem"),
    Figure(
        "clock reasons",
        "clock_reasons",
        "clocks_throttle_reasons.active",
        0,
        _reasons,
        _reasons_in_mask,
    ),
    Figure("performance state", "pstate", "pstate", from_text=_pstate),
    Figure("PCIe generation", "pcie_generation", "pcie.link.gen.current"),
    Figure("highest PCIe generation", "pcie_generation_max", "pcie.link.gen.max"),
    Figure("PCIe width", "pcie_width", "pcie.link.width.current"),
    Figure("highest PCIe width", "pcie_width_max", "pcie.link.width.max"),
    Figure("corrected ECC errors", "ecc_corrected", "ecc.errors.corrected.volatile.total"),
    Figure("uncorrected ECC errors", "ecc_uncorrected", "ecc.errors.uncorrected.volatile.total"),
    _word("retirement pending", "retirement_pending", "retired_pages.pending", _yes),
    _word("remap pending", "remap_pending", "remapped_rows.pending", _yes),
    _word("remap failed", "remap_failed", "remapped_rows.failure", _yes),
    Figure("compute mode", "compute_mode", "compute_mode", 0, str, _compute_mode),
    _word("persistence mode", "persistence_mode", "persistence_mode", _enabled),
    _word("display", "display_active", "display_active", _enabled),
    _word("MIG mode", "mig_mode", "mig.mode.current", _enabled),
)
TOLERANCES = {figure.label: figure.tolerance for figure in FIGURES} | {PROCESS_MEMORY: 8}
# nvidia-smi's queries lack these, so they are only shown.
_UNCOMPARED = tuple(
    Figure(f"{metric.full_title}, %", metric.key, query="")
    for metric in (metrics.SM_ACTIVITY, *(each for each in metrics.FURTHER if each.is_pipe))
)
_OF_SLICES = tuple(
    figure
    for figure in (*FIGURES, *_UNCOMPARED)
    if any(figure.field == metric.key for metric in metrics.OF_SLICES)
)


def sample_of(snapshot: Snapshot) -> Sample:
    sample: Sample = {}
    for gpu in snapshot.gpus:
        subject = f"GPU {gpu.index}"
        sample[Key(subject, LISTED)] = "yes"
        for figure in (*FIGURES, *_UNCOMPARED):
            sample[Key(subject, figure.label)] = figure.of(gpu)
        for part in gpu.instances:
            for figure in _OF_SLICES:
                sample[Key(f"{subject}:{part.index}", figure.label)] = figure.of(part)
    sizes: dict[int, list[Value]] = defaultdict(list)
    for process in snapshot.processes:
        if process.type != "G":
            size = process.gpu_memory_bytes
            sizes[process.pid].append(size and _mib(size))
    return sample | sample_of_processes(sizes)


def sample_of_processes(sizes: dict[int, list[Value]]) -> Sample:
    """From the MiB that each PID has on each of its GPUs."""
    sample: Sample = {}
    for pid, parts in sorted(sizes.items()):
        known = [part for part in parts if isinstance(part, (int, float))]
        sample[Key(f"PID {pid}", LISTED)] = "yes"
        if known:
            sample[Key(f"PID {pid}", PROCESS_MEMORY)] = sum(known)
    return sample


class CrossCheck(Struct):
    subject: str
    figure: str
    gputui: Union[float, str, None]
    nvidia_smi: Union[float, str, None]
    differs: Optional[bool]  # None if nvidia-smi does not give it


def compare(ours: list[Sample], theirs: list[Sample]) -> list[CrossCheck]:
    """nvidia-smi's samples were taken before, between and after ours."""
    keys: dict[Key, None] = {}
    for sample in ours + theirs:
        keys.update(dict.fromkeys(sample))
    comparisons = []
    for key in keys:
        our_values, their_values = _values(key, ours), _values(key, theirs)
        differs = _differs(our_values, their_values, TOLERANCES.get(key.figure, 0))
        if key.subject.startswith("PID") and not _is_comparable(key, ours, theirs):
            differs = None
        comparisons.append(CrossCheck(*key, _last(our_values), _last(their_values), differs))
    return comparisons


def _values(key: Key, samples: list[Sample]) -> list[Value]:
    """The known ones."""
    if key.figure == LISTED:
        return [sample.get(key, "no") for sample in samples]
    return [sample[key] for sample in samples if sample.get(key) is not None]


def _last(values: list[Value]) -> Value:
    if not values:
        return None
    return values[-1]


def _is_comparable(key: Key, ours: list[Sample], theirs: list[Sample]) -> bool:
    """Not a process that came or went, nor one on a slice that nvidia-smi may not query."""
    listed = Key(key.subject, LISTED)
    if all(listed in sample for sample in theirs):
        return True
    has_slices = any(":" in other.subject for other in ours[0])
    return not has_slices and all(listed in sample for sample in ours)


def _differs(ours: list[Value], theirs: list[Value], tolerance: float) -> bool | None:
    if not theirs:
        return None
    if set(ours) & set(theirs):
        return False
    our_numbers, their_numbers = _numbers(ours), _numbers(theirs)
    if not our_numbers or not their_numbers:
        return True
    # A figure that moves may be as far from the other's as it gets from itself.
    movement = max(_spread(our_numbers), _spread(their_numbers))
    gap = max(min(our_numbers) - max(their_numbers), min(their_numbers) - max(our_numbers))
    return gap > tolerance + movement


def _numbers(values: list[Value]) -> list[float]:
    return [value for value in values if isinstance(value, (int, float))]


def _spread(numbers: list[float]) -> float:
    return max(numbers) - min(numbers)
