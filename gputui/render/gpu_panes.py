"""A GPU as a titled pane: bars for the present, and the width for the graph of utilization."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import shorten, width_of
from gputui.model import metrics
from gputui.model.metrics import Metric
from gputui.render.frame import Frame
from gputui.render.graph import AXIS_WIDTH, gauge, style_of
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
_LONGEST_BAR = 24
_OF_CLOCKS = ("throttled", "straggler")  # the findings that a clock bears on
_FIGURE_WIDTH = 10
_BESIDE_A_SLICES_GRAPH = 15  # its figure, its mark and a user's name


class Pane:
    def __init__(self, frame: Frame, shown: ShownGpu, width: int) -> None:
        self._frame = frame
        self._shown = shown
        self._gpu = shown.gpu
        self._width = width
        self._inner = width - 3
        self._is_spinning = frame.is_spinning(shown)
        self._main_metrics = [metrics.UTILIZATION, metrics.MEMORY]
        if shown.gpu.power_watts is not None or shown.gpu.power_limit_watts:
            self._main_metrics.append(metrics.POWER)
        self._border = shown.mark[1] if shown.is_in_trouble else DIM

    def lines(self, body_lines: int, selected: bool) -> list[Line]:
        body = self._body(body_lines)
        if problem := self._shown.problem:
            text = paragraph(problem, self._inner + 1, style=CRITICAL)
            body[: len(text)] = text
        body += [[]] * body_lines
        lines = [self._head(selected)]
        for line in body[:body_lines]:
            lines.append([("│", self._border), *sized(line, self._inner), (" │", self._border)])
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
        return gauge(getattr(self._gpu, metric.key), scale, width, style)

    def _graph_over_bars(self, height: int) -> list[Line]:
        plot = self._frame.plot(self._shown, metrics.UTILIZATION, self._inner - AXIS_WIDTH)
        memory = memory_text(self._gpu)
        bar_width = max((self._inner - 17 - max(len(memory), _FIGURE_WIDTH)) // 2, 0)
        label: Span = (" util ", DIM)
        if self._is_spinning:
            label = ("waits ", SPINNING)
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
            figures[metrics.UTILIZATION] += " waits"
        return figures

    def _graphs_beside_bars(self, height: int) -> list[Line]:
        figures = self._figures()
        bar_lines = self._bar_lines(height)
        label_width = 1 + max(len(metric.title) for metric in bar_lines)
        figure_width = max(_FIGURE_WIDTH, *(len(figures[metric]) for metric in bar_lines))
        bar_width = min(self._inner // 5, _LONGEST_BAR)
        side_width = 2 + label_width + bar_width + 1 + figure_width
        columns = max(self._inner - AXIS_WIDTH - side_width, 1)
        graphs: list[Line] = []
        for metric, lines in self._graph_heights(height).items():
            graphs += self._frame.plot(self._shown, metric, columns).lines_with_axis(lines)
        for metric, y in bar_lines.items():
            label = (f"  {metric.title:<{label_width}}", DIM)
            graphs[y] += [label, *self._bar(metric, bar_width), (f" {figures[metric]}", BOLD)]
        return graphs

    def _bar_lines(self, height: int) -> dict[Metric, int]:
        """A metric with a graph has its bar at the graph's top. Others take the lines that are left."""
        bar_lines = dict(zip(self._main_metrics, range(height)))
        top = 0
        for metric, lines in self._graph_heights(height).items():
            bar_lines[metric] = top
            top += lines
        spare_lines = [y for y in range(height) if y not in bar_lines.values()]
        levels = {metric: getattr(self._gpu, metric.key) for metric in metrics.FURTHER}
        further = metrics.most_telling(levels, len(spare_lines))
        return {**bar_lines, **dict(zip(further, spare_lines))}

    def _graph_heights(self, lines: int) -> dict[Metric, int]:
        """Memory and power get graphs of their own only with room to spare."""
        if lines < _LINES_FOR_THREE_GRAPHS:
            return {metrics.UTILIZATION: lines}
        small = dict.fromkeys(self._main_metrics[1:], lines // 4)
        return {metrics.UTILIZATION: lines - sum(small.values()), **small}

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
        title = f" {self._gpu.index} {shorten(self._gpu.short_name, self._width - 22)} "
        if self._frame.common_model and self._width < WIDE:  # the header has it
            title = f" GPU {self._gpu.index} "
        room = self._width - width_of(title) - 5
        users, style = self._shown.users(self._frame.short_user_names(min(room, 16)))
        about = _first_that_fits(self._about(users), room)
        left = [("╭", self._border), (title, REVERSE if selected else BOLD)]
        return self._edge(left, [(f" {about} ", style), ("╮", self._border)])

    def _about(self, users: str) -> list[str]:
        """The longest first. How far a job is says more than its name."""
        job, progress = self._shown.only_job, self._frame.progress_on(self._shown)
        wordings: list[list[str | None]] = [[users, job], [users]]
        if progress:
            wordings = [
                [users, job, progress.headline()],
                [users, job, progress.brief()],
                [users, progress.headline()],
                [users, progress.brief()],
                [users],
            ]
            if standstill := progress.standstill(self._gpu.utilization_percent):
                wordings = [[users, job, standstill], [users, standstill], *wordings]
        return [" · ".join(filter(None, parts)) for parts in wordings]

    def _foot(self) -> Line:
        """Whatever fits, with a finding first."""
        left: Line = [("╰", self._border)]
        right: Line = [("╯", self._border)]
        if self._shown.findings:
            words, style = self._shown.label(self._frame.now)
            if self._shown.is_in_trouble:
                words = f"{self._shown.mark[0]} {words}"
            left.append((f" {shorten(words, self._width - 4)} ", style))
        left += self._mean(self._width - line_width(left + right))
        readings = ""
        for reading in self._readings():
            if line_width(left + right) + len(readings + reading) + 3 <= self._width:
                readings += f" {reading} "
        return self._edge(left, [(readings, PLAIN), *right])

    def _mean(self, room: int) -> Line:
        mean = self._frame.mean_utilization(self._shown)
        if mean is None:
            return []
        brief: Line = [(" mean ", DIM), (f"{units.percent(mean)} ", BOLD)]
        over_span = [*brief, (f"over {units.duration(self._frame.graphs.span)} ", DIM)]
        wordings = [over_span, brief]
        share = self._frame.spinning_share(self._shown)
        if share >= _NOTABLE_SPINNING:  # then the mean alone would pass for work
            waited = f"but waited {share:.0%} "
            wordings = [
                [*over_span, (f"{waited}of the time ", SPINNING)],
                [*over_span, (waited, SPINNING)],
                [*brief, (waited, SPINNING)],
            ]
        return next((line for line in wordings if line_width(line) <= room), [])

    def _readings(self) -> list[str]:
        """What the bars leave out, the most useful first."""
        gpu = self._gpu
        readings = []
        if gpu.clock_mhz is not None and any(f.kind in _OF_CLOCKS for f in self._shown.findings):
            readings.append(f"{gpu.clock_mhz} MHz")
        if gpu.power_watts is not None and (self._width < WIDE or gpu.mig_mode):
            readings.append(units.watts(gpu.power_watts))
        if gpu.temperature_celsius is not None:
            readings.append(units.number(gpu.temperature_celsius, "°C"))
        if gpu.fan_percent is not None:
            readings.append(f"fan {gpu.fan_percent}%")
        return readings

    def _edge(self, left: Line, right: Line) -> Line:
        return spread(left, right, self._width, ("─", self._border))


def _first_that_fits(wordings: list[str], room: int) -> str:
    return next((text for text in wordings if width_of(text) <= room), shorten(wordings[-1], room))
