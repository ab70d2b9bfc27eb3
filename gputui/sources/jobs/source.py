"""What every list of jobs offers, and how samples become a job's figures."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, Optional

from msgspec.structs import replace

from gputui.base.errors import Failure
from gputui.base.hostlist import expand
from gputui.base.units import mean_of
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.job import Job, JobGpu, summed
from gputui.model.listed_job import GRAPH_COLUMN_SECONDS, GRAPH_COLUMNS, JobRow
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.sources.profiler import Profiler
from gputui.sources.source import Emit, Source

ENDED_SHOWN_SECONDS = 86400
_REFRESH_SECONDS = 1.0
_GRAPH_SECONDS = GRAPH_COLUMNS * GRAPH_COLUMN_SECONDS

Values = Sequence[Optional[float]]


class ListPipeline(Pipeline):
    """A job is profiled only while it is open."""

    profiler: Profiler | None = None

    def add(self, snapshot: Snapshot) -> Snapshot | None:
        if self.profiler is None:
            return super().add(snapshot)
        judged = super().add(self.profiler.attach(snapshot))
        self.profiler.consider(self, snapshot.host)
        return judged


class OpenedJob(NamedTuple):
    """For the live view to look on. The list goes on feeding the pipeline, under the lock."""

    source: Source
    query: Query
    pipeline: ListPipeline
    lock: threading.RLock


class JobList(Source):
    """A source of rows, which it tells its listeners of. It emits no snapshots."""

    has_scheduler = False
    if_empty = "No job is using a GPU."

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[JobRow] = []
        self.share_seen = 0.0  # 1 once each job has its figures, or a reason for having none
        self.has_no_answer = False  # so that no rows does not mean no jobs
        self.remark = ""  # on what the list lacks for good, which is no trouble
        self.listeners: list[Callable[[], None]] = []  # called on the list's thread
        self.hurry = threading.Event()

    def begin(self) -> None:
        """Starts the threads that gather what `refresh` puts together."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Sets `rows` and `share_seen`. It never blocks."""
        raise NotImplementedError

    def open(self, row: JobRow) -> OpenedJob | None:
        """None if it can no longer be watched."""
        raise NotImplementedError

    def close(self) -> None:
        """The job that was opened."""

    def ask_scheduler(self) -> bool:
        """Ahead of time. False if it was asked only just now."""
        return False

    def produce(self, emit: Emit) -> None:
        self.begin()
        while not self.stopping.is_set() and not self.failure:
            self.refresh()
            for listener in self.listeners:
                listener()
            self.hurry.wait(_REFRESH_SECONDS)
            self.hurry.clear()

    def keep_doing(
        self, work: Callable[[], None], seconds: float, sooner: threading.Event | None = None
    ) -> None:
        """On a thread of its own, so that a slow scheduler or file system holds up nothing else."""
        wake = sooner or threading.Event()

        def run() -> None:
            try:
                while not self.stopping.is_set():
                    work()
                    wake.wait(seconds)
                    wake.clear()
            except Exception as failure:
                self.failure = failure

        threading.Thread(target=run, name=work.__name__, daemon=True).start()


class Figures(NamedTuple):
    """What samples say of a job."""

    total: Job | None = None
    memory_bytes: int | None = None
    memory_percent: float | None = None
    findings: Sequence[Finding] = ()
    utilization: Values = ()
    spinning: Values = ()

    @classmethod
    def of(cls, gpus: Sequence[JobGpu], pipeline: Pipeline) -> Figures:
        """`gpus` are the job's, in the pipeline's latest snapshots."""
        if not gpus:
            return cls()
        parts = [part for held in gpus for part in held.slices() or [held]]
        shares = [share for share in map(_memory_percent, parts) if share is not None]
        active = pipeline.log.active()
        findings = [each for each in active if any(_concerns(each, held) for held in gpus)]
        end = max(pipeline.latest[held.host].time for held in gpus)
        loads, spins = zip(*(_graph(part, end, pipeline) for part in parts))
        spinning = _combined(spins, lambda known: sum(known) / len(parts))
        fullest = max(shares, default=None)
        memory = [_memory_bytes(held) for held in gpus]
        in_all = None if None in memory else sum(filter(None, memory))
        return cls(summed(gpus), in_all, fullest, findings, _combined(loads, mean_of), spinning)

    def added_to(self, row: JobRow) -> JobRow:
        if self.total is None:
            return row
        job = replace(
            row.job,
            utilization_percent=self.total.utilization_percent,
            gpu_memory_bytes=self.memory_bytes,
            gpu_memory_percent=self.memory_percent,
            progress=self.total.progress,
            findings=tuple(replace(each, job=row.job.job) for each in self.findings),
        )
        return row._replace(job=job, utilization=self.utilization, spinning=self.spinning)


def hosts_in(nodes: str | None) -> tuple[str, ...]:
    """A job with more nodes than gputui can watch keeps Slurm's own short form."""
    if not nodes:
        return ()
    try:
        return tuple(expand(nodes))
    except Failure:
        return (nodes,)


def age_of(sampled_at: float) -> int:
    return max(round(time.time() - sampled_at), 0)


def _memory_bytes(held: JobGpu) -> int | None:
    is_all_of_others = not held.processes and held.gpu.process_count
    return 0 if is_all_of_others else held.memory_bytes


def _memory_percent(held: JobGpu) -> float | None:
    used, total = _memory_bytes(held), held.gpu.memory_total_bytes
    if used is None or not total:
        return None
    return round(min(100 * used / total, 100), 1)


def _concerns(finding: Finding, held: JobGpu) -> bool:
    """A fault of the GPU concerns all those on it, and so does a finding that names no process."""
    names_processes = any(place.pids for place in finding.places)
    if finding.kind == "hardware" or not names_processes:
        return finding.concerns_gpu(held.host, held.gpu.index)
    return any(finding.concerns_process(held.host, each.pid) for each in held.processes)


def _graph(held: JobGpu, end: float, pipeline: Pipeline) -> tuple[Values, Values]:
    """Its utilization, and the share of the time in which it only spun."""
    host = pipeline.history.hosts[held.host]
    card = host.gpu(held.gpu.whole.key)
    if card is None:
        return (), ()
    gpu = card.slices.get(held.gpu.key, card)
    span = (end, _GRAPH_SECONDS, GRAPH_COLUMNS)
    spinning = gpu.spinning_shares(*span)
    if not held.is_shared:
        return gpu.series.columns(metrics.UTILIZATION, *span), spinning
    own = filter(None, (host.process(process.key) for process in held.processes))
    loads = (each.series.columns(metrics.PROCESS_UTILIZATION, *span) for each in own)
    return _combined(loads, sum), spinning


def _combined(graphs: Iterable[Values], combine: Callable[[list[float]], float]) -> Values:
    columns = []
    for values in zip_longest(*graphs):
        known = [value for value in values if value is not None]
        columns.append(combine(known) if known else None)
    return columns
