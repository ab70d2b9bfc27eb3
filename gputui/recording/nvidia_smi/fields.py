"""The fields of `nvidia-smi --query-gpu`, and the GPU that a row of them describes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gputui.recording.nvidia_smi import values


class Field(NamedTuple):
    key: str  # a field of Gpu, or one that rows.py turns into one
    parse: Callable[[str], Any]
    names: str  # as nvidia-smi takes or prints them; where a log has several, the first is used


_FIELDS = (
    Field("time", values.moment, "timestamp time datetime date"),
    Field("index", values.index, "index"),
    Field("uuid", values.matching(r"GPU-[\w-]{1,36}"), "uuid gpu_uuid"),
    Field("bus_id", values.matching(r"\w{4,8}:\w\w:\w\w\.\w"), "pci.bus_id gpu_bus_id"),
    Field("name", values.text, "name gpu_name"),
    Field("driver", values.text, "driver_version"),
    Field("utilization_percent", values.percent, "utilization.gpu"),
    Field("memory_bandwidth_percent", values.percent, "utilization.memory"),
    Field("encoder_percent", values.percent, "utilization.encoder"),
    Field("decoder_percent", values.percent, "utilization.decoder"),
    Field("memory_used_bytes", values.memory, "memory.used"),
    Field("memory_total_bytes", values.memory, "memory.total"),
    Field("memory_reserved_bytes", values.memory, "memory.reserved"),
    Field("memory_free_bytes", values.memory, "memory.free"),
    Field("power_watts", values.watts, "power.draw power.draw.average power.draw.instant"),
    Field("power_limit_watts", values.watts, "enforced.power.limit power.limit"),
    Field("temperature_celsius", values.celsius, "temperature.gpu"),
    Field("fan_percent", values.fan_percent, "fan.speed"),
    Field("pstate", values.pstate, "pstate"),
    Field(
        "clock_mhz",
        values.megahertz,
        "clocks.current.sm clocks.sm clocks.current.graphics clocks.gr",
    ),
    Field("clock_max_mhz", values.megahertz, "clocks.max.sm clocks.max.graphics clocks.max.gr"),
    Field("memory_clock_mhz", values.megahertz, "clocks.current.memory clocks.mem"),
    Field("memory_clock_max_mhz", values.megahertz, "clocks.max.memory clocks.max.mem"),
    Field(
        "clock_reasons",
        values.clock_reasons,
        "clocks_event_reasons.active clocks_throttle_reasons.active",
    ),
    Field("pcie_generation", values.whole, "pcie.link.gen.gpucurrent pcie.link.gen.current"),
    Field("pcie_generation_max", values.whole, "pcie.link.gen.max"),
    Field("pcie_width", values.whole, "pcie.link.width.current"),
    Field("pcie_width_max", values.whole, "pcie.link.width.max"),
    Field("ecc_corrected", values.whole, "ecc.errors.corrected.volatile.total"),
    Field("ecc_uncorrected", values.whole, "ecc.errors.uncorrected.volatile.total"),
    Field("compute_mode", values.compute_mode, "compute_mode"),
    Field("persistence_mode", values.switch, "persistence_mode"),
    Field("display_active", values.switch, "display_active"),
    Field("mig_mode", values.switch, "mig.mode.current"),
)
_READINGS = {
    "utilization_percent",
    "memory_used_bytes",
    "memory_free_bytes",
    "power_watts",
    "temperature_celsius",
}
_UNITS = ("[%]", "[mib]", "[mb]", "[w]", "[mhz]", "[c]", "[°c]", "[s]")
# pandas writes its row numbers under an empty title.
_TITLE = re.compile(r"([a-z_][\w. ]*?|) ?(\[.{1,5}\])?")
_SEPARATORS = (",", ";", "\t")  # a spreadsheet may have saved the log


class Column(NamedTuple):
    position: int
    key: str
    parse: Callable[[str], Any]


class Layout:
    """What each cell of a row holds."""

    def __init__(self, names: Sequence[str], separator: str = ",") -> None:
        self.separator = separator
        self.names = tuple(names)
        self.columns: list[Column] = []
        self.unknown = list(names)
        for field in _FIELDS:
            present = [name for name in field.names.split() if name in names]
            if present:
                self.columns.append(Column(names.index(present[0]), field.key, field.parse))
            self.unknown = [name for name in self.unknown if name not in present]
        self.has_time = any(column.key == "time" for column in self.columns)

    @classmethod
    def of_header(cls, line: str) -> Layout | None:
        """None unless the line names fields, and a reading among them."""
        names = []
        separator = max(_SEPARATORS, key=line.count)
        for cell in line.lower().split(separator):
            title = _TITLE.fullmatch(cell.strip(' \t\r\n"#\ufeff'))
            if not title:
                return None
            name, unit = title.groups()
            if unit and unit.replace(" ", "") not in _UNITS:
                # A script has converted it, so it is not nvidia-smi's field.
                name = f"{name} {unit}"
            names.append(name)
        layout = cls(names, separator)
        if _READINGS.isdisjoint(column.key for column in layout.columns):
            return None
        return layout

    def read(self, cells: Sequence[str]) -> dict[str, Any]:
        """Raises ValueError, with the reason, for a row that does not fit."""
        if len(cells) != len(self.names):
            raise ValueError(f"it has {len(cells)} cells for {len(self.names)} fields")
        row = {}
        for position, key, parse in self.columns:
            cell = cells[position].strip(' \t\r\n"')
            try:
                row[key] = parse(cell)
            except ValueError:
                raise ValueError(f"'{cell[:40]}' is no {self.names[position]}") from None
        return row
