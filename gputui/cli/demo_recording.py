"""The recording behind `report --demo` and `replay --demo`: two hours of a node, on which one job hangs."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gputui.model.ending import COLLECTIVE_TIMEOUT, Ending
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


@contextmanager
def demo_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gputui-demo-") as name:
        folder = Path(name)
        writer = Writer(folder, Header.new("record"), False, console.warn)
        start = time.time() - _SECONDS
        for seconds in range(0, _SECONDS + 1, _INTERVAL):
            snapshot = demo.snapshot(start, seconds, _INTERVAL, _HANGS_AT)
            writer.add(snapshot)
        writer.close()
        _end_hung_job(folder, snapshot)
        yield folder


def _end_hung_job(folder: Path, last: Snapshot) -> None:
    """Only a run has an ending, so the job's last sample is recorded as one."""
    writer = Writer(folder, Header.new("run", _HUNG_JOB), False, console.warn)
    writer.add(Query(jobs=(_HUNG_JOB,)).scope(last))
    writer.end(_DEATH)
    writer.close()
