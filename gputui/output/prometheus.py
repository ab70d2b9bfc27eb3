"""Snapshots in Prometheus's text format: printed once, or kept current in a file.

The manual lists the same names.
"""

from __future__ import annotations

import errno
import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client import Metric as ClientMetric
from prometheus_client.registry import Collector

from gputui.base.errors import BadUsage, Failure
from gputui.model import metrics
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.job import Job, gpus_by_job, job_gpus, summed
from gputui.model.metrics import Metric
from gputui.model.privacy import public
from gputui.model.process import Process
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot

Labels = dict[str, str]

_TO_BASE_UNITS = {"percent": 0.01, "mhz": 1e6}  # by the last word of a key
_SUFFIX = ".prom"
_READABLE_BY_ALL = 0o644  # node_exporter runs under an account of its own
_OUR_LINES = (b"gputui_", b"# HELP gputui_", b"# TYPE gputui_")
_LONGEST_LINE = 65536


class Family(NamedTuple):
    name: str  # after "gputui_"
    help: str


UP = Family("up", "1 if the host gave a sample, else 0.")
DRIVER_INFO = Family("driver_info", "Always 1. The labels give the driver's and CUDA's versions.")
SAMPLE_TIME = Family("sample_timestamp_seconds", "When the host's sample was taken.")
GPU_UP = Family("gpu_up", "1 if the GPU could be read, else 0.")
GPU_INFO = Family("gpu_info", "Always 1. The label gives the GPU's model.")
GPU_FREE = Family("gpu_free", "1 if the GPU is free to use, else 0.")
JOB_GPU_INFO = Family("job_gpu_info", "Always 1, for each GPU that the job uses or was given.")
FINDING = Family("finding", "1 for each GPU and job that an active finding concerns.")


class Owner(NamedTuple):
    """The field names are the labels. A user's processes outside any job have no jobid."""

    jobid: str = ""
    user: str = ""


def exposition(snapshots: Iterable[Snapshot]) -> bytes:
    """Takes one snapshot for each host, with its findings."""
    samples = _Samples()
    for snapshot in snapshots:
        _add_host(samples, snapshot)
    registry = CollectorRegistry()
    registry.register(samples)
    return generate_latest(registry)


class _Samples(Collector):
    """Leaves out unknown values and empty labels, and holds each series once."""

    def __init__(self) -> None:
        self._series: dict[Family, dict[frozenset[tuple[str, str]], float]] = defaultdict(dict)

    def add(self, family: Family, labels: Labels, value: float | None) -> None:
        if value is not None:
            known = frozenset(pair for pair in labels.items() if pair[1])
            self._series[family][known] = round(value, 6)

    def add_metrics(
        self, prefix: str, declared: Iterable[Metric], labels: Labels, subject: object
    ) -> None:
        for metric in declared:
            value = getattr(subject, metric.key)
            if value is not None:
                factor = _TO_BASE_UNITS.get(metric.key.rpartition("_")[2], 1)
                self.add(Family(prefix + metric.exported, metric.meaning), labels, value * factor)

    def collect(self) -> Iterator[ClientMetric]:
        for family, series in self._series.items():
            name = f"gputui_{family.name}"
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = ClientMetric(name.removesuffix("_total"), family.help, kind)
            for labels, value in series.items():
                metric.add_sample(name, dict(labels), value)
            yield metric


def _add_host(samples: _Samples, snapshot: Snapshot) -> None:
    host = {"host": snapshot.host}
    samples.add(UP, host, not snapshot.error)
    if snapshot.error:
        return
    samples.add(SAMPLE_TIME, host, snapshot.time)
    versions = {"driver": snapshot.driver or "", "cuda": snapshot.cuda or ""}
    samples.add(DRIVER_INFO, host | versions, 1)
    for gpu in snapshot.gpus:
        _add_gpu(samples, host | _labels_of(gpu), gpu)
    for owner, job in _jobs_by_owner(snapshot).items():
        labels = host | owner._asdict()
        samples.add_metrics("job_", metrics.OF_JOBS, labels, job)
        if job.progress:
            samples.add_metrics("job_", metrics.OF_PROGRESS, labels, job.progress)
        for gpu in snapshot.gpus:
            if gpu.index in job.gpus:
                samples.add(JOB_GPU_INFO, labels | _labels_of(gpu), 1)
    for finding in snapshot.findings:
        labels = host | {"kind": finding.kind, "severity": finding.severity}
        for concerned in _concerned(finding.seen_from(snapshot.host), snapshot):
            samples.add(FINDING, labels | concerned, 1)


def _labels_of(gpu: Gpu) -> Labels:
    return {"index": str(gpu.index), "uuid": gpu.uuid or ""}


def _add_gpu(samples: _Samples, labels: Labels, gpu: Gpu) -> None:
    samples.add(GPU_UP, labels, not gpu.error)
    samples.add(GPU_INFO, labels | {"name": gpu.name or ""}, 1)
    samples.add_metrics("gpu_", metrics.OF_GPUS, labels, gpu)
    if gpu.process_count is not None:
        samples.add(GPU_FREE, labels, gpu.free)
    for part in gpu.instances:
        names = {"slice": str(part.index), "slice_uuid": part.uuid or "", "profile": part.profile}
        samples.add_metrics("slice_", metrics.OF_SLICES, labels | names, part)


