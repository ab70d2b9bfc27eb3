"""One job summed up: how its time was spent, and how it stood against its limits."""

from __future__ import annotations

from collections import Counter

from gputui.base.clock import Instant
from gputui.history.hosts import HostHistory
from gputui.history.jobs import JobTrack
from gputui.history.series import Tally
from gputui.history.tracks import GpuTrack
from gputui.model.process import Process
from gputui.report.figures import JobUse, tenths

# Adding up the processes' CPU is dear, so after the first samples it is done on every few.
_FIRST_SAMPLES = 30
_EVERY = 7


class JobAccount:
    def __init__(self, job: JobTrack) -> None:
        self.job = job
        self.gpus: set[GpuTrack] = set()
        self.process: Process | None = None  # the latest seen, which tells the limits
        self.workers = 0  # the most at work on one node
        self._memory_peak: int | None = None
        self._oom_kills: int | None = None
        self._cores_used: dict[HostHistory, Tally] = {}
        self._samples: Counter[HostHistory] = Counter()

    @property
    def seconds(self) -> float:
        return self.job.last_seen - self.job.first_seen

    def add(self, host: HostHistory) -> None:
        seats = self.job.places_on(host)
        for seat in seats:
            if seat.processes:
                self._add_limits(seat.processes[0].process)
                break
        self._samples[host] += 1
        samples = self._samples[host]
        has_changed = host.changed_at_sample + 1 == host.samples
        if has_changed or samples <= _FIRST_SAMPLES or samples % _EVERY == 0:
            self.gpus.update(seat.track for seat in seats)
            self._add_cpu(host, 1 if samples <= _FIRST_SAMPLES else _EVERY)

    def _add_limits(self, process: Process) -> None:
        self.process = process
        if process.job_memory_bytes is not None:
            self._memory_peak = max(self._memory_peak or 0, process.job_memory_bytes)
        if process.oom_kills is not None:
            self._oom_kills = max(self._oom_kills or 0, process.oom_kills)

    def _add_cpu(self, host: HostHistory, weight: int) -> None:
        percents = []
        workers = 0
        for track in self.job.processes_on(host):
            process = track.process
            if process.cpu_percent is not None:
                percents.append(process.cpu_percent + (process.worker_cpu_percent or 0))
                workers += process.workers_active or 0
        if not percents:
            return
        cores = sum(percents) / 100
        self.workers = max(self.workers, workers)
        earlier = self._cores_used.get(host, Tally())
        self._cores_used[host] = earlier.plus(Tally(weight, weight * cores, cores))

    def use(self) -> JobUse:
        job = self.job
        times = job.times

        def seconds(value: float) -> float | None:
            return round(float(value), 1) if times.total else None

        cores_by_host = [tally.mean or 0 for tally in self._cores_used.values()]
        use = JobUse(
            job=job.id,
            name=job.name,
            user=None,
            start=Instant(job.first_seen),
            end=Instant(job.last_seen),
            gpu_count=len(self.gpus),
            working_seconds=seconds(times.working),
            waiting_seconds=seconds(times.waiting),
            idle_seconds=seconds(times.idle),
            starting_seconds=seconds(times.starting),
            cores_used_mean=tenths(max(cores_by_host, default=None)),
            memory_peak_bytes=self._memory_peak,
            oom_kills=self._oom_kills,
        )
        totals = job.progress.account.whole
        if job.progress.began_at is not None and totals.seconds:
            use.utilization_mean_percent = tenths(totals.mean_load)
        if self.process:
            use.user = self.process.user
            use.pid = self.process.pid
            use.cores = self.process.job_cores
            use.memory_limit_bytes = self.process.job_memory_limit_bytes
            use.time_limit_seconds = self.process.time_limit_seconds
            use.time_left_seconds = self.process.time_left_seconds
        return use
