"""A GPU as a titled pane: bars for the present, and the width for the graph of utilization."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.model import metrics
from gputui.model.metrics import Metric
from gputui.render.frame import Frame
from gputui.render.graph import AXIS_WIDTH, gauge, style_of, thin_gauge
from gputui.render.line import (
    BOLD,
    CRITICAL,
    DIM,
    PLAIN,
    REVERSE,
    SPACE,
    SPINNING,
    Line,
    Span,
    line_width,
    paragraph,
    sized,
    spread,
)
from gputui.render.shown_gpu import (
    ShownGpu,
    free_slices_text,
    memory_text,
    power_text,
    slice_name,
    utilization_text,
)

LEAST_WIDTH = 39
LEAST_BODY_LINES = 3
BORDER_LINES = 2
WIDE = 56  # from here on the bars stand beside the graph, and not under it
_LINES_FOR_THREE_GRAPHS = 6
_NOTABLE_SPINNING = 0.05  # of the time
_LABEL_WIDTH = 1 + max(len(metric.title) for metric in metrics.KEPT_OF_GPUS)
_FIGURE_WIDTH = 10
_BESIDE_A_SLICES_GRAPH = 15  # its figure, its mark and a user's name
_RULE: Span = ("─", DIM)
_LEFT_EDGE: Span = ("│", DIM)
_RIGHT_EDGE: Span = (" │", DIM)


class Pane:
    def __init__(self, frame: Frame, shown: ShownGpu, width: int) -> None:
        self._frame = frame
        self._shown = shown
        self._gpu = shown.gpu
        self._width = width
        self._inner = width - 3
        self._is_spinning = frame.is_spinning(shown)

    def lines(self, body_lines: int, selected: bool) -> list[Line]:
        body = self._body(body_lines)
        if problem := self._shown.problem:
            text = paragraph(problem, self._inner + 1, style=CRITICAL)
            body[: len(text)] = text
        body += [[]] * body_lines
        lines = [self._head(selected)]
        for line in body[:body_lines]:
            lines.append([_LEFT_EDGE, *sized(line, self._inner), _RIGHT_EDGE])
        return [*lines, self._foot()]

    def _body(self, height: int) -> list[Line]:
        if self._gpu.mig_mode and self._gpu.utilization_percent is None:
            return self._slices(height)
        if self._width < WIDE:
            return self._graph_over_bars(height)
        return self._graphs_beside_bars(height)

    def _bar(self, metric: Metric, width: int) -> Line:
        scale = metric.top(self._gpu)
        style = style_of(metric)
        if metric is metrics.UTILIZATION and self._is_spinning:
            style = SPINNING
        value = getattr(self._gpu, metric.key)
        if self._width < WIDE:  # there it lies under the graph
            return thin_gauge(value, scale, width, style)
        return gauge(value, scale, width, style)

    def _graph_over_bars(self, height: int) -> list[Line]:
        plot = self._frame.plot(self._shown, metrics.UTILIZATION, self._inner - AXIS_WIDTH)
        memory = memory_text(self._gpu)
        bar_width = max((self._inner - 17 - max(len(memory), _FIGURE_WIDTH)) // 2, 0)
        label: Span = (" util ", DIM)
        if self._is_spinning:
            label = ("spins ", SPINNING)
        bars = [label, *self._bar(metrics.UTILIZATION, bar_width)]
        bars.append((f"{utilization_text(self._gpu):>5}", BOLD))
        bars += [(" mem ", DIM), *self._bar(metrics.MEMORY, bar_width), (f" {memory}", BOLD)]
        return [*plot.lines_with_axis(height - 1), bars]

    def _figures(self) -> dict[Metric, str]:
        figures = {
            metrics.UTILIZATION: utilization_text(self._gpu),
            metrics.MEMORY: memory_text(self._gpu),
            metrics.POWER: power_text(self._gpu),
        }
        for metric in metrics.FURTHER:
            if (value := getattr(self._gpu, metric.key)) is not None:
                figures[metric] = metric.show(value)
        if self._is_spinning:
            figures[metrics.UTILIZATION] += " spins"
        return figures

    def _graphs_beside_bars(self, height: int) -> list[Line]:
        figures = self._figures()
        figure_width = max(_FIGURE_WIDTH, *map(len, figures.values()))
        bar_width = min(max(self._inner // 10, 5), 16)
        side_width = 2 + _LABEL_WIDTH + bar_width + 1 + figure_width
        columns = max(self._inner - AXIS_WIDTH - side_width, 1)
        graphs: list[Line] = []
        bar_lines = dict(zip(metrics.MAIN, range(height)))
        for metric, lines in _graph_heights(height).items():
            if height >= _LINES_FOR_THREE_GRAPHS:
                bar_lines[metric] = len(graphs)
            graphs += self._frame.plot(self._shown, metric, columns).lines_with_axis(lines)
        spare_lines = [y for y in range(height) if y not in bar_lines.values()]
        levels = {metric: getattr(self._gpu, metric.key) for metric in metrics.FURTHER}
        further = metrics.most_telling(levels, len(spare_lines))
        bar_lines.update(zip(further, spare_lines))
        for metric, y in bar_lines.items():
            label = (f"  {metric.title:<{_LABEL_WIDTH}}", DIM)
            graphs[y] += [label, *self._bar(metric, bar_width), (f" {figures[metric]}", BOLD)]
        return graphs

    def _slices(self, height: int) -> list[Line]:
        gpu = self._gpu
        summary: Line = [(f" {free_slices_text(gpu)}  ", BOLD), ("mem ", DIM)]
        lines = [[*summary, (memory_text(gpu), BOLD)]]
        slices = self._shown.slices()[: height - 1]
        for shown in slices:
            lines += self._slice(shown, (height - 1) // len(slices))
        return lines

    def _slice(self, shown: ShownGpu, height: int) -> list[Line]:
        part = shown.gpu
        name = f" {slice_name(part):<12}"
        memory = f" {memory_text(part):>10}  "
        line: Line = [(name, PLAIN)]
        rest_of_graph: list[Line] = []
        if part.utilization_percent is not None:
            if self._width < WIDE:
                memory = " "
            columns = self._inner - len(name) - len(memory) - _BESIDE_A_SLICES_GRAPH
            top, *rest = self._frame.plot(shown, metrics.UTILIZATION, columns).lines(height)
            line += [*top, (f"{utilization_text(part):>5}", BOLD), SPACE, shown.mark]
            rest_of_graph = [[(" " * len(name), PLAIN), *graph] for graph in rest]
        line.append((memory, PLAIN))
        users, style = shown.users()
        line.append((shorten(users, self._inner - line_width(line)), style))
        return [line, *rest_of_graph]

    def _head(self, selected: bool) -> Line:
        name = shorten(self._gpu.short_name, self._width - 22)
        title = f" {self._gpu.index} {name} "
        room = self._width - width_of(title) - 5
        users, style = self._shown.users(self._frame.short_user_names(min(room, 16)))
        users = next((text for text in self._about(users) if width_of(text) <= room), users)
        left = [("╭", DIM), (title, REVERSE if selected else BOLD)]
        return spread(left, [(f" {shorten(users, room)} ", style), ("╮", DIM)], self._width, _RULE)

    def _about(self, users: str) -> list[str]:
        """The longest first. How far a job is says more than its number."""
        job, progress = self._shown.only_job, self._frame.progress_on(self._shown)
        with_job = f"{users}, job {job}" if job else users
        if progress is None:
            return [with_job]
        headline = progress.headline()
        return [f"{with_job}, {headline}", f"{users}, {headline}", f"{users}, {progress.brief()}"]

    def _foot(self) -> Line:
        left: Line = [("╰", DIM)]
        mean = self._frame.mean_utilization(self._shown)
        if mean is not None:
            span = units.duration(self._frame.graphs.span)
            left += [(f" {span}, mean ", DIM), (f"{units.percent(mean)} ", BOLD)]
        share = self._frame.spinning_share(self._shown)
        if share >= _NOTABLE_SPINNING and self._width >= WIDE:
            left.append((f"spun {share:.0%} ", SPINNING))
        if self._shown.findings:
            mark, style = self._shown.mark
            left.append((f"{mark} {self._shown.findings[0].kind} ", style))
        room = self._width - line_width(left) - 2
        readings = ""
        for reading in self._readings():
            if len(readings) + len(reading) + 1 <= room:
                readings += f" {reading}"
        right: Line = [("╯", DIM)]
        if readings:
            right = [(readings, PLAIN), SPACE, *right]
        return spread(left, right, self._width, _RULE)

    def _readings(self) -> list[str]:
        """What the bars leave out, the most useful first."""
        gpu = self._gpu
        readings = []
        if gpu.power_watts is not None and (self._width < WIDE or gpu.mig_mode):
            readings.append(units.watts(gpu.power_watts))
        if gpu.temperature_celsius is not None:
            readings.append(units.number(gpu.temperature_celsius, "°C"))
        if gpu.clock_mhz is not None:
            readings.append(f"{gpu.clock_mhz} MHz")
        if gpu.fan_percent is not None:
            readings.append(f"fan {gpu.fan_percent}%")
        if self._width >= WIDE:
            return [fit(reading, len(reading) + 1, right=True) for reading in readings]
        return readings


def _graph_heights(lines: int) -> dict[Metric, int]:
    """Memory and power get graphs of their own only with room to spare."""
    if lines < _LINES_FOR_THREE_GRAPHS:
        return {metrics.UTILIZATION: lines}
    small = lines // 4
    return {metrics.UTILIZATION: lines - 2 * small, metrics.MEMORY: small, metrics.POWER: small}