def _owner_of(process: Process) -> Owner:
    user = process.user or ""
    if not user and process.uid is not None:
        user = str(process.uid)
    return Owner(process.job or "", user)


def _jobs_by_owner(snapshot: Snapshot) -> dict[Owner, Job]:
    """Labels have no room for commands, so a user's jobs outside a scheduler are added up."""
    members: dict[Owner, list[Process]] = defaultdict(list)
    for gpus in gpus_by_job(snapshot.host, snapshot.gpus, snapshot.processes).values():
        for process in (process for each in gpus for process in each.processes):
            members[_owner_of(process)].append(process)
    running = {owner.jobid for owner in members}
    for gpu in snapshot.gpus:
        if gpu.allocated_to and gpu.allocated_to not in running:
            members[Owner(gpu.allocated_to)] = []
    members.pop(Owner(), None)  # nothing is known of whose they are
    jobs = {}
    for owner, own in members.items():
        gpus = job_gpus(snapshot.host, snapshot.gpus, snapshot.processes, own, owner.jobid or None)
        if gpus:
            jobs[owner] = summed(gpus)
    return jobs


def _concerned(finding: Finding, snapshot: Snapshot) -> Iterator[Labels]:
    """The labels of each GPU that a finding names, with each job on it that it names."""
    if not finding.gpus:
        yield {"jobid": finding.job or ""}
    for gpu in snapshot.gpus:
        if gpu.index not in finding.gpus:
            continue
        owners = []
        for process in snapshot.processes:
            if process.gpu == gpu.index and process.pid in finding.pids:
                owners.append(_owner_of(process))
        for owner in owners or [Owner(finding.job or gpu.allocated_to or "")]:
            yield _labels_of(gpu) | owner._asdict()


class Textfile:
    """A file for node_exporter's textfile collector.

    Close it in the end: node_exporter would go on serving a file that nobody updates.
    """

    def __init__(
        self,
        name: str,
        query: Query,
        host_count: int,
        warn: Callable[[str], None],
    ) -> None:
        self._path = Path(name).expanduser()
        self._query = query
        self._host_count = host_count
        self._warn = warn
        self._latest: dict[str, Snapshot] = {}
        self._unwritten: set[str] = set()
        self._has_written = False
        try:
            self._check_name()
            tempfile.TemporaryFile(dir=self._path.parent).close()
        except OSError as error:
            raise Failure(f"{self._cannot_write(error)} Choose another with --textfile.") from None

    def add(self, snapshot: Snapshot) -> None:
        """Writes once in each round of the hosts. A failure only warns: recording goes on."""
        self._latest[snapshot.host] = snapshot
        is_next_round = snapshot.host in self._unwritten
        self._unwritten.add(snapshot.host)
        if not is_next_round and len(self._unwritten) < self._host_count:
            return
        self._unwritten.clear()
        shown = [self._query.shown(latest) for latest in self._latest.values()]
        # Everyone can read the file. Of a finding it gives no words, so those can stay.
        shown = [replace(public(each), findings=each.findings) for each in shown]
        try:
            self._replace(exposition(shown))
        except OSError as error:
            self._warn(self._cannot_write(error))
            self.close()  # no figures are better than old ones

    def close(self) -> None:
        with suppress(OSError):
            if self._has_written and not _is_foreign(self._path):
                self._path.unlink()

    def _check_name(self) -> None:
        path = self._path
        if path.is_dir():
            example = path / "gputui.prom"
            raise BadUsage(f"--textfile: {path} is a folder. Name a file in it: {example}.")
        is_misnamed = path.suffix != _SUFFIX
        if _is_foreign(path) or (is_misnamed and path.exists()):
            problem = f"{path} is not gputui's, and would be lost"
            raise BadUsage(f"--textfile: {problem}. Choose a new name that ends in {_SUFFIX}.")
        if is_misnamed:
            self._warn(f"node_exporter will ignore {path}, since it does not end in {_SUFFIX}")

    def _replace(self, text: bytes) -> None:
        if _is_foreign(self._path):
            raise OSError(errno.EEXIST, "another program has written to it")
        descriptor, draft = tempfile.mkstemp(".tmp", f".{self._path.name}.", self._path.parent)
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, _READABLE_BY_ALL)
                file.write(text)
            os.replace(draft, self._path)
        except OSError:
            os.unlink(draft)
            raise
        self._has_written = True

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write {self._path}: {error.strerror}."


def _is_foreign(path: Path) -> bool:
    """Whether anything but gputui's metrics is there."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return True
        with path.open("rb") as file:
            while line := file.readline(_LONGEST_LINE):
                if not line.startswith(_OUR_LINES):
                    return True
    except FileNotFoundError:
        pass
    return False
