"""One GPU: large graphs, and everything that the driver says about it."""

from __future__ import annotations

from gputui.base import units
from gputui.model import metrics
from gputui.model.gpu import Gpu
from gputui.model.requests import Answer, MeasurePcie
from gputui.render.findings import in_full
from gputui.render.gpu_rows import instance_name, memory_text
from gputui.render.line import ACCENT, BOLD, CRITICAL, DIM, MEMORY, PLAIN, POWER, WORK, Line, paragraph, spread
from gputui.render.scene import GpuView
from gputui.tui.charts import Chart, charts, facts
from gputui.tui.page import Key, Poller, ScrollingPage
from gputui.tui.view import View

_Pcie = tuple["int | None", "int | None"]


def _of(value: int | None, most: int | None, unit: str = "") -> str:
    return units.UNKNOWN if value is None else f"{value} of {units.number(most)}{unit}"


def _switch(value: bool | None) -> str:
    return units.UNKNOWN if value is None else "on" if value else "off"


def _traffic(sent: int | None, received: int | None) -> str:
    return units.UNKNOWN if sent is None and received is None else f"{units.rate(sent)} out, {units.rate(received)} in"


def _readings(gpu: Gpu, pcie: _Pcie) -> list[tuple[str, str]]:
    reasons = ", ".join(gpu.clock_reasons or ["nothing"]).replace("_", " ")
    remap = "failed" if gpu.remap_failed else "pending" if gpu.remap_pending else "none pending"
    return [
        ("temperature", units.number(gpu.temperature_celsius, "°C")),
        ("fan", units.percent(gpu.fan_percent)),
        ("power", units.power_of_limit(gpu.power_watts, gpu.power_limit_watts)),
        ("P-state", units.UNKNOWN if gpu.pstate is None else f"P{gpu.pstate}"),
        ("SM clock", _of(gpu.clock_mhz, gpu.clock_max_mhz, " MHz")),
        ("held back by", units.UNKNOWN if gpu.clock_reasons is None else reasons),
        ("memory clock", _of(gpu.memory_clock_mhz, gpu.memory_clock_max_mhz, " MHz")),
        ("memory", memory_text(gpu)),
        ("unseen memory", units.size(gpu.memory_unaccounted_bytes)),
        ("bandwidth use", units.percent(gpu.memory_bandwidth_percent)),
        ("occupancy", units.percent(gpu.occupancy_percent)),
        ("tensor cores", units.percent(gpu.tensor_activity_percent)),
        ("encoder", units.percent(gpu.encoder_percent)),
        ("decoder", units.percent(gpu.decoder_percent)),
        ("PCIe gen", _of(gpu.pcie_generation, gpu.pcie_generation_max)),
        ("PCIe lanes", _of(gpu.pcie_width, gpu.pcie_width_max)),
        ("PCIe", _traffic(*pcie)),
        ("NVLink", _traffic(gpu.nvlink_sent_bytes_per_second, gpu.nvlink_received_bytes_per_second)),
        ("ECC errors", units.number(gpu.ecc_uncorrected, " uncorrected")),
        ("", units.number(gpu.ecc_corrected, " corrected")),
        ("row remap", units.UNKNOWN if gpu.remap_pending is None else remap),
        ("compute mode", gpu.compute_mode or units.UNKNOWN),
        ("persistence", _switch(gpu.persistence_mode)),
        ("display", _switch(gpu.display_active)),
        ("bus id", gpu.bus_id or units.UNKNOWN),
        ("minor number", units.number(gpu.minor)),
    ]


class GpuDetails(ScrollingPage):
    wants_ticks = True

    def __init__(self, view: View, host: str, index: int) -> None:
        super().__init__(view)
        self._measured: _Pcie
        self._select(host, index)

    def _select(self, host: str, index: int) -> None:
        def learn(answer: Answer) -> None:
            if self._key == (host, index):
                self._measured = answer.pcie or (None, None)

        self._key = (host, index)
        self._measured = (None, None)
        self._poller = Poller(self.view, host, MeasurePcie(index), learn)

    def _subject(self) -> GpuView | None:
        return next((view for view in self.view.scene.gpus if view.key == self._key), None)

    def keys(self) -> list[Key]:
        return [
            *super().keys(),
            Key("left", lambda: self._next(-1), hint="other GPUs", pair="→"),
            Key("right tab", lambda: self._next(1)),
        ]

    def _next(self, by: int) -> None:
        keys = [view.key for view in self.view.scene.gpus]
        if self._key in keys:
            self._select(*keys[(keys.index(self._key) + by) % len(keys)])

    def tick(self) -> None:
        subject = self._subject()
        live = self.view.source.can_inspect and self.view.playhead.moment is None
        if live and subject and not subject.problem and subject.gpu.pcie_sent_bytes_per_second is None:
            self._poller.tick()

    def body(self, width: int, height: int) -> list[Line]:
        subject, scene = self._subject(), self.view.scene
        if subject is None:
            return paragraph(f"There is no data for GPU {self._key[1]} at this time.", width)
        gpu, host = subject.gpu, f"{self._key[0]} " if scene.several_hosts else ""
        lines = paragraph(subject.problem, width, style=CRITICAL) if subject.problem else []
        for finding in subject.findings:
            lines += in_full(finding, scene.now, width, with_host=False)
        pcie = (gpu.pcie_sent_bytes_per_second, gpu.pcie_received_bytes_per_second)
        measured = self._measured if self.view.playhead.moment is None else pcie
        listing = facts(_readings(gpu, measured if pcie[0] is None else pcie), width, min(max(width // 40, 1), 4))
        listing += paragraph(gpu.uuid or units.UNKNOWN, width, [(f" {'UUID':<14}", DIM)])
        for instance in gpu.instances:
            text = f"{memory_text(instance):>10}  {subject.users(instance.index)[0]}  {instance.uuid or ''}"
            listing += paragraph(text, width, [(f" {instance_name(gpu, instance):<14}", DIM)])
        if track := self.view.history.hosts[self._key[0]].gpu(gpu.key):
            items = [
                Chart("util", metrics.UTILIZATION, gpu.utilization_percent, units.percent, 100, WORK),
                Chart("mem", metrics.MEMORY, gpu.memory_used_bytes, units.size, gpu.memory_total_bytes, MEMORY),
                Chart("SM activity", metrics.SM_ACTIVITY, gpu.sm_activity_percent, units.percent, 100, ACCENT),
                Chart("power", metrics.POWER, gpu.power_watts, units.watts, gpu.power_limit_watts, POWER),
            ]
            room = max(height - 1 - len(lines) - len(listing), 7)
            lines += charts(track.series, items, subject.snapshot.time, scene.span, width, room)
        title: Line = [(f" {host}GPU {gpu.index} ", BOLD), (f" {gpu.name or 'unknown GPU'} ", PLAIN)]
        return [spread(title, [subject.users(), (" ", PLAIN)], width), *self.window(lines + listing, width, height - 1)]
