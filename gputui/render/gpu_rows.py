"""GPUs at a line each, or several to a line."""

from __future__ import annotations

from collections.abc import Sequence

from gputui.base import units
from gputui.base.text import fit, shorten, width_of
from gputui.model import metrics
from gputui.render.frame import Frame
from gputui.render.graph import SPINNING_GLYPH, gauge, sparkline
from gputui.render.line import (
    BOLD,
    CRITICAL,
    DIM,
    MEMORY,
    PLAIN,
    SPACE,
    SPINNING,
    WORK,
    Line,
    Span,
    line_width,
    sized,
)
from gputui.render.shown_gpu import (
    ShownGpu,
    free_slices_text,
    memory_text,
    power_text,
    slice_name,
    utilization_text,
)

_PERCENT_WIDTH = 4
_LEAST_GRAPH = 6
_GOOD_GRAPH = 16
_LEAST_BAR = 8
_LEAST_USERS = 6
_LONGEST_USER_NAME = 16
_SLICE_NAME = len("0:0 1g.10gb")


class _SpareCells:
    """Cells that are given out in order of need."""

    def __init__(self, cells: int) -> None:
        self.cells = cells

    def take(self, cells: int, gap: int = 1, leaving: int = 0) -> int:
        """`cells`, or 0 if they do not fit with their gap."""
        if self.cells < cells + gap + leaving:
            return 0
        self.cells -= cells + gap
        return cells

    def take_up_to(self, cells: int) -> int:
        return self.take(max(min(cells, self.cells), 0), gap=0)


