"""One GPU: large graphs, how much room it has, and everything that the driver says about it."""

from __future__ import annotations

from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from gputui.availability.room import room_for_more, what_limits
from gputui.model import metrics, thresholds
from gputui.model.job import GpuKey
from gputui.model.requests import Answer, Holders, ListHolders, MeasurePcie
from gputui.render.charts import Charts
from gputui.render.findings import in_full
from gputui.render.gpu_details import Traffic, holder_lines, reading_lines
from gputui.render.line import BOLD, CRITICAL, PLAIN, SPACE, Line, paragraph, spread
from gputui.render.shown_gpu import ShownGpu
from gputui.tui.keys import key
from gputui.tui.screens.page import TextPage
from gputui.tui.state import Poller, ViewState

GPU_KEYS = [
    key("left", "other_gpu(-1)", "the previous GPU or MIG slice"),
    key("right,tab", "other_gpu(1)", "the next GPU or MIG slice", "next GPU"),
]
_POLL_SECONDS = 1
_LEAST_CHART_LINES = 7
_USUAL_GRAPHS = 6
_LINES_FOR_EVERY_GRAPH = 21


class _Extras:
    """What is too costly to read on every tick, for one GPU."""

    def __init__(self, state: ViewState, host: str) -> None:
        self.pcie: Traffic = (None, None)
        self.holders: Holders | None = None
        self._pcie_poller = Poller(state, host, self._take_pcie)
        self._holder_poller = Poller(state, host, self._take_holders)

    def ask(self, shown: ShownGpu) -> None:
        gpu = shown.gpu.whole
        if gpu.pcie_sent_bytes_per_second is None:
            self._pcie_poller.ask(MeasurePcie(gpu.index))
        if (gpu.memory_unaccounted_bytes or 0) > thresholds.EMPTY_BYTES:
            self._holder_poller.ask(ListHolders(gpu.minor))
        else:
            self.holders = None

    def _take_pcie(self, answer: Answer) -> None:
        self.pcie = answer.pcie or (None, None)

    def _take_holders(self, answer: Answer) -> None:
        self.holders = answer.holders


class GpuDetails(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [*GPU_KEYS]

    def __init__(self, state: ViewState, host: str, index: int) -> None:
        super().__init__(state)
        self._key: GpuKey = (host, (index,))
        self._extras = _Extras(state, host)

    def on_mount(self) -> None:
        self.set_interval(_POLL_SECONDS, self._poll)
        self._poll()

    @property
    def _is_present(self) -> bool:
        return self.state.playhead.moment is None

    def _pages(self) -> dict[GpuKey, ShownGpu]:
        """Each GPU, followed by its slices."""
        pages = {}
        for whole in self.state.frame.gpus:
            for shown in (whole, *whole.slices()):
                pages[shown.snapshot.host, shown.gpu.place] = shown
        return pages

    def _poll(self) -> None:
        shown = self._pages().get(self._key)
        can_ask = self.state.source.can_inspect and self._is_present and self.is_current
        if can_ask and shown and not shown.problem:
            self._extras.ask(shown)

    def hints(self) -> dict[str, str]:
        return {"back": "", "other_gpu(1)": "", "zoom_out": "longer time", "zoom_in": "shorter"}

    def action_other_gpu(self, by: int) -> None:
        keys = list(self._pages())
        if self._key in keys:
            self._key = keys[(keys.index(self._key) + by) % len(keys)]
            self._extras = _Extras(self.state, self._key[0])

    def draw_body(self, width: int, height: int) -> None:
        shown = self._pages().get(self._key)
        if shown is None:
            self.title_view.show([])
            message = f"There is no data for GPU {':'.join(map(str, self._key[1]))} at this time."
            self.text_view.show(paragraph(message, width))
            return
        self.title_view.show([self._title(shown, width)])
        verdicts = self._verdicts(shown, width)
        readings = reading_lines(shown, self._pcie(shown), width - 1)
        room = max(height - 1 - len(verdicts) - len(readings), _LEAST_CHART_LINES)
        self.text_view.show(verdicts + self._charts(shown, width - 1, room) + readings)

    def _title(self, shown: ShownGpu, width: int) -> Line:
        name = f"GPU {shown.gpu.label}"
        if self.state.frame.several_hosts:
            name = f"{shown.snapshot.host} {name}"
        left = [(f" {name} ", BOLD), (f" {shown.gpu.name or 'unknown GPU'} ", PLAIN)]
        return spread(left, [shown.users(), SPACE], width)

    def _verdicts(self, shown: ShownGpu, width: int) -> list[Line]:
        frame = self.state.frame
        lines = []
        if shown.problem:
            lines += paragraph(shown.problem, width, style=CRITICAL)
        for finding in shown.findings:
            lines += in_full(finding, frame.now, width, frame.several_hosts)
        history = frame.history(shown)
        if shown.gpu.instances:
            lines += paragraph("It is split into MIG slices, and → shows each of them.", width)
        elif history and not shown.problem:
            if limit := what_limits(history, shown.gpu, shown.snapshot.time):
                lines += paragraph(limit, width, style=BOLD)
            lines += paragraph(room_for_more(history, shown.gpu, shown.snapshot.time), width)
        if self._extras.holders and self._is_present:
            listed_pids = {process.pid for process in shown.processes}
            lines += holder_lines(self._extras.holders, listed_pids, width)
        return lines

    def _pcie(self, shown: ShownGpu) -> Traffic:
        gpu = shown.gpu.whole
        if gpu.pcie_sent_bytes_per_second is None and self._is_present:
            return self._extras.pcie
        return gpu.pcie_sent_bytes_per_second, gpu.pcie_received_bytes_per_second

    def _charts(self, shown: ShownGpu, width: int, room: int) -> list[Line]:
        frame = self.state.frame
        history = frame.history(shown)
        if history is None:
            return []
        most = len(metrics.KEPT_OF_GPUS) if room >= _LINES_FOR_EVERY_GRAPH else _USUAL_GRAPHS
        drawn = history.drawn_metrics(most)
        plot = partial(frame.plot, shown)
        charts = Charts(history.series, drawn, shown.gpu, plot, shown.snapshot.time, self.span())
        return charts.lines(width, room)
