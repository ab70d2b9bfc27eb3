"""Everything that the driver says about one GPU, in words."""

from __future__ import annotations

from typing import Optional

from gputui.base import units
from gputui.base.text import counted
from gputui.model import metrics
from gputui.model.gpu import Gpu
from gputui.model.requests import Holders
from gputui.render.charts import facts
from gputui.render.line import BOLD, Line
from gputui.render.shown_gpu import ShownGpu, memory_text, power_text, slice_name

Traffic = tuple[Optional[int], Optional[int]]  # bytes a second, sent and received
LABEL_WIDTH = 13
_COLUMN_WIDTH = 39
_MOST_COLUMNS = 4


def _of(value: int | None, most: int | None, unit: str = "") -> str:
    if value is None:
        return units.UNKNOWN
    return f"{value} of {units.number(most)}{unit}"


def _either(value: bool | None, if_true: str = "on", if_false: str = "off") -> str:
    if value is None:
        return units.UNKNOWN
    return if_true if value else if_false


def _traffic(sent: int | None, received: int | None) -> str:
    if sent is None and received is None:
        return units.UNKNOWN
    return f"{units.rate(sent)} out, {units.rate(received)} in"


def _held_back_by(gpu: Gpu) -> str:
    if gpu.clock_reasons is None:
        return units.UNKNOWN
    return ", ".join(gpu.clock_reasons).replace("_", " ") or "nothing"


def _repairs(gpu: Gpu) -> str:
    if gpu.remap_failed:
        return "a row remap failed"
    if gpu.retirement_pending:
        return "a page to retire"
    if gpu.remap_pending is None:
        return _either(gpu.retirement_pending, if_false="none pending")
    return _either(gpu.remap_pending, "a row to remap", "none pending")


def _pstate(gpu: Gpu) -> str:
    if gpu.pstate is None:
        return units.UNKNOWN
    return f"P{gpu.pstate}"


def _readings(gpu: Gpu, pcie: Traffic) -> list[tuple[str, str]]:
    nvlink = _traffic(gpu.nvlink_sent_bytes_per_second, gpu.nvlink_received_bytes_per_second)
    return [
        ("temperature", units.number(gpu.temperature_celsius, "°C")),
        ("fan", units.percent(gpu.fan_percent)),
        ("power", power_text(gpu)),
        ("P-state", _pstate(gpu)),
        ("SM clock", _of(gpu.clock_mhz, gpu.clock_max_mhz, " MHz")),
        ("held back by", _held_back_by(gpu)),
        ("memory clock", _of(gpu.memory_clock_mhz, gpu.memory_clock_max_mhz, " MHz")),
        ("memory", memory_text(gpu)),
        ("unseen memory", units.size(gpu.memory_unaccounted_bytes)),
        ("memory busy", units.percent(gpu.memory_bandwidth_percent)),
        ("occupancy", units.percent(gpu.occupancy_percent)),
        ("encoder", units.percent(gpu.encoder_percent)),
        ("decoder", units.percent(gpu.decoder_percent)),
        ("PCIe gen", _of(gpu.pcie_generation, gpu.pcie_generation_max)),
        ("PCIe lanes", _of(gpu.pcie_width, gpu.pcie_width_max)),
        ("PCIe", _traffic(*pcie)),
        ("NVLink", nvlink),
        ("ECC errors", units.number(gpu.ecc_uncorrected, " uncorrected")),
        ("ECC corrected", units.number(gpu.ecc_corrected)),
        ("repairs", _repairs(gpu)),
        ("compute mode", gpu.compute_mode or units.UNKNOWN),
        ("persistence", _either(gpu.persistence_mode)),
        ("display", _either(gpu.display_active)),
        ("bus id", gpu.bus_id or units.UNKNOWN),
        ("minor number", units.number(gpu.minor)),
    ]


def _pipe_lines(gpu: Gpu, width: int) -> list[Line]:
    """All of them, since only the busiest have graphs."""
    figures = []
    for metric in metrics.FURTHER:
        value = getattr(gpu, metric.key)
        if metric.is_pipe and value is not None:
            figures.append(f"{metric.title} {metric.show(value)}")
    if not figures:
        return []
    return facts([("busy with", ", ".join(figures))], width, least_label=LABEL_WIDTH)


def reading_lines(shown: ShownGpu, pcie: Traffic, width: int) -> list[Line]:
    gpu = shown.gpu
    columns = min(max(width // _COLUMN_WIDTH, 1), _MOST_COLUMNS)
    readings = facts(_readings(gpu.whole, pcie), width, columns)
    if gpu.whole is not gpu:
        readings.insert(0, [(f" Of all of GPU {gpu.index}:", BOLD)])
    slices = []
    for part in shown.slices():
        users, _ = part.users()
        slices.append(
            (slice_name(part.gpu), f"{memory_text(part.gpu):>10}  {users}  {part.gpu.uuid or ''}")
        )
    return [
        *_pipe_lines(gpu, width),
        *facts(slices, width, least_label=LABEL_WIDTH),
        *readings,
        *facts([("UUID", gpu.uuid or units.UNKNOWN)], width, least_label=LABEL_WIDTH),
    ]


def holder_lines(holders: Holders, listed_pids: set[int], width: int) -> list[Line]:
    """For memory that no listed process accounts for: who else has the device open."""
    texts = []
    for holder in holders.processes:
        if holder.pid not in listed_pids:
            texts.append(f"PID {holder.pid}  {holder.user}  {holder.command[:width]}")
    if not texts:
        texts.append("no other process that is visible from here")
    if holders.hidden_count:
        hidden = counted(holders.hidden_count, "process")
        texts.append(f"{hidden} of other users could not be checked")
    labels = ["device open in"] + [""] * len(texts)
    return facts(list(zip(labels, texts)), width, least_label=LABEL_WIDTH)