class GpuRows:
    """Shares a width out between the columns. One of width 0 is left out."""

    def __init__(self, frame: Frame, width: int, graphs: bool = True, titled: bool = True) -> None:
        self._frame = frame
        self._width = width
        self._mean_label = "" if titled else "mean"
        self._index = 1
        self._memory = 10
        longest_name = longest_users = 0
        for shown in frame.gpus:
            gpu = shown.gpu
            self._index = max(self._index, len(str(gpu.index)))
            self._memory = max(self._memory, len(memory_text(gpu)))
            if gpu.name and not (graphs and frame.common_model):  # or else the header has it
                longest_name = max(longest_name, width_of(gpu.short_name))
            if gpu.instances and not graphs:  # or else their names take from their graphs
                longest_name = max(longest_name, _SLICE_NAME)
            longest_users = max(longest_users, width_of(shown.users()[0]))
        room = _SpareCells(width - (self._index + 10 + self._memory))
        self._graph = self._mean = 0
        if graphs:
            self._graph = room.take(_LEAST_GRAPH)
            self._mean = room.take(len(self._mean_label) + _PERCENT_WIDTH)
        self._users = room.take(_LEAST_USERS, gap=2)
        self._memory_bar = room.take(_LEAST_BAR) if graphs else 0
        self._name = 0
        if longest_name:
            self._name = room.take(min(longest_name, 11 if width < 100 else 22))
        self._temperature = self._power = self._clock = 0
        if _is_known(frame, "temperature_celsius"):
            self._temperature = room.take(4)
        if _is_known(frame, "power_watts"):
            self._power = room.take(9) or room.take(5)
        if self._graph:
            self._graph += room.take_up_to(min(_GOOD_GRAPH - _LEAST_GRAPH, room.cells - 5))
            share_for_users = max(room.cells // 3, 5)
            self._users += room.take_up_to(min(longest_users - self._users, share_for_users))
            self._memory_bar += room.take_up_to(self._memory_bar and min(room.cells // 4, 10))
            self._graph += room.take_up_to(room.cells)
        else:
            if _is_known(frame, "clock_mhz"):
                self._clock = room.take(8)
            self._users += room.take_up_to(longest_users - self._users)
        self._short_names = frame.short_user_names(min(self._users, _LONGEST_USER_NAME))

    def _lead(self, index: str, name: str) -> Line:
        lead: Line = [(f" {index:>{self._index}} ", BOLD)]
        if self._name:
            lead.append((fit(name, self._name) + " ", PLAIN))
        return lead

    def titles(self) -> Line:
        text = " " * (self._index + 2)
        if self._name:
            text = fit(" GPU", self._index + self._name + 3)
        if self._graph:
            text += fit(self._graph_title(), self._graph) + "  NOW"
        else:
            text += "UTIL"
        text += _cell("MEAN", self._mean) + "  "
        text += _cell("", self._memory_bar) + _cell("MEMORY", self._memory)
        text += _cell("TEMP", self._temperature) + _cell("POWER", self._power)
        text += _cell("CLOCK", self._clock)
        if self._users:
            text += "  USERS"
        return [(text, DIM)]

    def _graph_title(self) -> str:
        frame = self._frame
        span = units.duration(frame.graphs.span)
        titles = [f"UTILIZATION, {span}", f"UTIL, {span}"]
        if any(map(frame.is_spinning, frame.gpus)):
            legend = f"{SPINNING_GLYPH} waits"
            titles = [f"{titles[0]}, {legend}", f"{titles[1]}, {legend}", f"{span}, {legend}"]
        for title in titles:
            if len(title) <= self._graph:
                return title
        return f"UTIL, {span}"

    def gpu(self, shown: ShownGpu) -> Line:
        gpu = shown.gpu
        line = self._lead(str(gpu.index), gpu.short_name)
        if shown.problem:
            return [*line, shown.mark, (f" {shown.problem}", CRITICAL)]
        line += [*self._utilization(shown), SPACE, shown.mark]
        if self._memory_bar:
            used, total = gpu.memory_used_bytes, gpu.memory_total_bytes
            line += [SPACE, *gauge(used, total, self._memory_bar, MEMORY)]
        line.append((_cell(memory_text(gpu), self._memory), PLAIN))
        if label := self._trouble(shown, self._width - line_width(line)):
            return [*line, *label]
        power = power_text(gpu)
        if len(power) > self._power:
            power = units.watts(gpu.power_watts)
        figures = _cell(units.number(gpu.temperature_celsius, "°"), self._temperature)
        figures += _cell(power, self._power)
        figures += _cell(units.number(gpu.clock_mhz, " MHz"), self._clock)
        return [*line, (figures, PLAIN), *self._users_cell(shown.users(self._short_names))]

    def _trouble(self, shown: ShownGpu, room: int) -> Line:
        """In words, which then matter more than heat and power. A snapshot has the findings in full."""
        if not self._graph or not (shown.is_in_trouble or shown.is_awaited):
            return []
        words, style = shown.label(self._frame.now)
        room -= 2 + width_of(words)
        if room < 0:
            return []
        if room < self._users + 2:
            return [(f"  {words}", style)]
        gap = " " * (room - self._users - 2)
        return [(f"  {words}{gap}", style), *self._users_cell(shown.users(self._short_names))]

    @property
    def _utilization_width(self) -> int:
        return len(_cell("", self._graph) + _cell("", self._mean)) + _PERCENT_WIDTH

    def _utilization(self, shown: ShownGpu, cells_taken: int = 0) -> Line:
        gpu = shown.gpu
        now = fit(utilization_text(gpu), _PERCENT_WIDTH, right=True)
        if not self._graph:
            return [(now, PLAIN)]
        if gpu.mig_mode and gpu.utilization_percent is None:
            return [(fit(free_slices_text(gpu), self._utilization_width), PLAIN)]
        (graph,) = self._frame.plot(shown, metrics.UTILIZATION, self._graph - cells_taken).lines(1)
        mean = units.percent(self._frame.mean_utilization(shown))
        mean = self._mean_label + mean.rjust(_PERCENT_WIDTH)
        style = PLAIN
        if self._frame.is_spinning(shown):
            style = SPINNING
            if self._mean_label:  # with no titles, nothing else explains the glyph
                mean = "waits".ljust(len(mean))
        return [*graph, (f" {now}{_cell(mean, self._mean)}", style)]

    def _users_cell(self, users: Span) -> Line:
        if not self._users:
            return []
        text, style = users
        return [("  " + shorten(text, self._users), style)]

    def slice(self, shown: ShownGpu) -> Line:
        part = shown.gpu
        is_cramped = not self._name and part.utilization_percent is not None
        name = f" {'':>{self._index}} {part.label if is_cramped else slice_name(part)}"
        name_width = self._index + 2 + len(_cell("", self._name))
        line: Line = [(fit(name, name_width + self._utilization_width), PLAIN)]
        if part.utilization_percent is not None:
            taken = max(min(len(name) + 1 - name_width, self._graph - 1), 0)
            line = [(fit(name, name_width + taken), PLAIN), *self._utilization(shown, taken)]
        figures = _cell("", self._memory_bar) + _cell(memory_text(part), self._memory)
        figures += _cell("", self._temperature) + _cell("", self._power) + _cell("", self._clock)
        users = self._users_cell(shown.users(self._short_names))
        return [*line, SPACE, shown.mark, (figures, PLAIN), *users]


def _is_known(frame: Frame, key: str) -> bool:
    return any(getattr(shown.gpu, key) is not None for shown in frame.gpus)


def _cell(text: str, width: int) -> str:
    if not width:
        return ""
    return " " + fit(text, width, right=True)


def packed_gpu(frame: Frame, shown: ShownGpu, width: int) -> Line:
    """One GPU in whatever width is left when several share a line."""
    gpu = shown.gpu
    index: Span = (f"{gpu.index:>2} ", BOLD)
    if shown.problem:
        return sized([index, (shorten(f"X {shown.problem}", width - 4), CRITICAL)], width)
    tail: Line = [(f"{utilization_text(gpu):>5}", PLAIN), shown.mark]
    room = _SpareCells(width - 9)
    if room.take(5, leaving=10):
        tail.append((fit(units.size(gpu.memory_used_bytes), 6, right=True), PLAIN))
    if room.take(8, leaving=9):
        users, style = shown.users(frame.short_user_names(8))
        tail.append((" " + fit(users, 8), style))
    if gpu.mig_mode and gpu.utilization_percent is None:
        free = free_slices_text(gpu).removeprefix("MIG ")
        return sized([index, (fit(free, room.cells), PLAIN), *tail], width)
    (graph,) = frame.plot(shown, metrics.UTILIZATION, room.cells).lines(1)
    return sized([index, *graph, *tail], width)


def one_cell_each(frame: Frame, gpus: Sequence[ShownGpu]) -> Line:
    """For each GPU its trouble if it has any, else its utilization."""
    line: Line = []
    for shown in gpus:
        utilization = shown.gpu.utilization_percent
        if shown.is_in_trouble:
            line.append(shown.mark)
        elif utilization is None:
            line.append(("?", DIM))
        elif utilization > 90 and frame.is_spinning(shown):
            line.append((SPINNING_GLYPH, SPINNING))
        else:
            line.append((sparkline([utilization], 100), WORK))
    return line
