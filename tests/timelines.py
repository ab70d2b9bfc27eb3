"""Made-up snapshots."""

import gzip

from gputui.base.clock import Instant
from gputui.base.units import GIB
from gputui.history.gpu import REPORT
from gputui.model import codec
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.snapshot import Snapshot
from gputui.pipeline import Pipeline
from gputui.recording.catalog import Catalog
from gputui.recording.format import Header
from gputui.recording.inputs import Inputs
from gputui.recording.writer import Writer
from gputui.report.builder import ReportBuilder

START = 1_769_817_600  # 2026-01-31 00:00 UTC
ME = 1000


def gpu(index=0, util=90, **values):
    healthy = {
        "uuid": f"GPU-{index:08x}", "name": "NVIDIA H100", "utilization_percent": util, "memory_used_bytes": 60 * GIB,
        "memory_total_bytes": 80 * GIB, "power_watts": 600.0, "power_limit_watts": 700.0, "clock_mhz": 1980,
        "clock_max_mhz": 1980, "clock_reasons": (), "pcie_width": 16, "pcie_width_max": 16, "pcie_generation": 5,
        "pcie_generation_max": 5, "display_active": False, "compute_user_count": 1, "compute_mode": "default",
        "ecc_uncorrected": 0, "temperature_celsius": 60,
    }  # fmt: skip
    return Gpu(index, **{**healthy, **values})


def process(pid=100, gpu=0, **values):
    usual = {"user": "games", "uid": 5, "job": "7", "command": "python train.py", "start_ticks": 1, "state": "running",
             "gpu_memory_bytes": 60 * GIB, "cpu_percent": 300.0, "utilization_percent": 90}  # fmt: skip
    return Process(pid, gpu, **{**usual, **values})


def snapshot(seconds, gpus=None, processes=None, host="gpu01", interval=1, **values):
    gpus = [gpu()] if gpus is None else gpus
    processes = [process(100 + g.index, g.index) for g in gpus] if processes is None else processes
    return Snapshot(time=Instant(START + seconds), host=host, gpus=tuple(gpus), processes=tuple(processes),
                    interval_seconds=interval, uid=ME, **values)  # fmt: skip


def watched(snapshots, patience=120):
    pipeline = Pipeline(patience)
    for sample in snapshots:
        pipeline.add(sample)
    return pipeline


def built(snapshots, patience=120):
    """The builder of a report on them."""
    builder = ReportBuilder(Pipeline(patience, REPORT, is_live=False))
    for sample in snapshots:
        builder.pipeline.add(sample)
    return builder


def story(snapshots, patience=120):
    """The findings of their report."""
    return built(snapshots, patience).build(None).findings


def record(folder, snapshots, header=None):
    """Returns the files."""
    before = set(folder.glob("*.gz"))
    writer = Writer(folder, header or Header.new("record"), False, print)
    for sample in snapshots:
        writer.add(sample)
    writer.close()
    return sorted(set(folder.glob("*.gz")) - before)


def save(path, snapshots):
    data = b"".join(map(codec.encode, snapshots))
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def open_parts(folder, warn):
    with Inputs([folder]) as inputs:
        return Catalog(inputs, warn).parts()
