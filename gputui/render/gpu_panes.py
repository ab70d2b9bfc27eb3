"""A GPU as a titled pane with tall graphs."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import shorten
from gputui.model import metrics
from gputui.render.gpu_rows import instance_name, memory_text, power_scale, utilization_text
from gputui.render.graph import graph
from gputui.render.line import (
    BOLD,
    CRITICAL,
    DIM,
    MEMORY,
    PLAIN,
    POWER,
    REVERSE,
    WORK,
    Line,
    paragraph,
    side_by_side,
    sized,
    spread,
)
from gputui.render.scene import GpuView, Scene, mark_of

LEAST_WIDTH = 39
FRAME_LINES = 3  # the borders and the line of figures
_POWER_WIDTH = 70
_RULE = ("─", DIM)


def _labelled(label: str, figure: str) -> Line:
    return [(f"{label} ", DIM), (figure, BOLD)]


def _graphs(scene: Scene, view: GpuView, width: int, height: int) -> list[Line]:
    gpu, count = view.gpu, 3 if width >= _POWER_WIDTH else 2
    each = (width - 2 * (count - 1)) // count
    memory = scene.columns(view, metrics.MEMORY, each)
    blocks = [
        [
            _labelled("util", utilization_text(gpu)),
            *graph(scene.columns(view, metrics.UTILIZATION, each), 100, height, WORK),
        ],
        [_labelled("mem", memory_text(gpu)), *graph(memory, gpu.memory_total_bytes or 1, height, MEMORY)],
    ]
    if count == 3:
        power = scene.columns(view, metrics.POWER, each)
        figure = units.power_of_limit(gpu.power_watts, gpu.power_limit_watts)
        blocks.append([_labelled("power", figure), *graph(power, power_scale(gpu, power), height, POWER)])
    return side_by_side(blocks, each, gap=2)


def _instances(view: GpuView, width: int) -> list[Line]:
    lines = [[*_labelled("util", "n/a (MIG)"), ("  ", PLAIN), *_labelled("mem", memory_text(view.gpu))]]
    for instance in view.gpu.instances:
        users, style = view.users(instance.index)
        name = f"{instance_name(view.gpu, instance):<12} {memory_text(instance):>10}  "
        lines.append([(name, PLAIN), (shorten(users, width - len(name)), style)])
    return lines


def pane(scene: Scene, view: GpuView, width: int, graph_height: int, selected: bool) -> list[Line]:
    gpu, inner = view.gpu, width - 4
    body = _instances(view, inner) if gpu.instances else _graphs(scene, view, inner, graph_height)
    if view.problem:
        problem = paragraph(view.problem, inner + 1, [("", PLAIN)], CRITICAL)
        body[: len(problem)] = problem
    body = [*body, *[[]] * graph_height][: graph_height + 1]
    users, style = view.users()
    title: Line = [("╭", DIM), (f" {gpu.index} {shorten(gpu.short_name, inner - 14)} ", REVERSE if selected else BOLD)]
    figures = [units.number(gpu.temperature_celsius, "°C")] if gpu.temperature_celsius is not None else []
    if inner < _POWER_WIDTH or gpu.instances:
        figures += [units.power_of_limit(gpu.power_watts, gpu.power_limit_watts)] * (gpu.power_watts is not None)
    foot: Line = [("╰", DIM), (f" {'  '.join(figures)} " if figures else "", PLAIN)]
    if view.findings:
        mark, mark_style = mark_of(view.findings)
        foot.append((f" {mark} {view.findings[0].kind} ", mark_style))
    return [
        spread(title, [(f" {shorten(users, max(inner - len(title[1][0]) - 1, 6))} ", style), ("╮", DIM)], width, _RULE),
        *([("│ ", DIM), *sized(line, inner), (" │", DIM)] for line in body),
        spread(foot, [(f" {units.duration(scene.span)} ╯", DIM)], width, _RULE),
    ]
