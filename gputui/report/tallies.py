"""What a report adds up as the samples come: the figures of each GPU, process and job."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import asdict

from gputui.base.clock import Instant
from gputui.history.activity import IDLE, SPINNING
from gputui.history.gpu import GpuHistory, ProcessHistory
from gputui.history.host import HostHistory
from gputui.history.job import JobHistory
from gputui.history.series import Series, Tally
from gputui.model import metrics, thresholds
from gputui.model.job import Stay, cores_used_by, sum_of_workers
from gputui.model.process import Process
from gputui.report.figures import (
    GpuSummary,
    MeanAndPeak,
    ProcessSummary,
    SliceSummary,
    tenths,
    whole,
)

# Adding up a job on every sample would add a sixth to a day's report, so it is done on every few.
_FIRST_SAMPLES = 30
_EVERY = 13


class GpuTally:
    def __init__(self, host: str, history: GpuHistory, start: float, series: Series) -> None:
        self.host = host
        self.history = history
        self.gpu = history.gpu
        self.start = self.end = self._stay_start = start
        self._ended_stays: list[Stay] = []
        self.series = series
        self.observed = self.idle = self.spinning = self.shared = 0.0
        # Without what others held, and the size of the GPU or slice that held it.
        self.own_memory_peak = 0
        self.own_memory_total: int | None = None
        self.was_used = False  # of a slice: only those that had a process are reported
        self.slices: dict[GpuHistory, GpuTally] = {}
        self._clock_sum = self._clock_samples = 0

    @property
    def stays(self) -> list[Stay]:
        return [*self._ended_stays, (self._stay_start, self.end)]

    def add(self) -> None:
        """Takes the latest sample of its history."""
        history = self.history
        gpu = self.gpu = history.gpu
        span, activity = history.span, history.activity
        if not span and history.last_seen - self.end > thresholds.GPU_CHANGE_SECONDS:
            self._ended_stays.append((self._stay_start, self.end))
            self._stay_start = history.last_seen
        self.end = history.last_seen
        self.observed += span
        if activity is IDLE:
            self.idle += span
        elif activity is SPINNING:
            self.spinning += span
        if gpu.clock_mhz:
            self._clock_sum += gpu.clock_mhz
            self._clock_samples += 1
        is_shared = (gpu.process_count or 0) > len(history.processes)
        if is_shared:
            self.shared += span
        if is_shared or gpu.instances:
            self._add_memory_by_process()
        elif (gpu.memory_used_bytes or 0) > self.own_memory_peak:
            self.own_memory_peak = gpu.memory_used_bytes or 0
            self.own_memory_total = gpu.memory_total_bytes

    def add_slices(self) -> None:
        for part in self.history.slices.values():
            if part not in self.slices:
                self.slices[part] = GpuTally(self.host, part, part.last_seen, part.series)
            if part.last_seen == self.end:
                self.slices[part].add()
                self.slices[part].was_used |= bool(part.processes)

    def _add_memory_by_process(self) -> None:
        processes = [each.process for each in self.history.processes]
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

    def summary(self) -> GpuSummary:
        gpu = self.gpu
        utilization = self.series.total(metrics.UTILIZATION)
        power = self.series.total(metrics.POWER)
        summary = GpuSummary(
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
            summary.idle_seconds = round(self.idle, 1)
        if power.peak is not None:
            summary.energy_joules = round(power.integral, 1)
        if self.spinning or (utilization.peak is not None and power.peak is not None):
            summary.spinning_seconds = round(self.spinning, 1)
        if self._clock_samples:
            summary.clock_mean_mhz = round(self._clock_sum / self._clock_samples)
        for metric in metrics.FURTHER:
            tally = self.series.total(metric)
            summary.metrics[metric.key] = MeanAndPeak(tenths(tally.mean), tenths(tally.peak))
        for part in self.history.slices.values():
            if part in self.slices and self.slices[part].was_used:
                figures = asdict(self.slices[part].summary())
                summary.slices.append(SliceSummary(**figures, instance=part.gpu.place[-1]))
        summary.slices.sort(key=lambda part: part.instance)
        return summary


def process_summary(host: str, history: ProcessHistory) -> ProcessSummary:
    process, total = history.process, history.series.total
    return ProcessSummary(
        host=host,
        pid=process.pid,
        gpu=process.gpu,
        user=process.user,
        job=process.job,
        command=process.command,
        start=Instant(history.first_seen),
        end=Instant(history.last_seen),
        utilization_mean_percent=tenths(total(metrics.PROCESS_UTILIZATION).mean),
        gpu_memory_peak_bytes=whole(total(metrics.PROCESS_MEMORY).peak),
        cpu_mean_percent=tenths(total(metrics.CPU).mean),
        host_memory_peak_bytes=whole(total(metrics.HOST_MEMORY).peak),
        rank=process.rank,
        worker_cpu_mean_percent=tenths(total(metrics.WORKER_CPU).mean),
    )


class JobTally:
    """How a job stood against its limits, on the node where it used the most."""

    def __init__(self, history: JobHistory) -> None:
        self.history = history
        self.workers = 0  # the most at work on one node
        self.memory_peak: int | None = None
        self.oom_kills: int | None = None
        self._cores_used: dict[HostHistory, Tally] = {}
        self._samples: dict[HostHistory, int] = defaultdict(int)

    @property
    def cores_used(self) -> float | None:
        return max((tally.mean or 0 for tally in self._cores_used.values()), default=None)

    def add(self, host: HostHistory) -> None:
        for assignment in self.history.on(host):
            if assignment.processes and not assignment.is_vacant:
                self._add_limits(assignment.processes[0].process)  # each repeats the job's figures
                break
        else:
            return
        samples = self._samples[host] = self._samples[host] + 1
        weight = 1 if samples <= _FIRST_SAMPLES else _EVERY
        if samples % weight == 0:
            self._add_totals(host, weight)

    def _add_limits(self, process: Process) -> None:
        memory, kills = process.job_memory_bytes, process.oom_kills
        if memory is not None and memory >= (self.memory_peak or 0):
            self.memory_peak = memory
        if kills is not None and kills >= (self.oom_kills or 0):
            self.oom_kills = kills

    def _add_totals(self, host: HostHistory, weight: int) -> None:
        occupied = [each for each in self.history.on(host) if not each.is_vacant]
        rows = [each.process for assignment in occupied for each in assignment.processes]
        processes = list({process.pid: process for process in rows}.values())
        self.workers = max(self.workers, sum_of_workers(processes, "workers_active") or 0)
        if (cores := cores_used_by(processes)) is not None:
            earlier = self._cores_used.get(host, Tally())
            self._cores_used[host] = earlier.plus(Tally(weight, weight * cores, cores))
