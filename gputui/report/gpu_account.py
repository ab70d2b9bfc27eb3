"""One GPU, or one process, summed up over a stretch of time."""

from __future__ import annotations

from gputui.base.clock import Instant
from gputui.history.activity import Activity
from gputui.history.series import Series
from gputui.history.tracks import GpuTrack, ProcessTrack
from gputui.model import metrics
from gputui.report.figures import GpuUse, ProcessUse, tenths, whole


class GpuAccount:
    def __init__(self, host: str, track: GpuTrack, start: float, series: Series) -> None:
        self.host = host
        self.track = track
        self.gpu = track.gpu
        self.start = self.end = start
        self.series = series
        self.observed = self.idle = self.spinning = self.shared = 0.0
        # Without what others held, and the size of the GPU or slice that held it.
        self.own_memory_peak = 0
        self.own_memory_total: int | None = None
        self._clock_sum = self._clock_samples = 0

    def add(self) -> None:
        """Takes the track's latest sample."""
        track = self.track
        gpu = self.gpu = track.gpu
        self.end = track.last_seen
        self.observed += track.span
        if track.measured is Activity.IDLE:
            self.idle += track.span
        elif track.measured is Activity.SPINNING:
            self.spinning += track.span
        if gpu.clock_mhz:
            self._clock_sum += gpu.clock_mhz
            self._clock_samples += 1
        is_shared = (gpu.process_count or 0) > len(track.processes)
        if is_shared:
            self.shared += track.span
        if is_shared or gpu.instances:
            self._add_memory_by_process()
        elif (gpu.memory_used_bytes or 0) > self.own_memory_peak:
            self.own_memory_peak = gpu.memory_used_bytes or 0
            self.own_memory_total = gpu.memory_total_bytes

    def _add_memory_by_process(self) -> None:
        processes = [each.process for each in self.track.processes]
        own = sum(process.gpu_memory_bytes or 0 for process in processes)
        if own <= self.own_memory_peak:
            return
        held = {process.instance for process in processes}
        slices = 0
        for part in self.gpu.instances:
            if part.index in held:
                slices += part.memory_total_bytes or 0
        self.own_memory_peak = own
        self.own_memory_total = slices or self.gpu.memory_total_bytes

    def use(self) -> GpuUse:
        gpu = self.gpu
        utilization = self.series.total(metrics.UTILIZATION)
        power = self.series.total(metrics.POWER)
        use = GpuUse(
            host=self.host,
            index=gpu.index,
            uuid=gpu.uuid,
            name=gpu.name,
            start=Instant(self.start),
            end=Instant(self.end),
            observed_seconds=round(self.observed, 1),
            utilization_mean_percent=tenths(utilization.mean),
            utilization_peak_percent=whole(utilization.peak),
            memory_peak_bytes=whole(self.series.total(metrics.MEMORY).peak),
            memory_total_bytes=gpu.memory_total_bytes,
            idle_seconds=None,
            power_mean_watts=tenths(power.mean),
            energy_joules=None,
            shared_seconds=round(self.shared, 1),
            clock_max_mhz=gpu.clock_max_mhz,
        )
        if utilization.peak is not None:
            use.idle_seconds = round(self.idle, 1)
        if power.peak is not None:
            use.energy_joules = round(power.integral, 1)
        if self.spinning or (utilization.peak is not None and power.peak is not None):
            use.spinning_seconds = round(self.spinning, 1)
        if self._clock_samples:
            use.clock_mean_mhz = round(self._clock_sum / self._clock_samples)
        return use


def process_use(host: str, track: ProcessTrack) -> ProcessUse:
    process, total = track.process, track.series.total
    return ProcessUse(
        host=host,
        pid=process.pid,
        gpu=process.gpu,
        user=process.user,
        job=process.job,
        command=process.command,
        start=Instant(track.first_seen),
        end=Instant(track.last_seen),
        utilization_mean_percent=tenths(total(metrics.PROCESS_UTILIZATION).mean),
        gpu_memory_peak_bytes=whole(total(metrics.PROCESS_MEMORY).peak),
        cpu_mean_percent=tenths(total(metrics.CPU).mean),
        host_memory_peak_bytes=whole(total(metrics.HOST_MEMORY).peak),
        rank=process.rank,
        worker_cpu_mean_percent=tenths(total(metrics.WORKER_CPU).mean),
    )
