"""The recording behind `report --demo` and `replay --demo`: two hours of a node, on which one job hangs.

An array, and two runs to compare, are added where they are asked for.
"""

from __future__ import annotations

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.clock import Instant
from gputui.base.units import GIB
from gputui.model.ending import COLLECTIVE_TIMEOUT, GPU_MEMORY, Ending
from gputui.model.gpu import Gpu
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.query import Query
from gputui.model.snapshot import Snapshot
from gputui.output import console
from gputui.recording.format import Header
from gputui.recording.writer import Writer
from gputui.sources.demo import node as demo

_SECONDS = 2 * 3600
_INTERVAL = 15
_HANGS_AT = 5000
_HUNG_JOB = "8054102"
_DEATH = Ending(
    exit_status=1,
    cause=COLLECTIVE_TIMEOUT,
    error="Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48211, OpType=ALLREDUCE)",
    rank=0,
    log=f"/home/demo/slurm-{_HUNG_JOB}.out",
)
ARRAY = "8054300"
_OUT_OF_MEMORY = Ending(
    exit_status=1,
    cause=GPU_MEMORY,
    error="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 9.25 GiB.",
)
_BUG = Ending(exit_status=1, error="KeyError: 'warmup_steps'")
_FIT = "python fit.py --config configs/sweeps/vit_base.yaml --data scans/"
_STEPS = 6000
_COUNTERS = [key for key in Gpu.__struct_fields__ if key.endswith("_activity_percent")]


class _DemoRun(NamedTuple):
    job: str
    arguments: str
    utilization: int
    memory_gib: float
    steps_per_second: float
    array_job: str | None = None
    ending: Ending = Ending(exit_status=0)

    @property
    def seconds(self) -> int:
        return 120 if self.ending.failed else round(_STEPS / self.steps_per_second)


_PAIR = (
    _DemoRun("8054290", "--workers 2", 38, 21.4, 3.1),
    _DemoRun("8054291", "--workers 8 --pin-memory", 86, 21.4, 7.0),
)
PAIR = [run.job for run in _PAIR]
HINT = f"The demo also has an array, --job {ARRAY}, and two runs to --compare."


def _sweep() -> list[_DemoRun]:
    runs = []
    for index, rate in enumerate(["1e-4", "3e-4", "1e-3", "3e-3"] * 3):
        arguments = f"--lr {rate} --seed {index // 4}"
        run = _DemoRun(str(8054301 + index), arguments, 87, 61.0, 7, f"{ARRAY}_{index}")
        if index in (3, 7):
            run = run._replace(memory_gib=79.0, ending=_OUT_OF_MEMORY)
        elif index == 8:
            run = run._replace(ending=_BUG)
        elif index == 5:
            run = run._replace(utilization=58, steps_per_second=4.6)
        runs.append(run)
    return runs


@contextmanager
def demo_folder(jobs: Sequence[str] = ()) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gputui-demo-") as name:
        folder = Path(name)
        writer = Writer(folder, Header.new("record"), False, console.warn)
        start = time.time() - _SECONDS
        for seconds in range(0, _SECONDS + 1, _INTERVAL):
            snapshot = demo.snapshot(start, seconds, _INTERVAL, _HANGS_AT)
            writer.add(snapshot)
        writer.close()
        _end_hung_job(folder, snapshot)
        asked = {job.partition("_")[0] for job in jobs}
        if ARRAY in asked:
            _record_runs(folder, _sweep(), start)
        if not asked.isdisjoint(PAIR):
            _record_runs(folder, _PAIR, start)
        yield folder


def _end_hung_job(folder: Path, last: Snapshot) -> None:
    """Only a run has an ending, so the job's last sample is recorded as one."""
    writer = Writer(folder, Header.new("run", _HUNG_JOB), False, console.warn)
    writer.add(Query(jobs=(_HUNG_JOB,)).scope(last))
    writer.end(_DEATH)
    writer.close()


def _record_runs(folder: Path, runs: Sequence[_DemoRun], start: float) -> None:
    """Each is on a node of its own."""
    node = demo.snapshot(start, 0, _INTERVAL)
    for number, run in enumerate(runs):
        writer = Writer(folder, Header.new("run", run.job), False, console.warn)
        own_node = replace(node, host=f"demo-{run.job}", time=Instant(start + number))
        for snapshot in _snapshots_of(run, own_node):
            writer.add(snapshot)
        writer.end(run.ending)
        writer.close()


def _snapshots_of(run: _DemoRun, node: Snapshot) -> Iterator[Snapshot]:
    chance = random.Random(run.job)
    memory = int(run.memory_gib * GIB)
    steps = 0.0
    for seconds in range(0, run.seconds + 1, _INTERVAL):
        pace = chance.uniform(0.93, 1.07)
        steps += pace * run.steps_per_second * _INTERVAL
        step, load = min(int(steps), _STEPS), round(pace * run.utilization)
        process = Process(
            pid=int(run.job) % 100_000,
            gpu=node.gpus[-1].index,
            user="demo",
            uid=node.uid,
            job=run.job,
            array_job=run.array_job,
            command=f"{_FIT} {run.arguments}",
            gpu_memory_bytes=memory,
            utilization_percent=load,
            cpu_percent=load * 4.0,
            running_seconds=seconds + 600,
            job_cores=16,
            job_memory_bytes=22 * GIB,
            job_memory_limit_bytes=120 * GIB,
            time_limit_seconds=4 * 3600,
            time_left_seconds=4 * 3600 - seconds,
            progress=Progress(step=step, total=_STEPS, steps_seen=step, step_age_seconds=0),
        )
        gpu = replace(
            node.gpus[-1],
            utilization_percent=load,
            memory_used_bytes=memory,
            memory_bandwidth_percent=load // 2,
            power_watts=118 + load * 5.5,
            clock_mhz=1980,
            clock_reasons=(),
            free=False,
            process_count=1,
            **dict.fromkeys(_COUNTERS),
        )
        yield replace(node, time=Instant(node.time + seconds), gpus=(gpu,), processes=(process,))
