"""The fields of `nvidia-smi --query-gpu` and of `dmon`, and which column of a log holds each."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from gputui.base.text import clean
from gputui.recording.nvidia_smi import values


class _Field(NamedTuple):
    key: str  # a field of Gpu, or one that rows.py turns into one
    parse: Callable[[str], Any]
    names: str  # as nvidia-smi takes or prints them; where a log has several, the first is used


_FIELDS = (
    _Field("time", values.moment, "timestamp datetime time date"),
    _Field("host", values.host, "host hostname host_name node nodename node_name machine server"),
    _Field("index", values.index, "index gpu_index"),
    _Field("uuid", values.matching(r"GPU-[\w-]{1,36}"), "uuid gpu_uuid"),
    _Field("bus_id", values.matching(r"\w{4,8}:\w\w:\w\w\.\w"), "pci.bus_id gpu_bus_id"),
    _Field("name", values.text, "name gpu_name"),
    _Field("driver", values.text, "driver_version"),
    _Field("utilization_percent", values.percent, "utilization.gpu"),
    _Field("memory_bandwidth_percent", values.percent, "utilization.memory"),
    _Field("encoder_percent", values.percent, "utilization.encoder"),
    _Field("decoder_percent", values.percent, "utilization.decoder"),
    _Field("memory_used_bytes", values.memory, "memory.used"),
    _Field("memory_total_bytes", values.memory, "memory.total"),
    _Field("memory_reserved_bytes", values.memory, "memory.reserved"),
    _Field("memory_free_bytes", values.memory, "memory.free"),
    _Field("power_watts", values.watts, "power.draw power.draw.average power.draw.instant"),
    _Field("power_limit_watts", values.watts, "enforced.power.limit power.limit"),
    _Field("temperature_celsius", values.celsius, "temperature.gpu"),
    _Field("fan_percent", values.fan_percent, "fan.speed"),
    _Field("pstate", values.pstate, "pstate"),
    _Field(
        "clock_mhz",
        values.megahertz,
        "clocks.current.sm clocks.sm clocks.current.graphics clocks.gr",
    ),
    _Field("clock_max_mhz", values.megahertz, "clocks.max.sm clocks.max.graphics clocks.max.gr"),
    _Field("memory_clock_mhz", values.megahertz, "clocks.current.memory clocks.mem"),
    _Field("memory_clock_max_mhz", values.megahertz, "clocks.max.memory clocks.max.mem"),
    _Field(
        "clock_reasons",
        values.clock_reasons,
        "clocks_event_reasons.active clocks_throttle_reasons.active",
    ),
    _Field("pcie_generation", values.whole, "pcie.link.gen.gpucurrent pcie.link.gen.current"),
    _Field("pcie_generation_max", values.whole, "pcie.link.gen.max"),
    _Field("pcie_width", values.whole, "pcie.link.width.current"),
    _Field("pcie_width_max", values.whole, "pcie.link.width.max"),
    _Field("pcie_received_bytes_per_second", values.throughput, "rxpci"),
    _Field("pcie_sent_bytes_per_second", values.throughput, "txpci"),
    _Field("ecc_corrected", values.whole, "ecc.errors.corrected.volatile.total"),
    _Field("ecc_uncorrected", values.whole, "ecc.errors.uncorrected.volatile.total"),
    _Field("compute_mode", values.compute_mode, "compute_mode"),
    _Field("persistence_mode", values.switch, "persistence_mode"),
    _Field("display_active", values.switch, "display_active"),
    _Field("mig_mode", values.switch, "mig.mode.current"),
)
_READINGS = {
    "utilization_percent",
    "memory_used_bytes",
    "memory_free_bytes",
    "power_watts",
    "temperature_celsius",
}
# What dmon calls them. Its sm is the same figure as utilization.gpu.
_DMON_NAMES = {
    "gpu": "index",
    "pwr": "power.draw",
    "gtemp": "temperature.gpu",
    "temp": "temperature.gpu",
    "sm": "utilization.gpu",
    "mem": "utilization.memory",
    "enc": "utilization.encoder",
    "dec": "utilization.decoder",
    "mclk": "clocks.mem",
    "pclk": "clocks.sm",
    "fb": "memory.used",
    "sbecc": "ecc.errors.corrected.volatile.total",
    "dbecc": "ecc.errors.uncorrected.volatile.total",
}
_DMON_HEADER = re.compile(r"# ?((?:date[ ,]+)?(?:time[ ,]+)?gpu(?:[ ,]+\w+)+)[ ,]*")
# pandas writes its row numbers under an empty title.
_TITLE = re.compile(r"(\w[\w. -]*?|) ?(?:[\[(]([^\[\]()]*)[\])])?")
_SEPARATORS = (",", ";", "\t")  # a spreadsheet may have saved the log
_PADDING = ' \t\r\n"'


class _UsedColumn(NamedTuple):
    position: int
    key: str
    parse: Callable[[str], Any]


class LogColumns:
    """What each cell of a row holds."""

    def __init__(self, titles: Sequence[tuple[str, str]], separator: str | None) -> None:
        """Each title is a name and a unit, which may be empty. With no separator, spaces part the cells."""
        self.names = [name for name, _ in titles]
        self.unknown = list(self.names)
        self.in_odd_units: list[str] = []
        self._separator = separator
        self._used: list[_UsedColumn] = []
        for field in _FIELDS:
            present = [name for name in field.names.split() if name in self.names]
            if present:
                position = self.names.index(present[0])
                self._use(field, position, unit=titles[position][1])
                self.unknown = [name for name in self.unknown if name not in present]
        self.has_time = any(column.key == "time" for column in self._used)
        self._has_date_apart = {"date", "time"} <= set(self.names)

    @property
    def used_count(self) -> int:
        return len(self._used)

    def _use(self, field: _Field, position: int, unit: str) -> None:
        parse = field.parse
        if isinstance(parse, values.Quantity):
            if unit and unit not in parse.units:
                self.in_odd_units.append(f"{self.names[position]} [{clean(unit)}]")
                return
            parse = partial(parse.in_unit, unit)
        self._used.append(_UsedColumn(position, field.key, parse))

    @classmethod
    def of_header(cls, line: str) -> LogColumns | None:
        """None unless the line names fields, and a reading among them."""
        line = line.lower().strip("\r\n\ufeff")
        columns = cls._of_dmon(line) or cls._of_csv(line)
        if columns is None or _READINGS.isdisjoint(column.key for column in columns._used):
            return None
        return columns

    @classmethod
    def _of_dmon(cls, line: str) -> LogColumns | None:
        found = _DMON_HEADER.fullmatch(line)
        if not found:
            return None
        names = found[1].replace(",", " ").split()
        if "pid" in names:
            return None  # pmon has the same names, for each process
        if names[:2] == ["date", "gpu"]:
            names[0] = "day"  # which dates no sample
        titles = [(_DMON_NAMES.get(name, name), "") for name in names]
        return cls(titles, "," if "," in line else None)

    @classmethod
    def _of_csv(cls, line: str) -> LogColumns | None:
        if "." not in line:  # each reading has one in its name
            return None
        titles = []
        separator = max(_SEPARATORS, key=line.count)
        for cell in line.split(separator):
            title = _TITLE.fullmatch(cell.strip(_PADDING + "#"))
            if not title:
                return None
            name, unit = title.groups("")
            titles.append((name, unit.replace(" ", "")))
        return cls(titles, separator)

    def split(self, line: str) -> list[str]:
        return [cell.strip(_PADDING) for cell in line.split(self._separator)]

    def read(self, cells: Sequence[str]) -> dict[str, Any]:
        """Raises ValueError, with the reason, for a row that does not fit."""
        if len(cells) != len(self.names):
            raise ValueError(f"it has {len(cells)} cells for {len(self.names)} fields")
        row = {}
        for position, key, parse in self._used:
            cell = cells[position]
            if self._has_date_apart and self.names[position] == "time":
                cell = f"{cells[self.names.index('date')]} {cell}"
            try:
                row[key] = parse(cell)
            except ValueError:
                raise ValueError(f"'{cell[:40]}' is no {self.names[position]}") from None
        return row
