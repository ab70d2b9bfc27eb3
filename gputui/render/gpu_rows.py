"""GPUs at a line each, or several to a line."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.model import metrics
from gputui.model.gpu import Gpu, Instance
from gputui.model.metrics import Metric
from gputui.render.graph import sparkline
from gputui.render.line import BOLD, CRITICAL, DIM, MEMORY, PLAIN, POWER, WORK, Line, Span, sized
from gputui.render.scene import GpuView, Scene, mark_of

_SPACE: Span = (" ", PLAIN)


def utilization_text(gpu: Gpu) -> str:
    return "n/a" if gpu.mig_mode and gpu.utilization_percent is None else units.percent(gpu.utilization_percent)


def memory_text(device: Gpu | Instance) -> str:
    text = units.size_of_total(device.memory_used_bytes, device.memory_total_bytes)
    return f"shared {text}" if isinstance(device, Gpu) and device.memory_shared else text


def power_scale(gpu: Gpu, values: Sequence[float | None]) -> float:
    return gpu.power_limit_watts or max(filter(None, values), default=1)


def instance_name(gpu: Gpu, instance: Instance) -> str:
    return f"{gpu.index}:{instance.index} {instance.profile}"


class Rows:
    """Shares a width out between the columns. Figures come before graphs, and graphs before names."""

    def __init__(self, scene: Scene, width: int, graphs: bool = True) -> None:
        self._scene = scene
        gpus = [view.gpu for view in scene.gpus]
        self._index = max((len(str(gpu.index)) for gpu in gpus), default=1)
        self._memory = max((len(memory_text(gpu)) for gpu in gpus), default=0)
        self._memory = max(self._memory, 10)
        names = [width_of(gpu.short_name) for gpu in gpus]
        names += [len(instance_name(gpu, instance)) for gpu in gpus for instance in gpu.instances]
        users = max((width_of(view.users()[0]) for view in scene.gpus), default=0)
        room = width - (self._index + 9 + self._memory)

        def take(cells: int, gap: int = 1) -> int:
            nonlocal room
            if room < cells + gap:
                return 0
            room -= cells + gap
            return cells

        self._graph = take(6) if graphs else 0
        self._users = take(6, 2)
        self._name = take(min(max(names, default=0), 11 if width < 100 else 22))
        self._temperature = take(4)
        self._power = take(9) or take(5)
        self._memory_graph = take(6) if graphs else 0
        self._users += (
            take(min(max(users - 6, 0), max(room // 2 if graphs else room, min(room, 6))), 0) if self._users else 0
        )
        self._power_graph = take(12) if graphs and room > 45 else 0
        if self._graph:
            quarter = room // 4
            self._memory_graph += quarter if self._memory_graph else 0
            self._power_graph += quarter if self._power_graph else 0
            self._graph += room - quarter * (bool(self._memory_graph) + bool(self._power_graph)) - 1

    def _lead(self, index: str, name: str, style: str = PLAIN) -> Line:
        lead: Line = [(f" {index:>{self._index}} ", BOLD)]
        return [*lead, (fit(name, self._name) + " ", style)] if self._name else lead

    def titles(self) -> Line:
        def over(graph: int, figure: int, title: str) -> str:
            return fit(title, graph + figure + 1) if graph else fit(title, figure, right=True)

        span = units.duration(self._scene.span)
        utilization = f"UTILIZATION, {span}" if self._graph > 10 else f"UTIL, {span}" if self._graph else "UTIL"
        titles = [
            fit(" GPU", self._index + 2 + (self._name and self._name + 1)) if self._name else " " * (self._index + 2),
            over(self._graph, 4, utilization) + "   ",
            over(self._memory_graph, self._memory, "MEMORY"),
            " TEMP" if self._temperature else "",
            " " + over(self._power_graph, self._power, "POWER") if self._power else "",
            "  USERS" if self._users else "",
        ]
        return [("".join(titles), DIM)]

    def _sparkline(self, view: GpuView, metric: Metric, width: int, scale: float | None, style: str) -> Line:
        if not width:
            return []
        values = self._scene.columns(view, metric, width)
        return [(sparkline(values, scale or power_scale(view.gpu, values)), style), _SPACE]

    def gpu(self, view: GpuView) -> Line:
        gpu = view.gpu
        line = self._lead(str(gpu.index), gpu.short_name)
        if view.problem:
            return [*line, mark_of(view.findings), (f" {view.problem}", CRITICAL)]
        if gpu.mig_mode and self._graph:
            line.append((fit("(MIG)", self._graph, right=True) + " ", DIM))
        else:
            line += self._sparkline(view, metrics.UTILIZATION, self._graph, 100, WORK)
        line += [(f"{utilization_text(gpu):>4} ", PLAIN), mark_of(view.findings), _SPACE]
        line += self._sparkline(view, metrics.MEMORY, self._memory_graph, gpu.memory_total_bytes, MEMORY)
        line.append((fit(memory_text(gpu), self._memory, right=True), PLAIN))
        if self._temperature:
            line.append((f" {units.number(gpu.temperature_celsius, '°'):>4}", PLAIN))
        if self._power:
            limit = gpu.power_limit_watts if self._power > 5 else None
            power = units.power_of_limit(gpu.power_watts, limit)
            line += [_SPACE, *self._sparkline(view, metrics.POWER, self._power_graph, None, POWER)]
            line.append(
                (fit(power if len(power) <= self._power else units.watts(gpu.power_watts), self._power, True), PLAIN)
            )
        return line + self._user_cell(view.users())

    def _user_cell(self, users: Span) -> Line:
        return [("  " + shorten(users[0], self._users), users[1])] if self._users else []

    def instance(self, view: GpuView, instance: Instance) -> Line:
        before = self._index + 9 + sum(w + 1 for w in (self._name, self._graph, self._memory_graph) if w)
        after = sum(w + 1 for w in (self._temperature, self._power, self._power_graph) if w)
        name = fit(f" {'':>{self._index}} {instance_name(view.gpu, instance)}", before)
        memory = fit(memory_text(instance), self._memory, right=True)
        return [(name + memory + " " * after, PLAIN), *self._user_cell(view.users(instance.index))]


def cell(scene: Scene, view: GpuView, width: int) -> Line:
    """One GPU in whatever width is left when several share a line."""
    gpu = view.gpu
    index: Span = (f"{gpu.index:>2} ", BOLD)
    if view.problem:
        return sized([index, (shorten(f"X {view.problem}", width - 4), CRITICAL)], width)
    tail: Line = [(f"{utilization_text(gpu):>4}", PLAIN), mark_of(view.findings)]
    room = width - 8
    if room >= 16:
        tail.append((fit(units.size(gpu.memory_used_bytes), 5, right=True), PLAIN))
        room -= 5
    if room >= 18:
        users, style = view.users()
        tail.append((" " + fit(users, 8), style))
        room -= 9
    return sized([index, (sparkline(scene.columns(view, metrics.UTILIZATION, room), 100), WORK), *tail], width)


def marks(views: Sequence[GpuView]) -> Line:
    """One character for each GPU: its trouble if it has any, else its utilization."""
    line: Line = []
    for view in views:
        if view.findings and view.findings[0].is_trouble:
            line.append(mark_of(view.findings))
        elif view.gpu.utilization_percent is None:
            line.append(("?", DIM))
        else:
            line.append((sparkline([view.gpu.utilization_percent], 100), WORK))
    return line
