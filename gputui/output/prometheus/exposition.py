"""Snapshots in Prometheus's text format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from gputui.model.finding import Finding
from gputui.model.gpu import Gpu
from gputui.model.snapshot import Snapshot
from gputui.output.prometheus import families
from gputui.output.prometheus.families import Family
from gputui.output.prometheus.jobs import Owner, job_totals, owner_of

Labels = dict[str, str]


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
        if value is None:
            return
        known = frozenset(pair for pair in labels.items() if pair[1])
        self._series[family][known] = round(value * family.factor, 6)

    def add_fields(self, declared: Iterable[Family], labels: Labels, subject: object) -> None:
        for family in declared:
            self.add(family, labels, getattr(subject, family.key))

    def collect(self) -> Iterator[Metric]:
        for family, series in self._series.items():
            name = f"gputui_{family.name}"
            if family.is_counter:
                metric = Metric(name.removesuffix("_total"), family.help, "counter")
            else:
                metric = Metric(name, family.help, "gauge")
            for labels, value in series.items():
                metric.add_sample(name, dict(labels), value)
            yield metric


def _add_host(samples: _Samples, snapshot: Snapshot) -> None:
    host = {"host": snapshot.host}
    samples.add(families.UP, host, not snapshot.error)
    if snapshot.error:
        return
    samples.add(families.SAMPLE_TIME, host, snapshot.time)
    versions = {"driver": snapshot.driver or "", "cuda": snapshot.cuda or ""}
    samples.add(families.DRIVER_INFO, host | versions, 1)
    for gpu in snapshot.gpus:
        _add_gpu(samples, host | _labels_of(gpu), gpu)
    for job in job_totals(snapshot):
        labels = host | job.owner._asdict()
        samples.add_fields(families.OF_JOBS, labels, job)
        for gpu in job.gpus:
            samples.add(families.JOB_GPU_INFO, labels | _labels_of(gpu), 1)
    for finding in snapshot.findings:
        labels = host | {"kind": finding.kind, "severity": finding.severity}
        for concerned in _concerned(finding.seen_from(snapshot.host), snapshot):
            samples.add(families.FINDING, labels | concerned, 1)


def _labels_of(gpu: Gpu) -> Labels:
    return {"index": str(gpu.index), "uuid": gpu.uuid or ""}


def _add_gpu(samples: _Samples, labels: Labels, gpu: Gpu) -> None:
    samples.add(families.GPU_UP, labels, not gpu.error)
    samples.add(families.GPU_INFO, labels | {"name": gpu.name or ""}, 1)
    samples.add_fields(families.OF_GPUS, labels, gpu)
    if gpu.process_count is not None:
        samples.add(families.GPU_FREE, labels, gpu.free)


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
                owners.append(owner_of(process))
        for owner in owners or [Owner(finding.job or gpu.allocated_to or "")]:
            yield _labels_of(gpu) | owner._asdict()
