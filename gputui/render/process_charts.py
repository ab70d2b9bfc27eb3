"""The inspector's graphs."""

from __future__ import annotations

from gputui.history.tracks import ProcessTrack
from gputui.model import metrics
from gputui.model.columns import Row
from gputui.model.metrics import Metric
from gputui.model.process import Process
from gputui.render.charts import Charts
from gputui.render.graph import Values, scale_of
from gputui.render.plot import Plot
from gputui.render.scene import Scene

# The others are left out while they have never been above zero.
_ALWAYS_DRAWN = (
    metrics.PROCESS_UTILIZATION,
    metrics.PROCESS_MEMORY,
    metrics.CPU,
    metrics.HOST_MEMORY,
)


def process_charts(
    scene: Scene, row: Row, track: ProcessTrack, span: float, has_ended: bool
) -> Charts:
    shown = scene.gpu_at(row.host, row.process.gpu)
    gpu_track = shown and scene.track(shown)
    end = min(track.last_seen, scene.now)

    def plot(metric: Metric, columns: int) -> Plot:
        values = track.series.columns(metric, end, span, columns)
        spinning: Values = ()
        if gpu_track and metric is metrics.PROCESS_UTILIZATION:
            shares = gpu_track.spinning_shares(end, span, columns)
            spinning = [share if value else None for share, value in zip(shares, values)]
        scale = scale_of(metric, shown.gpu if shown else None, values)
        return Plot(metric, values, scale, spinning)

    drawn = []
    for metric in metrics.OF_PROCESSES:
        if metric is metrics.WORKERS_ACTIVE:
            continue  # the rules need it, and the workers' CPU says the same to the eye
        if metric in _ALWAYS_DRAWN or track.series.total(metric).peak:
            drawn.append(metric)
    present = row.process
    if has_ended:
        present = Process(present.pid, present.gpu)  # it has no present values
    return Charts(track.series, drawn, present, plot, end, span)
